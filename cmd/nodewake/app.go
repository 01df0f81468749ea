package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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
	flags.StringVar(&a.configPath, "config", "", "config file (default: a GPU and a system pool that pin nothing)")
	flags.Var(a.logFormat, "log-format", "format of the log on stderr")
	flags.TextVar(&a.logLevel, "log-level", slog.LevelInfo, "least `level` to log: debug, info, warn or error")
}

func (a *app) addKubeFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the pod's account)")
	flags.StringVar(&a.kubeContext, "context", "", "kubeconfig context")
}

func (a *app) addDaemonFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.metricsListen, "metrics-listen", ":8080", "address of /healthz, /readyz and /metrics")
}

// start runs once the call has been parsed.
func (a *app) start(cmd *cobra.Command) error {
	if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
		return err
	}
	options := &slog.HandlerOptions{Level: a.logLevel}
	a.log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
	if a.logFormat.value == "json" {
		a.log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	klog.SetSlogLogger(a.log)

	var err error
	a.config, err = config.Load(a.configPath)
	a.started = err == nil
	return err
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
func (a *app) runLoop(ctx context.Context, d *daemon.Daemon, client kubernetes.Interface, lease kube.Lease, loop func(context.Context)) error {
	if lease.Namespace == "" {
		d.Keep(loop)
	} else {
		d.Go(func(ctx context.Context) error { return lease.Lead(ctx, client, d.Metrics, loop) })
	}
	return d.Run(ctx, a.metricsListen)
}
