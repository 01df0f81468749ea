package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/nodewake/nodewake/internal/suggest"
)

func newInitCommand(app *app) *cobra.Command {
	var selfManaged bool
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Print a config that fits the cluster's node groups",
		Example: `  nodewake init --cluster prod > nodewake.yaml
  nodewake doctor --config nodewake.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reader, err := app.connectAWS(cmd.Context())
			if err != nil {
				return err
			}
			selfManaged = selfManaged || app.config.Sync.SelfManaged
			groups, err := reader.Groups(cmd.Context(), selfManaged)
			if err != nil {
				return err
			}
			suggested, err := suggest.Config(reader.Cluster, groups, selfManaged)
			if err != nil {
				return err
			}
			_, err = io.WriteString(cmd.OutOrStdout(), suggested)
			return err
		},
	}
	cmd.Flags().BoolVar(&selfManaged, "self-managed", false, "take in the cluster's self-managed Auto Scaling groups")
	app.aws.add(cmd.Flags())
	return cmd
}
