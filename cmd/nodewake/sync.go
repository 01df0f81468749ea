package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/tagsync"
)

type syncCommand struct {
	*app

	once, dryRun, remove bool
	forget               []string
	interval             time.Duration
	namespace            string
	output               *choice

	// client is nil without a kubeconfig.
	client *kube.Client
}

func newSyncCommand(app *app) *cobra.Command {
	c := &syncCommand{app: app}
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Keep each node group's node-template tags true",
		Example: `  # Show what would change, and which pending pods it would wake a group for
  nodewake sync --cluster prod --dry-run

  # Keep the tags right, and publish the inventory for the webhook
  nodewake sync --cluster prod --namespace nodewake`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&c.once, "once", false, "make one pass, print it and exit")
	flags.BoolVar(&c.dryRun, "dry-run", false, "print what one pass would change, and write nothing")
	flags.DurationVar(&c.interval, "interval", time.Minute, "time between passes")
	flags.StringVarP(&c.namespace, "namespace", "n", "", "hold a lease and publish the inventory in this namespace")
	flags.StringArrayVar(&c.forget, "forget", nil, "drop what was learned about this `group`, and exit; may be repeated")
	flags.BoolVar(&c.remove, "remove", false, "take off the tags that nodewake added, and exit")
	cmd.MarkFlagsMutuallyExclusive("forget", "remove")
	c.output = addOutputFlag(flags)
	app.aws.add(flags)
	app.addKubeFlags(flags)
	app.addDaemonFlags(flags)
	return cmd
}

func (c *syncCommand) run(cmd *cobra.Command) error {
	ctx := cmd.Context()
	if c.interval <= 0 {
		return usagef("--interval must be more than 0")
	}
	var err error
	if c.client, err = c.connectKubeIfAny(c.namespace != ""); err != nil {
		return err
	}
	once := c.once || c.dryRun || c.remove || len(c.forget) > 0
	if once && c.client != nil {
		// By other settings than the running syncer's, a pass would undo its work.
		c.useInstalledConfig(ctx, c.client, c.namespace)
	}
	reader, err := c.connectAWS(ctx)
	if err != nil {
		return err
	}
	syncer := &tagsync.Syncer{
		Reader: reader, Log: c.log, DryRun: c.dryRun, Forget: c.forget,
		Config: func() *config.Config { return c.config },
		Nodes:  func(context.Context) ([]*corev1.Node, error) { return nil, kube.ErrNoCluster },
	}
	if c.namespace != "" {
		syncer.ConfigMaps = c.client.CoreV1().ConfigMaps(c.namespace)
		syncer.Planned = catalog.New(reader.Clients).Planned
	}
	if !once {
		return c.loop(ctx, syncer)
	}

	if c.client != nil {
		syncer.Nodes, syncer.DaemonSets = kube.Nodes.Lister(c.client), kube.DaemonSets.Lister(c.client)
	}
	result, err := c.single(ctx, syncer)
	if errors.Is(err, tagsync.ErrUnknownGroup) {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	var pending []cluster.Pending
	var daemonSets []*appsv1.DaemonSet
	if !result.Applied && c.client != nil {
		if pending, daemonSets, err = cluster.ReadPending(ctx, c.client); err != nil {
			c.log.Warn("cannot tell which pending pods would wake a group", "error", err)
		}
	}
	return errors.Join(printReport(cmd.OutOrStdout(), c.output, result.Report(pending, fit.DaemonPods(daemonSets))), result.Err())
}

func (c *syncCommand) single(ctx context.Context, syncer *tagsync.Syncer) (*tagsync.Result, error) {
	if !c.remove {
		return syncer.Pass(ctx)
	}
	if !c.dryRun {
		if err := c.checkNoSyncerRuns(ctx); err != nil {
			return nil, err
		}
	}
	return syncer.Remove(ctx)
}

func (c *syncCommand) checkNoSyncerRuns(ctx context.Context) error {
	holder, err := "", kube.ErrNoCluster
	if c.client != nil {
		holder, err = c.lease().Holder(ctx, c.client)
	}
	switch {
	case holder != "":
		return fmt.Errorf("a syncer holds the lease (%s) and would write the tags again: stop it first", holder)
	case err != nil && c.namespace == "":
		c.log.Warn("cannot tell whether a syncer is running; one that is will write the tags again", "error", err)
		return nil
	default:
		return err
	}
}

func (c *syncCommand) loop(ctx context.Context, syncer *tagsync.Syncer) error {
	d, live := c.newDaemon(c.sameCluster)
	syncer.Config = live.Current
	if c.client != nil {
		syncer.Nodes = kube.Nodes.Watch(d, c.client).Await
	}
	if c.namespace != "" {
		syncer.DaemonSets = kube.DaemonSets.Watch(d, c.client).Await
	}
	return c.runLoop(ctx, d, c.client, c.lease(), tagsync.NewLoop(syncer, c.interval, d.Metrics).Run)
}

func (c *syncCommand) lease() kube.Lease {
	return kube.Lease{Namespace: c.namespace, Name: tagsync.LeaseName}
}
