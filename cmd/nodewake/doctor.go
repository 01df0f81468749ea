package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodewake/nodewake/internal/doctor"
	"github.com/nodewake/nodewake/internal/kube"
)

type doctorCommand struct {
	*app

	sources doctor.Sources
	timeout time.Duration
	output  *choice
}

func newDoctorCommand(app *app) *cobra.Command {
	c := &doctorCommand{app: app}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what stops node groups from scaling from or to zero",
		Long: `Find what stops node groups from scaling from or to zero, and say how to fix it.
It changes nothing, and exits 1 if a finding is an error. Without --config it
uses the config that the chart installed, if there is one.`,
		Example: `  nodewake doctor --cluster prod
  nodewake doctor --config nodewake.yaml -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&c.sources.Namespace, "namespace", "n", "", "nodewake's namespace (default: where it is found)")
	flags.StringVar(&c.sources.WebhookConfiguration, "webhook-configuration", "", "`name` of the MutatingWebhookConfiguration (default: the one that is found)")
	flags.DurationVar(&c.timeout, "timeout", time.Minute, "how long to wait for all reads; checks then go on with what there is")
	c.output = addOutputFlag(flags)
	app.aws.add(flags)
	app.addKubeFlags(flags)
	return cmd
}

func (c *doctorCommand) run(cmd *cobra.Command) error {
	if c.timeout <= 0 {
		return usagef("--timeout must be more than 0")
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
	defer cancel()
	snapshot, err := c.connect(ctx)
	if err != nil {
		return err
	}
	if err := cmp.Or(c.sources.Gather(ctx, snapshot), cmd.Context().Err()); err != nil {
		return err
	}
	report := doctor.Judge(snapshot, time.Now())
	switch err := printReport(cmd.OutOrStdout(), c.output, report); {
	case err != nil:
		return err
	case snapshot.Blind():
		return errors.New("neither the node groups nor the nodes could be read")
	case report.Count(doctor.Error) > 0:
		return errReported
	default:
		return nil
	}
}

// connect settles the clients and the config. Either AWS or Kubernetes may be missing, but not both.
func (c *doctorCommand) connect(ctx context.Context) (*doctor.Snapshot, error) {
	kubernetes, aws := &c.sources.Kube, &c.sources.AWS
	if kubernetes.Value, kubernetes.Err = c.connectKube(); kubernetes.Err != nil && !errors.Is(kubernetes.Err, kube.ErrNoCluster) {
		return nil, kubernetes.Err
	}
	snapshot := &doctor.Snapshot{}
	if kubernetes.Err == nil {
		// A silent API server must leave time for the reads of AWS.
		ctx, cancel := context.WithTimeout(ctx, c.timeout/4)
		defer cancel()
		snapshot.ConfigFrom = c.useInstalledConfig(ctx, kubernetes.Value, c.sources.Namespace)
		c.sources.Namespace = cmp.Or(snapshot.ConfigFrom, c.sources.Namespace)
	}
	if aws.Value, aws.Err = c.connectAWS(ctx); aws.Err != nil && (kubernetes.Err != nil || c.aws.profile != "") {
		return nil, aws.Err
	}

	snapshot.Config = c.config
	snapshot.Target = doctor.Target{
		Cluster: cmp.Or(c.aws.cluster, c.config.Cluster), Profile: c.aws.profile,
		Kubeconfig: c.kubeconfig, Context: c.kubeContext, ConfigPath: c.configPath,
	}
	if aws.Err == nil {
		snapshot.Region = aws.Value.Region
	}
	return snapshot, nil
}
