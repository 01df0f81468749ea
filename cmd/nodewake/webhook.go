package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/dynamic"

	"github.com/nodewake/nodewake/certs"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/webhook"
	"github.com/nodewake/nodewake/webhook/catchup"
	"github.com/nodewake/nodewake/webhook/registrar"
)

type webhookCommand struct {
	*app

	registrationFlags
	listen        string
	namespace     string
	shutdownDelay time.Duration
}

func newWebhookCommand(app *app) *cobra.Command {
	c := &webhookCommand{app: app}
	cmd := &cobra.Command{
		Use:   "webhook",
		Short: "Serve the admission webhook that routes pods to their pools",
		Long: `Serve the admission webhook that gives each new pod its pool's tolerations and
node selector. It needs a certificate: give either --cert-dir or --certs.`,
		Example: `  # Serve with your own certificate, and register the webhook yourself
  nodewake webhook --config nodewake.yaml --cert-dir /etc/nodewake/tls

  # Issue a certificate and register, as the chart does
  nodewake webhook --config nodewake.yaml -n nodewake --webhook-configuration nodewake --certs self-signed`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	c.addRegistrationFlags(flags)
	flags.StringVar(&c.listen, "listen", ":9443", "`address` on which to serve "+registration.Path)
	flags.StringVarP(&c.namespace, "namespace", "n", "", "nodewake's own namespace; pins are then checked against the inventory there")
	flags.DurationVar(&c.shutdownDelay, "shutdown-delay", 0, "how long to keep accepting requests after SIGTERM")
	app.addKubeFlags(flags)
	app.addDaemonFlags(flags)
	return cmd
}

// webhookGCPercent trades a few MiB for CPU. The webhook's heap is small, so at Go's default of 100 it would collect very often.
const webhookGCPercent = 175

func (c *webhookCommand) run(ctx context.Context) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(webhookGCPercent)
	}
	if err := c.checkRegistrationFlags(c.namespace); err != nil {
		return err
	}
	client, err := c.connectKubeIfAny(c.namespace != "" || c.configuration != "")
	if err != nil {
		return err
	}
	usable := func(cfg *config.Config) error {
		if client == nil && cfg.UsesNamespaceSelector() {
			return usagef("namespaceSelector needs cluster access, but %w", kube.ErrNoCluster)
		}
		return nil
	}
	if err := usable(c.config); err != nil {
		return err
	}
	d, live := c.newDaemon(usable)

	cluster := &routing.Cluster{}
	if client == nil {
		c.log.Warn("running without cluster access: namespace labels and DRA claims are not seen")
	} else if cluster, err = webhook.WatchCluster(d, client, c.namespace, live); err != nil {
		return err
	}

	source, err := c.certificates(client)
	if err != nil {
		return err
	}
	d.Go(source.Run)
	d.Metrics.MustRegister(certs.ExpiryMetric(source))
	d.ReadyWhen(func() error {
		_, err := source.GetCertificate(nil)
		return err
	})

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	handler := webhook.NewHandler(live.Current, cluster, c.log, d.Metrics)
	if c.namespace != "" {
		handler.Steers = webhook.WatchSteering(d, client, c.namespace)
	}
	server := &webhook.Server{
		Handler:        handler,
		GetCertificate: source.GetCertificate,
		ShutdownDelay:  c.shutdownDelay,
		Log:            c.log,
	}
	d.Go(func(ctx context.Context) error { return server.Serve(ctx, listener) })

	if c.configuration != "" {
		entries := registrar.New(registrar.Options{
			Client: client, Name: c.configuration, Namespace: c.namespace, Endpoint: c.endpoint,
			Config: live.Current, Bundle: source.Bundle, Metrics: d.Metrics, Log: c.log,
		})
		missed := catchup.New(catchup.Options{
			Client: client, Config: live.Current, Cluster: cluster, Installed: entries.Installed, Metrics: d.Metrics, Log: c.log,
		})
		live.OnReload(entries.ConfigChanged)
		live.OnReload(missed.Sweep)
		entries.OnChange(missed.Sweep)
		d.GoOnceReady(entries.Run)
		d.GoOnceReady(missed.Run)
		d.ReadyWhen(entries.Ready)
	}
	return d.Run(ctx, c.metricsListen)
}

func (c *webhookCommand) certificates(client *kube.Client) (certs.Source, error) {
	cluster := certs.Cluster{Client: client, Namespace: c.namespace, Configuration: c.configuration, Host: c.endpoint.Host}
	switch c.certMode {
	case selfSigned:
		return certs.SelfSigned(cluster, c.log), nil
	case certManager:
		custom, err := dynamic.NewForConfig(client.Config)
		return certs.CertManager(cluster, custom, c.issuer, c.log), err
	}
	source, err := certs.FromDir(c.certDir, c.log)
	if err != nil {
		return nil, usageError{err}
	}
	return source, nil
}
