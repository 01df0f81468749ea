package wake

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var waitBuckets = []float64{5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1800}

type metrics struct {
	// steering has no labels. It is a vector so that a replica without the lease has no series.
	steering, held, healthyGroups  *prometheus.GaugeVec
	standIns                       prometheus.Gauge
	toLaunch, toNode               *prometheus.HistogramVec
	failures, fallbacks, abandoned *prometheus.CounterVec

	last Report
}

func newMetrics(registry prometheus.Registerer) *metrics {
	const prefix = "nodewake_wake_"
	with := promauto.With(registry)
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	histogram := func(name, help string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: waitBuckets}, []string{"pool"})
	}
	return &metrics{
		steering:      gauge("steering", "Whether this syncer steers the autoscaler."),
		held:          gauge("held_pods", "Waiting pods that nodewake holds.", "pool"),
		healthyGroups: gauge("pool_healthy_groups", "Groups of the pool that have no problem, other than being full.", "pool"),
		standIns:      gauge("stand_ins", "Stand-ins that exist.").WithLabelValues(),
		toLaunch:      histogram("launch_seconds", "Time from a waiting pod's creation until an instance was launched for it."),
		toNode:        histogram("node_seconds", "Time from a waiting pod's creation until it had a node."),
		failures:      counter("failed_launches_total", "Launches that AWS failed.", "nodegroup", "reason"),
		fallbacks:     counter("fallbacks_total", "Times that a pod was sent on from an unhealthy group to others.", "pool"),
		abandoned:     counter("abandoned_total", "Times that a held pod was left to the autoscaler before it had a node.", "reason"),
	}
}

func (m *metrics) setSteering(steers bool) {
	value := 0.0
	if steers {
		value = 1
	}
	m.steering.WithLabelValues().Set(value)
}

func (m *metrics) record(r Report) {
	setByPool(m.held, r.Held, m.last.Held)
	setByPool(m.healthyGroups, r.HealthyGroups, m.last.HealthyGroups)
	m.standIns.Set(float64(r.StandIns))
	m.last = r
	for pool := range r.Held {
		m.fallbacks.WithLabelValues(pool) // A counter must be seen at 0 for its first rise to show.
	}
	for _, wait := range r.Launches {
		m.toLaunch.WithLabelValues(wait.Pool).Observe(wait.Time.Seconds())
	}
	for _, wait := range r.Placements {
		m.toNode.WithLabelValues(wait.Pool).Observe(wait.Time.Seconds())
	}
	for _, failure := range r.Failures {
		m.failures.WithLabelValues(failure.Group, string(failure.Reason)).Inc()
	}
	for _, change := range r.Changes {
		if change.Fallback {
			m.fallbacks.WithLabelValues(change.Pool).Inc()
		}
		if change.Abandoned {
			m.abandoned.WithLabelValues(string(change.Step)).Inc()
		}
	}
}

func setByPool(gauge *prometheus.GaugeVec, values, previous map[string]int) {
	for pool := range previous {
		if _, stays := values[pool]; !stays {
			gauge.DeleteLabelValues(pool)
		}
	}
	for pool, value := range values {
		gauge.WithLabelValues(pool).Set(float64(value))
	}
}
