// Package daemon runs the parts of a long-running command beside its health and metrics endpoints.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Daemon is a set of tasks that start and stop together. Add all of them before Run.
type Daemon struct {
	Log     *slog.Logger
	Metrics *prometheus.Registry

	tasks  []func(context.Context) error
	checks []func() error
}

// New returns a daemon with no tasks.
func New(log *slog.Logger) *Daemon {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return &Daemon{Log: log, Metrics: metrics}
}

// Go adds a task. An error from it stops the daemon.
func (d *Daemon) Go(task func(context.Context) error) { d.tasks = append(d.tasks, task) }

// Keep adds a task that cannot fail.
func (d *Daemon) Keep(task func(context.Context)) {
	d.Go(func(ctx context.Context) error {
		task(ctx)
		return nil
	})
}

// ReadyWhen makes /readyz wait until check returns nil.
func (d *Daemon) ReadyWhen(check func() error) { d.checks = append(d.checks, check) }

// Ready returns what /readyz is still waiting for.
func (d *Daemon) Ready() error { return pending(d.checks) }

// GoOnceReady adds a task that starts when the checks added so far pass.
func (d *Daemon) GoOnceReady(task func(context.Context) error) {
	checks := d.checks
	d.Go(func(ctx context.Context) error {
		passed := func(context.Context) (bool, error) { return pending(checks) == nil, nil }
		if wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, passed) != nil {
			return nil
		}
		return task(ctx)
	})
}

func pending(checks []func() error) error {
	var waiting error
	for _, check := range checks {
		waiting = errors.Join(waiting, check())
	}
	return waiting
}

// Run starts the tasks, serves /healthz, /readyz and /metrics at address, and returns when all tasks have.
func (d *Daemon) Run(ctx context.Context, address string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	tasks, ctx := errgroup.WithContext(ctx)
	d.ReadyWhen(ctx.Err)

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(d.Metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", probe(func() error { return nil }))
	mux.HandleFunc("GET /readyz", probe(d.Ready))
	server := &http.Server{Handler: mux, ReadTimeout: 5 * time.Second, WriteTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()

	for _, task := range d.tasks {
		tasks.Go(func() error { return task(ctx) })
	}
	return tasks.Wait()
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
