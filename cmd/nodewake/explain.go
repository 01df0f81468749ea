package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/explain"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
)

type explainCommand struct {
	*app

	input              explainInput
	namespace          string
	inventoryNamespace string
	output             *choice
}

func newExplainCommand(app *app) *cobra.Command {
	c := &explainCommand{app: app}
	cmd := &cobra.Command{
		Use:   "explain [POD | KIND/NAME]... [-f FILE]...",
		Short: "Say why a pod is pending, or whether it would get a node",
		Long: `Say why a pod is pending, or whether it would get a node.

With no argument it explains every pending pod of the namespace. A workload may
be of any kind, live or in a file.

The verdict is Running, Starting, Wakes, Blocked or Unknown. It comes with the
fix, the pod's pool, and the groups that could run the pod and would wake.

Groups are read from AWS if a cluster is named, and else from the inventory that
the syncer publishes. Without --config it uses the config that the chart
installed, if there is one. The exit code is 1 if a pod is blocked.`,
		Example: `  # Why is this pod Pending?
  nodewake explain -n ml train-0

  # Every pending pod, and the pods of one workload
  nodewake explain -A
  nodewake explain deploy/web

  # Guard a deploy
  helm template ./chart | nodewake explain --config nodewake.yaml -f -

  # The same in CI, with no cluster and no AWS
  nodewake explain --config nodewake.yaml --inventory inventory.yaml -f deploy/`,
		RunE: c.run,
	}
	flags := cmd.Flags()
	c.input.addFlags(flags)
	flags.StringVarP(&c.namespace, "namespace", "n", "", "namespace of pods that name none (default: the context's)")
	flags.StringVar(&c.inventoryNamespace, "inventory-namespace", "", "nodewake's own namespace (default: wherever the inventory is)")
	c.output = addOutputFlag(flags)
	app.aws.add(flags)
	app.addKubeFlags(flags)
	return cmd
}

func (c *explainCommand) run(cmd *cobra.Command, names []string) error {
	if err := c.input.validate(names); err != nil {
		return err
	}
	if c.input.inventoryFile != "" && c.aws.cluster != "" {
		return usagef("give either --inventory or --cluster")
	}
	manifests := &explain.Manifests{Namespace: cmp.Or(c.namespace, metav1.NamespaceDefault)}
	var judge judgeFunc
	var err error
	if c.input.inventoryFile != "" {
		judge, err = c.bySavedInventory(cmd.InOrStdin(), manifests)
	} else {
		judge, err = c.byCluster(cmd.Context(), len(names) > 0 || len(c.input.files) == 0, manifests)
	}
	if err != nil {
		return err
	}
	if err := c.input.collect(manifests, names, cmd.InOrStdin()); err != nil {
		return err
	}
	if len(manifests.PassedOver) > 0 {
		c.log.Warn("no pod was found in some custom resources; any pods that their operators start are not judged",
			"objects", text.Some(manifests.PassedOver, 20))
	}
	report, noGroups := explain.Report{}, error(nil)
	if len(manifests.Subjects) > 0 {
		report, noGroups = judge()
	}
	if err := cmp.Or(printReport(cmd.OutOrStdout(), c.output, report), noGroups); err != nil {
		return err
	}
	switch {
	case len(manifests.Unjudged) > 0:
		return fmt.Errorf("no pod could be judged in %s", text.Some(manifests.Unjudged, 20))
	case len(report) == 0 && len(c.input.files) > 0:
		return errors.New("nothing was judged: the input holds no pod or pod template, other than those of DaemonSets")
	case len(report) == 0:
		c.log.Info("no pod is pending", "namespace", cmp.Or(c.input.scope(manifests.Namespace), "all"), "selector", c.input.selector)
	case report.Failed():
		return errReported
	}
	return nil
}

// judgeFunc explains the subjects that the manifests have by then. Its error says that the groups could not be read.
type judgeFunc func() (explain.Report, error)

// bySavedInventory asks neither Kubernetes nor AWS. It judges as of the time when the inventory was written.
func (c *explainCommand) bySavedInventory(stdin io.Reader, manifests *explain.Manifests) (judgeFunc, error) {
	saved, err := c.input.readInventory(stdin)
	if err != nil {
		return nil, err
	}
	c.log.Info("using the saved inventory", "written", saved.Time)
	if c.configPath == "" {
		c.log.Warn("without --config, pods are routed by the built-in pools")
	}
	return func() (explain.Report, error) {
		known := manifests.Over(routing.Cluster{OwnNamespace: c.inventoryNamespace})
		return explain.Explainer{Config: c.config, Cluster: known, Inventory: saved, Now: saved.Time}.Explain(manifests.Subjects), nil
	}, nil
}

// byCluster also gives the manifests the cluster, if there is one, and its context's namespace.
func (c *explainCommand) byCluster(ctx context.Context, needsKube bool, manifests *explain.Manifests) (judgeFunc, error) {
	client, err := c.connectKubeIfAny(needsKube)
	if errors.Is(err, kube.ErrNoCluster) {
		return nil, fmt.Errorf("%w, or give only -f FILE, which needs none", err)
	}
	if err != nil {
		return nil, err
	}
	// The installed config names the cluster too, but only the caller's own word sends explain to AWS.
	reader := cluster.ReadOf(c.connectAWS(ctx))
	found, err := c.checkInstallation(ctx, client, c.inventoryNamespace)
	if err != nil {
		return nil, err
	}
	if client != nil {
		manifests.Namespace = cmp.Or(c.namespace, client.Namespace, manifests.Namespace)
		if manifests.Cluster, err = explain.NewCluster(ctx, client, c.log); err != nil {
			return nil, err
		}
	}
	own := cmp.Or(c.inventoryNamespace, found.namespace)
	sources := explain.Sources{
		Source: newSource(reader, client, own), Config: c.config, Overlay: manifests.Over, Log: c.log,
		InventoryNamespaces: []string{"nodewake", manifests.Namespace, metav1.NamespaceAll},
	}
	if own != "" {
		sources.InventoryNamespaces = []string{own}
	}
	return func() (explain.Report, error) { return sources.Explain(ctx, manifests.Subjects) }, nil
}
