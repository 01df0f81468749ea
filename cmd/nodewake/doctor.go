package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mitchellh/go-wordwrap"
	"github.com/spf13/cobra"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/doctor"
	"github.com/nodewake/nodewake/internal/text"
)

type doctorCommand struct {
	*app

	namespace, webhookConfiguration string
	checks, skip                    []string
	timeout                         time.Duration
	output                          *choice
}

func newDoctorCommand(app *app) *cobra.Command {
	c := &doctorCommand{app: app}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what stops node groups from scaling from or to zero",
		Long: `Find what stops node groups from scaling from or to zero, and say how to fix it.
It changes nothing, and exits 1 if a finding is an error. Without --config it
uses the config that the chart installed, if there is one.

` + wordwrap.WrapString("The checks are "+strings.Join(doctor.Names(), ", ")+".", text.Width),
		Example: `  nodewake doctor --cluster prod
  nodewake doctor --config nodewake.yaml -o json
  nodewake doctor --check launch,gpu-group`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&c.namespace, "namespace", "n", "", "nodewake's own namespace (default: where it is found)")
	flags.StringSliceVar(&c.checks, "check", nil, "run only the checks with these `names`")
	flags.StringSliceVar(&c.skip, "skip", nil, "do not run the checks with these `names`")
	for _, name := range []string{"check", "skip"} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(doctor.Names(), cobra.ShellCompDirectiveNoFileComp))
	}
	flags.StringVar(&c.webhookConfiguration, "webhook-configuration", "",
		"`name` of the MutatingWebhookConfiguration (default: the one that is found)")
	flags.DurationVar(&c.timeout, "timeout", time.Minute, "how long to wait for all reads; checks then go on with what there is")
	c.output = addOutputFlag(flags)
	app.aws.add(flags)
	app.addKubeFlags(flags)
	return cmd
}

func (c *doctorCommand) run(cmd *cobra.Command) error {
	checks, err := doctor.Choose(c.checks, c.skip)
	if err != nil {
		return usageError{err}
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
	defer cancel()
	source, details, err := c.connect(ctx)
	if err != nil {
		return err
	}
	details.Checks = checks
	snapshot, err := doctor.Gather(ctx, source, c.config, details)
	if err := cmp.Or(err, cmd.Context().Err()); err != nil {
		return err
	}
	report := doctor.Judge(snapshot, details)
	switch err := printReport(cmd.OutOrStdout(), c.output, report); {
	case err != nil:
		return err
	case doctor.NothingRead(snapshot):
		return errors.New("neither the node groups nor the nodes could be read")
	case report.Count(doctor.Error) > 0:
		return errReported
	default:
		return nil
	}
}

// connect finds the clients and the config. Either AWS or Kubernetes may be missing, but not both.
func (c *doctorCommand) connect(ctx context.Context) (*cluster.Source, *doctor.Details, error) {
	source, found, err := c.connectEither(ctx, c.namespace, c.timeout)
	if err != nil {
		return nil, nil, err
	}
	details := &doctor.Details{
		Target: doctor.Target{
			Cluster: cmp.Or(c.aws.cluster, c.config.Cluster), Profile: c.aws.profile,
			Kubeconfig: c.kubeconfig, Context: c.kubeContext, ConfigPath: c.configPath,
		},
		Webhook: doctor.Webhook{Named: c.webhookConfiguration, Namespace: source.OwnNamespace},
	}
	if c.configPath == "" {
		details.ConfigFrom = found.namespace
	}
	if source.AWS.Err == nil {
		details.Region = source.AWS.Value.Region
	}
	return source, details, nil
}
