package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/provision"
	"github.com/nodewake/nodewake/internal/provision/export"
)

// defaultQuota is EKS's default limit on the managed node groups of a cluster.
const defaultQuota = 30

type provisionCommand struct {
	*app

	once        bool
	interval    time.Duration
	output      *choice
	provisioner provision.Provisioner
}

func newProvisionCommand(app *app) *cobra.Command {
	c := &provisionCommand{app: app}
	cmd := &cobra.Command{
		Use:   "provision",
		Short: "Create and retire each pool's node groups, by zone and size",
		Long: `Create and retire the node groups of each pool that has a provision block, by
zone and size. It needs --config, and changes only the groups that it created.

It runs until it is stopped. --once and --dry-run make one pass and print it.`,
		Example: `  # Show the plan, and the most vCPUs that it allows
  nodewake provision --config nodewake.yaml --dry-run

  # Keep running, and add or retire sizes as pods need them
  nodewake provision --config nodewake.yaml --namespace nodewake

  # Print every group as code, to manage them yourself
  nodewake provision --config nodewake.yaml --dry-run -o terraform`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags, p := cmd.Flags(), &c.provisioner
	flags.BoolVar(&c.once, "once", false, "make one pass, print it and exit")
	flags.BoolVar(&p.DryRun, "dry-run", false, "print what one pass would change, and write nothing")
	flags.DurationVar(&c.interval, "interval", time.Minute, "time between passes")
	flags.StringVarP(&p.Namespace, "namespace", "n", "",
		"nodewake's own namespace, for its lease, state and events; without it, a size is added only for a pod that fits no group")
	flags.BoolVar(&p.Prune, "prune", false, "delete the empty groups of pools that the config no longer provisions")
	flags.IntVar(&p.Quota, "node-group-quota", defaultQuota, "how many managed node groups the cluster may have")
	c.output = addOutputFlag(flags, "eksctl", "terraform")
	app.aws.add(flags)
	app.addKubeFlags(flags)
	app.addDaemonFlags(flags)
	return cmd
}

func (c *provisionCommand) exports() bool {
	return c.output.value == "eksctl" || c.output.value == "terraform"
}

func (c *provisionCommand) check() error {
	switch {
	case c.configPath == "":
		// The default config provisions nothing, so --prune would treat every pool as removed.
		return usagef("give --config: a pool is provisioned only if its config has a provision block")
	case c.provisioner.Quota < 1:
		return usagef("--node-group-quota must be 1 or more")
	case c.exports() && !c.provisioner.DryRun:
		return usagef("-o %s needs --dry-run", c.output.value)
	default:
		return nil
	}
}

func (c *provisionCommand) run(ctx context.Context, out io.Writer) error {
	if err := c.check(); err != nil {
		return err
	}
	reader := cluster.ReadOf(c.connectAWS(ctx))
	if reader.Err != nil {
		return reader.Err
	}
	if c.exports() {
		return c.export(ctx, newSource(reader, nil, ""), out)
	}
	p := &c.provisioner
	client, err := c.connectKubeIfAny(p.Namespace != "")
	if err != nil {
		return err
	}
	if client == nil {
		c.log.Warn("pools get only their smallest size, since pods cannot be read", "error", kube.ErrNoCluster)
	} else {
		p.Client = client
	}
	p.Source, p.Log, p.Paced = newSource(reader, client, p.Namespace), c.log, p.Namespace != ""
	if !c.once && !p.DryRun {
		return c.loop(ctx, client)
	}

	found, err := c.checkInstallation(ctx, client, p.Namespace)
	if err != nil {
		return err
	}
	p.Config, p.Source.OwnNamespace = func() *config.Config { return c.config }, cmp.Or(p.Namespace, found.namespace)
	plan, err := p.Pass(ctx)
	if plan == nil {
		return err
	}
	if err = errors.Join(printReport(out, c.output, plan), err); err == nil && plan.Problems() > 0 {
		return errReported
	}
	return err
}

func (c *provisionCommand) loop(ctx context.Context, client *kube.Client) error {
	p := &c.provisioner
	if err := c.refuseOtherCluster(ctx, client, p.Namespace); err != nil {
		return err
	}
	d, live := c.newDaemon(c.sameCluster)
	p.Config = live.Current
	p.Source.Watch(d)
	lease := kube.Lease{Namespace: p.Namespace, Name: provision.Name}
	return c.runLoop(ctx, d, client, lease, provision.NewLoop(p, c.interval, d.Metrics).Run)
}

// export prints the groups of all pools or nothing: applying a part of them would delete the rest.
func (c *provisionCommand) export(ctx context.Context, source *cluster.Source, out io.Writer) error {
	facts := source.Read(ctx, cluster.Request{Config: c.config, Parts: cluster.ManagedGroups | cluster.ProvisionedPools})
	err := cmp.Or(facts.NodeGroups.Err, catalog.Refusals(facts.Provisioned))
	if err != nil {
		return err
	}
	code := export.Terraform(facts.Provisioned)
	if reader := source.AWS.Value; c.output.value == "eksctl" {
		if code, err = export.Eksctl(reader.Cluster, reader.Region, facts.Provisioned); err != nil {
			return err
		}
	}
	_, err = fmt.Fprint(out, code)
	return err
}
