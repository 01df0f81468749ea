package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/daemon"
	"github.com/nodewake/nodewake/internal/kube"
)

// app holds the flags that commands share, and what is built from them.
type app struct {
	configPath    string
	logFormat     *choice
	logLevel      slog.Level
	kubeconfig    string
	kubeContext   string
	metricsListen string
	aws           awsFlags

	started bool
	log     *slog.Logger
	config  *config.Config
}

func (a *app) addGlobalFlags(flags *pflag.FlagSet) {
	a.logFormat = newChoice("text", "json")
	flags.StringVar(&a.configPath, "config", "", "config `file` (default: a GPU pool and a system pool, with placement: preferred)")
	flags.Var(a.logFormat, "log-format", "format of the log on stderr")
	flags.TextVar(&a.logLevel, "log-level", slog.LevelInfo, "lowest `level` to log: debug, info, warn or error")
}

func (a *app) addKubeFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount)")
	flags.StringVar(&a.kubeContext, "context", "", "kubeconfig context (default: the current one)")
}

func (a *app) addDaemonFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.metricsListen, "metrics-listen", ":8080", "`address` on which to serve /healthz, /readyz and /metrics")
}

// start runs once the call has been parsed.
func (a *app) start(cmd *cobra.Command) error {
	err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), a.aws.check(),
		checkNamespace(cmd), checkPositive(cmd, "interval"), checkPositive(cmd, "timeout"))
	if err != nil {
		return err
	}
	options := &slog.HandlerOptions{Level: a.logLevel}
	a.log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
	if a.logFormat.value == "json" {
		a.log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	klog.SetSlogLogger(a.log)

	a.config, err = config.Load(a.configPath)
	a.started = err == nil
	return err
}

// checkNamespace refuses a name that no namespace can have. A loop would otherwise wait for its lease for ever.
func checkNamespace(cmd *cobra.Command) error {
	flag := cmd.Flag("namespace")
	if flag == nil || flag.Value.String() == "" || validation.IsDNS1123Label(flag.Value.String()) == nil {
		return nil
	}
	return fmt.Errorf("--namespace %q: want a namespace's name, of lower-case letters, digits and hyphens", flag.Value)
}

// checkPositive checks a duration flag, if the command has it.
func checkPositive(cmd *cobra.Command, flag string) error {
	if duration, err := cmd.Flags().GetDuration(flag); err == nil && duration <= 0 {
		return fmt.Errorf("--%s must be more than 0", flag)
	}
	return nil
}

// onlyFlags refuses arguments. Cobra's own check would call one an unknown command.
func onlyFlags(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, but got the argument %q: see %s --help", cmd.Name(), args[0], cmd.CommandPath())
	}
	return nil
}

// connectKubeIfAny returns no client, and no error, when there is no kubeconfig and none is required.
func (a *app) connectKubeIfAny(required bool) (*kube.Client, error) {
	client, err := kube.Connect(a.kubeconfig, a.kubeContext)
	if err == nil || errors.Is(err, kube.ErrNoCluster) && !required {
		return client, nil
	}
	return nil, usageError{err}
}

// newSource returns a source of facts. The client may be nil.
func newSource(reader cluster.Read[*cloud.Reader], client *kube.Client, namespace string) *cluster.Source {
	kubernetes := cluster.Read[*kube.Client]{Value: client}
	if client == nil {
		kubernetes.Err = kube.ErrNoCluster
	}
	return cluster.NewSource(reader, kubernetes, namespace)
}

// newDaemon returns a daemon that reloads the config. Accept, if given, may refuse a new one.
func (a *app) newDaemon(accept func(*config.Config) error) (*daemon.Daemon, *config.Live) {
	d, live := daemon.New(a.log), config.NewLive(a.configPath, a.config)
	d.Keep(func(ctx context.Context) { live.Watch(ctx, a.log, d.Metrics, accept) })
	return d, live
}

// runLoop runs the daemon with a loop. If the lease has a namespace, the loop runs only while this process holds it.
func (a *app) runLoop(
	ctx context.Context, d *daemon.Daemon, client kubernetes.Interface, lease kube.Lease, loop func(context.Context),
) error {
	if lease.Namespace == "" {
		d.Keep(loop)
	} else {
		d.Go(func(ctx context.Context) error { return lease.Lead(ctx, client, d.Metrics, loop) })
	}
	return d.Run(ctx, a.metricsListen)
}
