package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/explain"
	"github.com/nodewake/nodewake/internal/kube"
)

type explainCommand struct {
	*app

	files              []string
	namespace          string
	inventoryNamespace string
	output             *choice
}

func newExplainCommand(app *app) *cobra.Command {
	c := &explainCommand{app: app}
	cmd := &cobra.Command{
		Use:   "explain (POD... | -f FILE...)",
		Short: "Say why a pod is pending, or whether it would get a node",
		Long: `Say why a pod is pending, or whether it would get a node.

The verdict is Running, Starting, Wakes, Blocked or Unknown. It comes with the
fix, the pod's pool, and the groups that could run the pod and would wake.

Groups are read from AWS if a cluster is named, and else from the inventory that
the syncer publishes. Without --config it uses the config that the chart
installed, if there is one. The exit code is 1 if a pod is blocked.`,
		Example: `  # Why is this pod Pending?
  nodewake explain -n ml train-0

  # Guard a deploy
  helm template ./chart | nodewake explain --config nodewake.yaml -f -`,
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&c.files, "filename", "f", nil, "`file` of pods and workloads, or - for stdin; may be repeated")
	flags.StringVarP(&c.namespace, "namespace", "n", "", "namespace of pods that name none (default: the context's)")
	flags.StringVar(&c.inventoryNamespace, "inventory-namespace", "", "nodewake's own namespace (default: wherever the inventory is)")
	c.output = addOutputFlag(flags)
	app.aws.add(flags)
	app.addKubeFlags(flags)
	return cmd
}

func (c *explainCommand) run(cmd *cobra.Command, pods []string) error {
	ctx := cmd.Context()
	if len(pods)+len(c.files) == 0 {
		return usagef("name a pod, or give -f FILE")
	}
	client, err := c.connectKubeIfAny(len(pods) > 0)
	if err != nil {
		return err
	}
	// The installed config names the cluster too, but only the caller's own word sends explain to AWS.
	reader := cluster.ReadOf(c.connectAWS(ctx))
	found, err := c.checkInstallation(ctx, client, c.inventoryNamespace)
	if err != nil {
		return err
	}
	if c.inventoryNamespace = cmp.Or(c.inventoryNamespace, found.namespace); client != nil {
		c.namespace = cmp.Or(c.namespace, client.Namespace)
	}
	manifests := &explain.Manifests{Namespace: cmp.Or(c.namespace, metav1.NamespaceDefault)}
	for _, file := range c.files {
		if err := readManifests(manifests, file, cmd.InOrStdin()); err != nil {
			return usageError{err}
		}
	}
	for _, name := range pods {
		subject, err := c.livePod(ctx, client, name)
		if err != nil {
			return err
		}
		manifests.Subjects = append(manifests.Subjects, subject)
	}
	if len(manifests.Subjects) == 0 {
		c.log.Warn("the input holds no Pod, Deployment, StatefulSet, Job or CronJob")
		return printReport(cmd.OutOrStdout(), c.output, explain.Report{})
	}

	return c.explain(cmd, newSource(reader, client, c.inventoryNamespace), manifests)
}

// explain prints the verdicts, and fails if a pod is blocked or the groups could not be read.
func (c *explainCommand) explain(cmd *cobra.Command, source *cluster.Source, manifests *explain.Manifests) error {
	sources := explain.Sources{
		Source: source, Config: c.config, Overlay: manifests.Over, Log: c.log,
		InventoryNamespaces: []string{"nodewake", manifests.Namespace, metav1.NamespaceAll},
	}
	if c.inventoryNamespace != "" {
		sources.InventoryNamespaces = []string{c.inventoryNamespace}
	}
	report, noGroups := sources.Explain(cmd.Context(), manifests.Subjects)
	if err := cmp.Or(printReport(cmd.OutOrStdout(), c.output, report), noGroups); err != nil || !report.Failed() {
		return err
	}
	return errReported
}

func readManifests(manifests *explain.Manifests, path string, stdin io.Reader) error {
	source := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		source = file
	}
	if err := manifests.Read(source); err != nil {
		return fmt.Errorf("-f %s: %w", path, err)
	}
	return nil
}

// livePod takes NAME, NAMESPACE/NAME, or pod/NAME as kubectl prints it.
func (c *explainCommand) livePod(ctx context.Context, client *kube.Client, argument string) (explain.Subject, error) {
	namespace, name, qualified := strings.Cut(strings.TrimPrefix(argument, "pod/"), "/")
	if !qualified {
		namespace, name = c.namespace, namespace
	}
	pod, err := kube.Pods.Get(ctx, client, namespace, name)
	if err != nil {
		return explain.Subject{}, fmt.Errorf("namespace %s: %w", namespace, err)
	}
	return explain.Subject{Kind: "Pod", Pod: pod, Live: true}, nil
}
