package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodewake/nodewake/internal/status"
	"github.com/nodewake/nodewake/internal/text"
)

type statusCommand struct {
	*app

	options   status.Options
	namespace string
	timeout   time.Duration
	output    *choice
}

func newStatusCommand(app *app) *cobra.Command {
	c := &statusCommand{app: app}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which node groups are awake, and why",
		Long: `Show each pool's groups with their nodes, devices and health, the pods that
wait, and what keeps each idle node or when it will go. It changes nothing.
Without --config it uses the config that the chart installed, if there is one.`,
		Example: `  nodewake status --cluster prod

  # Node-hours, time at zero and failed launches of one pool
  nodewake status --pool gpu --since 7d`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	flags := cmd.Flags()
	flags.Func("since", "add the history of this `period`, such as 12h or 7d; AWS keeps six weeks", func(value string) (err error) {
		c.options.Since, err = status.ParseSince(value)
		return err
	})
	flags.StringSliceVar(&c.options.Pools, "pool", nil, "show only the pool of this `name`; may be repeated")
	flags.BoolVar(&c.options.All, "all", false, "list every group, idle node and waiting workload in the table")
	flags.StringVarP(&c.namespace, "namespace", "n", "", "nodewake's own namespace (default: where it is found)")
	flags.DurationVar(&c.timeout, "timeout", time.Minute, "how long to wait for all reads; status then shows what there is")
	c.output = addOutputFlag(flags)
	app.aws.add(flags)
	app.addKubeFlags(flags)
	return cmd
}

func (c *statusCommand) run(cmd *cobra.Command) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
	defer cancel()
	source, _, err := c.connectEither(ctx, c.namespace, c.timeout)
	if err != nil {
		return err
	}
	if err := c.checkPools(); err != nil {
		return err
	}
	c.options.Cluster = cmp.Or(c.aws.cluster, c.config.Cluster)
	input, err := status.Gather(ctx, source, c.config, c.options)
	if err := cmp.Or(cmd.Context().Err(), err); err != nil {
		return err
	}
	return printReport(cmd.OutOrStdout(), c.output, status.Build(input))
}

func (c *statusCommand) checkPools() error {
	var known []string
	for _, pool := range c.config.Pools {
		known = append(known, pool.Name)
	}
	for _, name := range c.options.Pools {
		if !slices.Contains(known, name) {
			return usagef("--pool: the config has no pool %q; it has %s", name, cmp.Or(text.Some(known, 20), "none"))
		}
	}
	return nil
}
