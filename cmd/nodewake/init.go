package main

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/suggest"
)

func newInitCommand(app *app) *cobra.Command {
	var selfManaged bool
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Print a config that fits the cluster's node groups",
		Long: `Print a config that fits the cluster's node groups. It changes nothing.
Read the comments in the result, and check it with doctor before you install it.`,
		Example: `  nodewake init --cluster prod > nodewake.yaml
  nodewake doctor --config nodewake.yaml`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return app.runInit(cmd, selfManaged) },
	}
	cmd.Flags().BoolVar(&selfManaged, "self-managed", false, "include the cluster's self-managed Auto Scaling groups")
	app.aws.add(cmd.Flags())
	app.addKubeFlags(cmd.Flags())
	return cmd
}

func (a *app) runInit(cmd *cobra.Command, selfManaged bool) error {
	ctx := cmd.Context()
	reader, err := a.connectAWS(ctx)
	if err != nil {
		return err
	}
	// The suggestion starts from the defaults, so that it does not depend on an earlier config.
	cfg := config.Default()
	cfg.Sync.SelfManaged = selfManaged || a.config.Sync.SelfManaged
	client, kubeErr := a.connectKubeIfAny(false)
	source := newSource(cluster.ReadOf(reader, nil), client, "")

	var groups cluster.Facts
	var skipped cluster.Read[[]*cloud.Group]
	var awsReads sync.WaitGroup
	awsReads.Go(func() { groups = source.Read(ctx, cluster.Request{Config: cfg, Parts: cluster.AllGroups}) })
	awsReads.Go(func() { skipped = source.SkippedGroups(ctx, cfg) })
	// The API server may be private, and init works without it.
	kubeCtx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	facts := source.Read(kubeCtx, cluster.Request{Config: cfg, Parts: cluster.Autoscaler | cluster.Nodes})
	if client != nil {
		kubeErr = facts.Deployments.Err
	}
	if kubeErr != nil {
		a.log.Warn("cannot read the autoscaler's flags, so start-up taints are known only by their names", "error", kubeErr)
	}
	awsReads.Wait()
	facts.NodeGroups = groups.NodeGroups

	snapshot := cluster.New(facts)
	leftOut := snapshot.LeftOut(skipped)
	for i, omission := range leftOut {
		if omission.Kind == cluster.SelfManaged {
			leftOut[i].Fix = "To include them, run init again with --self-managed"
		}
	}
	suggested, err := suggest.Config(reader.Cluster, snapshot, leftOut)
	if err != nil {
		return err
	}
	// The config is usually sent to a file, where its comments would go unseen.
	for _, omission := range leftOut {
		a.log.Warn("the config does not cover all of the cluster", "reason", omission.Message, "fix", omission.Fix)
	}
	_, err = io.WriteString(cmd.OutOrStdout(), suggested)
	return err
}
