package tagsync

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/daemon"
	"github.com/nodewake/nodewake/internal/tagplan"
)

// Loop makes passes on an interval, and logs and counts what they do.
type Loop struct {
	// AfterPass, if set, gets the snapshot of each pass that could read the groups. The loop does not change it afterwards.
	AfterPass func(*cluster.Snapshot)

	syncer   *Syncer
	interval time.Duration
	// last holds the plans of the previous pass by group.
	last map[string]*tagplan.Plan

	passes           *daemon.Passes
	duration         prometheus.Histogram
	drifted, skipped *prometheus.GaugeVec
	reverted         *prometheus.CounterVec
}

// NewLoop registers the loop's metrics.
func NewLoop(syncer *Syncer, interval time.Duration, registry prometheus.Registerer) *Loop {
	with, byGroup := promauto.With(registry), []string{"nodegroup"}
	return &Loop{
		syncer: syncer, interval: interval, passes: daemon.NewPasses("sync", registry),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "nodewake_sync_pass_duration_seconds", Help: "Time that a pass takes.", Buckets: prometheus.ExponentialBuckets(0.25, 2, 10),
		}),
		drifted: with.NewGaugeVec(
			prometheus.GaugeOpts{Name: "nodewake_sync_drifted_tags", Help: "Tags that the last pass found wrong."}, byGroup),
		skipped: with.NewGaugeVec(
			prometheus.GaugeOpts{Name: "nodewake_sync_skipped_tags", Help: "Tags that do not fit or cannot be spelt."}, byGroup),
		reverted: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodewake_sync_reverted_tags_total", Help: "Tags that were right after one pass, and that someone had undone by the next.",
		}, byGroup),
	}
}

// Run makes passes until ctx ends. It may be called again after that.
func (l *Loop) Run(ctx context.Context) {
	l.passes.Run(ctx, l.pass, func() time.Duration { return l.interval })
	// The next leader reports on the groups.
	l.retire(nil)
}

// RunSoon starts the next pass without waiting for the interval.
func (l *Loop) RunSoon() { l.passes.RunSoon() }

func (l *Loop) pass(ctx context.Context) (succeeded bool) {
	start := time.Now()
	result, err := l.syncer.Pass(ctx)
	if ctx.Err() != nil {
		return false
	}
	l.duration.Observe(time.Since(start).Seconds())
	if err == nil {
		l.record(result)
		if l.AfterPass != nil {
			l.AfterPass(result.Snapshot)
		}
		err = result.Err()
	}
	if err != nil {
		l.syncer.Log.Error("pass failed", "error", err)
	}
	return err == nil
}

func (l *Loop) record(result *Result) {
	plans := map[string]*tagplan.Plan{}
	for _, g := range result.Groups {
		name, plan := g.Name, g.Plan
		plans[name] = plan
		last := l.last[name]
		if last == nil || last.Group.ASGName() != plan.Group.ASGName() {
			last = &tagplan.Plan{}
		}
		l.drifted.WithLabelValues(name).Set(float64(plan.Changes()))
		l.skipped.WithLabelValues(name).Set(float64(len(plan.Skipped)))
		reverted := undoneSince(plan, last)
		l.reverted.WithLabelValues(name).Add(float64(len(reverted)))

		log := l.syncer.Log.With("nodegroup", name, "asg", plan.Group.ASGName())
		if len(reverted) > 0 {
			log.Warn("something else reverts these tags; have it ignore them", "keys", reverted)
		}
		if !slices.Equal(plan.Skipped, last.Skipped) && len(plan.Skipped) > 0 {
			log.Warn("skipped tags", "skipped", plan.Skipped)
		}
		switch {
		case plan.Changes() == 0:
		case plan.Applied:
			log.Info("changed tags", "set", plan.Set, "remove", plan.Remove)
		case !result.Applied && (!maps.Equal(plan.Set, last.Set) || !slices.Equal(plan.Remove, last.Remove)):
			log.Info("would change tags", "set", plan.Set, "remove", plan.Remove)
		}
	}
	l.retire(plans)
}

// retire remembers this pass's plans, and drops the metrics of groups that no longer exist.
func (l *Loop) retire(plans map[string]*tagplan.Plan) {
	for name := range l.last {
		if plans[name] == nil {
			l.drifted.DeleteLabelValues(name)
			l.skipped.DeleteLabelValues(name)
			l.reverted.DeleteLabelValues(name)
		}
	}
	l.last = plans
}

// undoneSince lists the tags that something else has changed since the last pass wrote them.
func undoneSince(p, last *tagplan.Plan) []string {
	if !last.Applied || len(p.Set) == 0 {
		return nil
	}
	var keys []string
	left := last.After()
	for key, value := range p.Set {
		if was, ok := left[key]; ok && was == value && p.Group.Tags[key] != value {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
