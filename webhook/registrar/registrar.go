// Package registrar tells the API server which pods to send to the webhook, and keeps
// that in step with the config and the certificate.
package registrar

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/daemon"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/registration"
)

// recheckInterval is for what sends no event: a new certificate, the end of a wait, and a
// retry. It can be short because a pass with nothing to do only reads memory.
const recheckInterval = time.Second

// Options says what to register, and where.
type Options struct {
	Client kubernetes.Interface
	// Name is that of the MutatingWebhookConfiguration, which must exist.
	Name string
	// Namespace is nodewake's own, if it has one. The dry-run pod goes there.
	Namespace string
	Endpoint  Endpoint
	// Config returns the current config, and the same pointer until that changes.
	Config func() *config.Config
	// Bundle is certs.Source.Bundle.
	Bundle  func(live []byte) []byte
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Registrar keeps the entries of one MutatingWebhookConfiguration.
type Registrar struct {
	options Options
	cache   *kube.Cache[admissionv1.MutatingWebhookConfiguration]
	inStep  prometheus.Gauge
	tried   atomic.Bool
	changed daemon.Trigger

	// The limits matter when something else keeps undoing our writes, or the webhook stays unreachable.
	writes, probes     *rate.Limiter
	failures, unproved rate.Sometimes

	planner  planner
	config   *config.Config
	intent   intent // of config
	replaced string // the resourceVersion last written over, which the cache may still hold
	settled  settled
}

// settled is the input of the last pass that found everything in step.
type settled struct {
	live   *admissionv1.MutatingWebhookConfiguration
	config *config.Config
	bundle []byte
}

// New returns a Registrar that does nothing until Run.
func New(options Options) *Registrar {
	options.Log = options.Log.With("configuration", options.Name)
	return &Registrar{
		cache:    kube.WebhookConfigurations.Named(options.Name).Cache(options.Client),
		options:  options,
		changed:  daemon.NewTrigger(),
		writes:   rate.NewLimiter(rate.Every(2*time.Second), 10),
		probes:   rate.NewLimiter(rate.Every(5*time.Second), 5),
		failures: rate.Sometimes{Interval: time.Minute},
		unproved: rate.Sometimes{Interval: time.Minute},
		inStep: promauto.With(options.Metrics).NewGauge(prometheus.GaugeOpts{
			Name: "nodewake_registration_in_step",
			Help: "Whether the webhook configuration holds all that this replica's config and certificate ask for.",
		}),
	}
}

// Run keeps the entries until ctx ends, and leaves them for the other replicas. Call it
// once the process can answer reviews.
func (r *Registrar) Run(ctx context.Context) error {
	r.OnChange(r.changed.Fire)
	go r.cache.RunWithContext(ctx)
	if !cache.WaitFor(ctx, "", r.cache.HasSyncedChecker()) {
		return nil
	}
	r.changed.Run(ctx, func(ctx context.Context) time.Duration {
		call, cancel := context.WithTimeout(ctx, kube.CallTimeout)
		defer cancel()
		// A conflict means that another replica came first, and its write will arrive.
		if err := r.pass(call); err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			r.failures.Do(func() { r.options.Log.Error("cannot register the webhook", "error", err) })
		}
		return recheckInterval
	})
	return nil
}

// ConfigChanged brings the entries up to date with Options.Config.
func (r *Registrar) ConfigChanged() { r.changed.Fire() }

// OnChange has notify called when the configuration is created, changed or deleted.
func (r *Registrar) OnChange(notify func()) {
	_, _ = r.cache.AddEventHandler(daemon.OnEvent(notify)) // It fails only once the cache has stopped.
}

// Ready returns nil once this replica has tried to register its CA. Reviews
// that reach it earlier may fail.
func (r *Registrar) Ready() error {
	if !r.tried.Load() {
		return errors.New("the webhook is not registered yet")
	}
	return nil
}

// Installed returns when the configuration was created, and false while there is none.
func (r *Registrar) Installed() (time.Time, bool) {
	if live := r.live(); live != nil {
		return live.CreationTimestamp.Time, true
	}
	return time.Time{}, false
}

func (r *Registrar) live() *admissionv1.MutatingWebhookConfiguration {
	return r.cache.Find("", r.options.Name)
}

func (r *Registrar) pass(ctx context.Context) error {
	live, cfg := r.live(), r.options.Config()
	if live == nil {
		r.inStep.Set(0)
		r.tried.Store(true)
		return errors.New("the MutatingWebhookConfiguration does not exist: install the chart, which ships it empty")
	}
	if live.ResourceVersion == r.replaced {
		return nil
	}
	bundle := r.options.Bundle(liveBundle(live))
	if bundle == nil || live == r.settled.live && cfg == r.settled.config && bytes.Equal(bundle, r.settled.bundle) {
		return nil
	}
	defer r.tried.Store(true)
	if cfg != r.config {
		r.config, r.intent = cfg, newIntent(cfg, &r.options)
	}

	seen := observe(live)
	next := r.planner.next(r.intent, seen, time.Now(), func() bool { return r.reachable(ctx) })
	current := seen.author != "" && seen.stamp == next.stamp && !slices.ContainsFunc(live.Webhooks,
		func(entry admissionv1.MutatingWebhook) bool { return !bytes.Equal(entry.ClientConfig.CABundle, bundle) })
	if current && next.complete {
		r.inStep.Set(1)
		r.settled = settled{live, cfg, bundle}
		return nil
	}
	r.inStep.Set(0)
	r.settled = settled{}
	if current || !r.writes.Allow() {
		return nil
	}
	return r.write(ctx, live, next, bundle)
}

func (r *Registrar) write(ctx context.Context, live *admissionv1.MutatingWebhookConfiguration, next plan, bundle []byte) error {
	update := live.DeepCopy()
	update.Webhooks = next.entries.withBundle(bundle)
	metav1.SetMetaDataAnnotation(&update.ObjectMeta, stampAnnotation, next.stamp)
	written, err := r.options.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().
		Update(ctx, update, metav1.UpdateOptions{FieldManager: "nodewake"})
	if err != nil {
		return fmt.Errorf("update the MutatingWebhookConfiguration: %w", err)
	}
	r.planner.saw(r.intent, observe(written))
	if written.ResourceVersion != live.ResourceVersion {
		r.replaced = live.ResourceVersion
	}
	r.options.Log.Info("registered the webhook", "entries", len(next.entries))
	return nil
}

func (r *Registrar) reachable(ctx context.Context) bool {
	if !r.probes.Allow() {
		return false
	}
	err := registration.Probe(ctx, r.options.Client, cmp.Or(r.options.Namespace, metav1.NamespaceDefault))
	if err != nil {
		r.unproved.Do(func() { r.options.Log.Warn("failurePolicy Fail waits for a dry-run pod to get through", "error", err) })
	}
	return err == nil
}
