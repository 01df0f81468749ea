package webhook

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nodewake/nodewake/internal/routing"
)

// Outcomes of a review besides routing's own.
const (
	// outcomeError is a pod admitted unchanged because of a fault.
	outcomeError = "error"
	// outcomeRefused is a request that got an HTTP error.
	outcomeRefused = "refused"
)

type metrics struct {
	reviews  *prometheus.CounterVec
	withheld *prometheus.CounterVec
	duration prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	m := &metrics{
		reviews: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodewake_reviews_total", Help: "Admission reviews, by the pod's pool and what became of the pod.",
		}, []string{"pool", "outcome"}),
		withheld: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodewake_selectors_withheld_total", Help: "Pods that got a preference because a pin could have stranded them.",
		}, []string{"pool", "cause"}),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "nodewake_review_duration_seconds", Help: "Time from a review's headers to its answer.",
			Buckets: prometheus.ExponentialBuckets(25e-6, 4, 9),
		}),
	}
	// An alert on an increase misses the first fault unless the series starts at zero.
	m.reviews.WithLabelValues("", outcomeError)
	m.reviews.WithLabelValues("", outcomeRefused)
	return m
}

func (m *metrics) count(d *routing.Decision) {
	pool := ""
	if d.Pool != nil {
		pool = d.Pool.Name
	}
	m.reviews.WithLabelValues(pool, string(d.Outcome)).Inc()
	if d.Outcome == routing.NotPinned {
		m.withheld.WithLabelValues(pool, string(d.Hazard)).Inc()
	}
}
