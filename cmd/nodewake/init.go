package main

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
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
			flags, err := app.readAutoscalerFlags(cmd.Context(), reader)
			if err != nil {
				app.log.Warn("cannot read the autoscaler's flags, so start-up taints are known only by their names", "error", err)
			}
			suggested, err := suggest.Config(reader.Cluster, groups, selfManaged, flags)
			if err != nil {
				return err
			}
			_, err = io.WriteString(cmd.OutOrStdout(), suggested)
			return err
		},
	}
	cmd.Flags().BoolVar(&selfManaged, "self-managed", false, "include the cluster's self-managed Auto Scaling groups")
	app.aws.add(cmd.Flags())
	app.addKubeFlags(cmd.Flags())
	return cmd
}

// readAutoscalerFlags returns nil if there is no kubeconfig, or no autoscaler in the cluster.
func (a *app) readAutoscalerFlags(ctx context.Context, reader *cloud.Reader) (autoscaler.Flags, error) {
	client, err := a.connectKubeIfAny(false)
	if client == nil {
		return nil, err
	}
	// The API server may be private, and init works without it.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	snapshot := newSource(cluster.ReadOf(reader, nil), client, "").Gather(ctx, cluster.Request{Config: a.config, Parts: cluster.Autoscaler})
	return snapshot.Autoscaler.Flags, snapshot.Deployments.Err
}
