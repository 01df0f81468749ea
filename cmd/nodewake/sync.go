package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/stranded"
	"github.com/nodewake/nodewake/internal/wake"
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
		Short: "Tag node groups so that the autoscaler can wake them from zero",
		Long: `Tag each node group's Auto Scaling group with the labels, taints and resources
of its nodes, so that Cluster Autoscaler can wake it from zero.

It runs until it is stopped. With --namespace it then also steers the autoscaler
to the preferred healthy groups, and replaces pods whose pin no longer holds.

--once, --dry-run, --forget and --remove make one pass and print it. Without
--config, they use the config that the chart installed, if there is one.`,
		Example: `  # Show what would change, and which pending pods it would wake a group for
  nodewake sync --cluster prod --dry-run

  # Write the tags once
  nodewake sync --cluster prod --once

  # Run as the chart does
  nodewake sync --cluster prod --namespace nodewake`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&c.once, "once", false, "make one pass, print it and exit")
	flags.BoolVar(&c.dryRun, "dry-run", false, "print what one pass would change, and write nothing")
	flags.DurationVar(&c.interval, "interval", time.Minute, "time between passes")
	flags.StringVarP(&c.namespace, "namespace", "n", "", "nodewake's own namespace, where it holds a lease and publishes the inventory")
	flags.StringArrayVar(&c.forget, "forget", nil, "drop what was learned about this `group`, and exit; may be repeated")
	flags.BoolVar(&c.remove, "remove", false, "remove the tags that nodewake added, and exit")
	c.output = addOutputFlag(flags)
	app.aws.add(flags)
	app.addKubeFlags(flags)
	app.addDaemonFlags(flags)
	return cmd
}

func (c *syncCommand) run(cmd *cobra.Command) (err error) {
	ctx := cmd.Context()
	if c.remove && len(c.forget) > 0 {
		return usagef("give either --forget or --remove")
	}
	if c.client, err = c.connectKubeIfAny(c.namespace != ""); err != nil {
		return err
	}
	if c.once || c.dryRun || c.remove || len(c.forget) > 0 {
		return c.singlePass(ctx, cmd.OutOrStdout())
	}
	return c.loop(ctx)
}

func (c *syncCommand) newSyncer(ctx context.Context, found installation) (*tagsync.Syncer, error) {
	reader := cluster.ReadOf(c.connectAWS(ctx))
	syncer := &tagsync.Syncer{
		Source: newSource(reader, c.client, cmp.Or(c.namespace, found.namespace)),
		Config: func() *config.Config { return c.config },
		Log:    c.log, DryRun: c.dryRun, Forget: c.forget,
	}
	if c.namespace != "" {
		syncer.ConfigMaps = c.client.CoreV1().ConfigMaps(c.namespace)
	}
	return syncer, reader.Err
}

func (c *syncCommand) singlePass(ctx context.Context, out io.Writer) error {
	found, err := c.checkInstallation(ctx, c.client, c.namespace)
	if err != nil {
		return err
	}
	syncer, err := c.newSyncer(ctx, found)
	if err != nil {
		return err
	}
	syncer.KeepLearned = found.unread != nil || !c.remove && c.anotherConfigMayRun(ctx, found)
	pass := syncer.Pass
	if c.remove {
		if err := c.checkNoSyncerRuns(ctx); err != nil {
			return err
		}
		pass = syncer.Remove
	}
	result, err := pass(ctx)
	if errors.Is(err, tagsync.ErrUnknownGroup) {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	report := result.Report()
	if !c.remove && len(c.forget) == 0 {
		report.LeftOut = result.Snapshot.LeftOut(syncer.Source.SkippedGroups(ctx, c.config))
	}
	return errors.Join(printReport(out, c.output, report), result.Err())
}

// anotherConfigMayRun reports whether a syncer may be learning by other settings than this pass has.
func (c *syncCommand) anotherConfigMayRun(ctx context.Context, found installation) bool {
	if found.config != nil || c.client == nil {
		return !reflect.DeepEqual(found.config, c.config)
	}
	holders, err := kube.Lease{Name: tagsync.LeaseName}.Holders(ctx, c.client)
	return len(holders) > 0 || err != nil
}

func (c *syncCommand) checkNoSyncerRuns(ctx context.Context) error {
	if c.dryRun {
		return nil
	}
	holders, err := []kube.Holder(nil), kube.ErrNoCluster
	if c.client != nil {
		holders, err = c.lease().Holders(ctx, c.client)
	}
	switch {
	case len(holders) > 0:
		return fmt.Errorf("a syncer holds the lease (%s) and would write the tags again: stop it first", holders[0])
	case err != nil && c.namespace == "":
		c.log.Warn("cannot tell whether a syncer is running; one that is will write the tags again", "error", err)
		return nil
	default:
		return err
	}
}

func (c *syncCommand) loop(ctx context.Context) error {
	if err := c.refuseOtherCluster(ctx, c.client, c.namespace); err != nil {
		return err
	}
	syncer, err := c.newSyncer(ctx, installation{})
	if err != nil {
		return err
	}
	d, live := c.newDaemon(c.sameCluster)
	syncer.Config = live.Current
	syncer.Source.Watch(d)
	tags := tagsync.NewLoop(syncer, c.interval, d.Metrics)
	loops := []func(context.Context){tags.Run}
	if c.namespace != "" {
		recorder := kube.NewRecorder(ctx, c.client)
		waker := wake.NewLoop(wake.Options{
			Source: syncer.Source, Config: live.Current, Recorder: recorder, Log: c.log, Metrics: d.Metrics, Retag: tags.RunSoon,
		})
		tags.AfterPass = waker.UseGroups
		deleter := stranded.NewDeleter(c.client, recorder, c.log, d.Metrics)
		loops = append(loops, waker.Run, func(ctx context.Context) {
			deleter.Run(ctx, min(c.interval, stranded.Interval), syncer.Source, live.Current)
		})
	}
	return c.runLoop(ctx, d, c.client, c.lease(), func(ctx context.Context) {
		var running sync.WaitGroup
		for _, loop := range loops {
			running.Go(func() { loop(ctx) })
		}
		running.Wait()
	})
}

func (c *syncCommand) lease() kube.Lease {
	return kube.Lease{Namespace: c.namespace, Name: tagsync.LeaseName}
}
