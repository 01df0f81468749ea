package provision

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/daemon"
)

// hurriedInterval is the time between passes while a new group waits for its first tags.
const hurriedInterval = 10 * time.Second

// Loop makes passes on an interval, and logs and counts what they do.
type Loop struct {
	provisioner *Provisioner
	interval    time.Duration
	// timesSeen counts the passes in a row that have made each finding.
	timesSeen map[Note]int

	passes   *daemon.Passes
	actions  *prometheus.CounterVec
	problems prometheus.Gauge
}

// NewLoop registers the loop's metrics.
func NewLoop(provisioner *Provisioner, interval time.Duration, registry prometheus.Registerer) *Loop {
	with := promauto.With(registry)
	return &Loop{
		provisioner: provisioner, interval: interval, passes: daemon.NewPasses("provision", registry),
		actions: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodewake_provision_actions_total", Help: "Changes made to node groups.",
		}, []string{"pool", "action"}),
		problems: with.NewGauge(prometheus.GaugeOpts{
			Name: "nodewake_provision_problems", Help: "Refused pools, and groups that failed or are held back, in the last pass.",
		}),
	}
}

// Run makes passes until ctx ends. It may be called again after that.
func (l *Loop) Run(ctx context.Context) {
	// Whoever leads next reports the problems.
	defer l.problems.Set(0)
	l.passes.Run(ctx, l.pass, func() time.Duration {
		if l.provisioner.creating {
			return min(l.interval, hurriedInterval)
		}
		return l.interval
	})
}

func (l *Loop) pass(ctx context.Context) (succeeded bool) {
	plan, err := l.provisioner.Pass(ctx)
	if ctx.Err() != nil {
		return false
	}
	if plan != nil {
		l.record(ctx, plan)
	}
	if err != nil {
		l.provisioner.Log.Error("pass failed", "error", err)
	}
	return err == nil && plan.Problems() == 0
}

// record reports each finding once: of a problem at once, and of the rest if they last, since many pass by themselves.
func (l *Loop) record(ctx context.Context, plan *Plan) {
	l.problems.Set(float64(plan.Problems()))
	for _, a := range plan.Actions {
		if a.Done {
			l.actions.WithLabelValues(a.Pool, string(a.Verb)).Inc()
		}
	}
	timesSeen := map[Note]int{}
	for _, note := range findings(plan) {
		key := note
		if note.volatile {
			key.Message = ""
		}
		timesSeen[key] = l.timesSeen[key] + 1
		log := l.provisioner.Log.With("pool", note.Pool, "subject", note.Subject, "finding", note.Message)
		eventType, reason := corev1.EventTypeNormal, "Noted"
		switch seen := timesSeen[key]; {
		case note.Problem && seen == 1:
			eventType, reason = corev1.EventTypeWarning, "Blocked"
			log.Error("found a problem")
		case !note.Problem && seen == 2:
			log.Info("noted")
		default:
			continue
		}
		if plan.Applied {
			l.provisioner.record(ctx, eventType, reason, fmt.Sprintf("pool %s: %s: %s", note.Pool, note.Subject, note.Message))
		}
	}
	l.timesSeen = timesSeen
}

// findings lists all that a plan says besides its calls, which are reported as they are made.
func findings(plan *Plan) []Note {
	var notes []Note
	for _, pool := range plan.Pools {
		if pool.Error != "" {
			notes = append(notes, Note{Pool: pool.Name, Subject: "provision", Message: pool.Error, Problem: true})
		}
	}
	for _, a := range plan.Actions {
		switch {
		case a.backedOff && a.target != nil && a.target.failed():
			notes = append(notes, Note{Pool: a.Pool, Subject: a.Group, Message: a.Reason, Problem: true})
		case a.backedOff:
		case a.Held != "":
			notes = append(notes, Note{Pool: a.Pool, Subject: a.Group, Message: fmt.Sprintf("cannot %s it: %s", a.Verb, a.Held), Problem: true})
		case !plan.Applied:
			notes = append(notes, Note{Pool: a.Pool, Subject: a.Group, Message: fmt.Sprintf("would %s it: %s", a.Verb, a.Reason)})
		}
	}
	return append(notes, plan.Notes...)
}
