package daemon

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"
)

// jitter spreads the passes of clusters that share an account's rate limits.
const jitter = 0.1

// Passes repeats a job, and counts its successes and failures.
type Passes struct {
	results     *prometheus.CounterVec
	lastSuccess prometheus.Gauge
	early       Trigger
}

// NewPasses registers the metrics of a job such as sync.
func NewPasses(job string, registry prometheus.Registerer) *Passes {
	factory := promauto.With(registry)
	p := &Passes{
		early: NewTrigger(),
		results: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "nodewake_" + job + "_passes_total", Help: "Passes, by result.",
		}, []string{"result"}),
		lastSuccess: factory.NewGauge(prometheus.GaugeOpts{
			Name: "nodewake_" + job + "_last_success_timestamp_seconds", Help: "When a pass last succeeded.",
		}),
	}
	p.results.WithLabelValues("success")
	p.results.WithLabelValues("failure")
	return p
}

// Run repeats pass until ctx ends. It calls interval after each pass. A pass that ctx interrupts is not counted.
func (p *Passes) Run(ctx context.Context, pass func(context.Context) (succeeded bool), interval func() time.Duration) {
	p.early.Run(ctx, func(ctx context.Context) time.Duration {
		switch succeeded := pass(ctx); {
		case ctx.Err() != nil:
		case succeeded:
			p.results.WithLabelValues("success").Inc()
			p.lastSuccess.SetToCurrentTime()
		default:
			p.results.WithLabelValues("failure").Inc()
		}
		return wait.Jitter(interval(), jitter)
	})
}

// RunSoon starts the next pass without waiting for the interval.
func (p *Passes) RunSoon() { p.early.Fire() }
