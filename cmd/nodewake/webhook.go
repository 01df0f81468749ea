package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodewake/nodewake/certs"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/webhook"
)

type webhookCommand struct {
	*app

	certDir       string
	listen        string
	namespace     string
	shutdownDelay time.Duration
}

func newWebhookCommand(app *app) *cobra.Command {
	c := &webhookCommand{app: app}
	cmd := &cobra.Command{
		Use:     "webhook",
		Short:   "Serve the admission webhook that routes pods to their pools",
		Example: "  nodewake webhook --config nodewake.yaml --cert-dir /etc/nodewake/tls",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&c.certDir, "cert-dir", "", "directory of tls.crt and tls.key, which are reloaded when they change")
	flags.StringVar(&c.listen, "listen", ":9443", "address of "+webhook.Path)
	flags.StringVarP(&c.namespace, "namespace", "n", "", "nodewake's namespace; pins are then verified against the inventory there")
	flags.DurationVar(&c.shutdownDelay, "shutdown-delay", 0, "how long to go on serving after SIGTERM, before draining")
	app.addKubeFlags(flags)
	app.addDaemonFlags(flags)
	return cmd
}

func (c *webhookCommand) run(ctx context.Context) error {
	if c.certDir == "" {
		return usagef("give --cert-dir")
	}
	client, err := c.connectKube()
	if err != nil && (c.namespace != "" || !errors.Is(err, kube.ErrNoCluster)) {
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
	} else if cluster, err = webhook.WatchCluster(d, client, c.namespace, live.Current); err != nil {
		return err
	}

	source, err := certs.FromDir(c.certDir, c.log)
	if err != nil {
		return usageError{err}
	}
	d.Go(source.Run)

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	server := &webhook.Server{
		Handler:        webhook.NewHandler(live.Current, cluster, c.log, d.Metrics),
		GetCertificate: source.GetCertificate,
		ShutdownDelay:  c.shutdownDelay,
		Log:            c.log,
	}
	d.Go(func(ctx context.Context) error { return server.Serve(ctx, listener) })
	return d.Run(ctx, c.metricsListen)
}
