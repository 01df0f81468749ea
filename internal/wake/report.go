package wake

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodewake/nodewake/internal/health"
)

func (d *decision) report() {
	r := &d.plan.Report
	r.Held, r.HealthyGroups = map[string]int{}, map[string]int{}
	for _, pool := range d.Snapshot.Config.Pools {
		r.Held[pool.Name] = 0
	}
	for _, g := range d.groups {
		// A full group is as its owner meant.
		healthy := 1
		if slices.ContainsFunc(g.Health.Problems, func(p health.Problem) bool { return p.Reason != health.AtMaximum }) {
			healthy = 0
		}
		for _, pool := range g.Pools {
			r.HealthyGroups[pool.Name] += healthy
		}
	}
	for _, p := range d.pods {
		changed := p.step != p.previous.step || !slices.Equal(p.stepGroups, p.previous.stepGroups)
		if p.step != p.previous.step {
			p.stepSince = d.now
		}
		if p.config == nil {
			continue
		}
		if p.hold.Active(d.now) && p.action != release {
			r.Held[p.pool]++
		}
		if p.step == AwaitingNode && !p.launched {
			p.launched = true
			r.Launches = append(r.Launches, Wait{Pool: p.pool, Time: p.age(d.now)})
		}
		if changed && p.step != "" && p.step != Deciding && len(r.Changes) < MaxPods {
			r.Changes = append(r.Changes, Change{
				Pod: p.Name(), Pool: p.pool, Step: p.step, Groups: p.stepGroups,
				Fallback:  len(p.standInGroups) > 0 && p.step == Asking && p.trouble != nil,
				Abandoned: p.step.givesUp() && p.hold.Active(d.now) && p.previous.step != Deciding && p.previous.step != "",
			})
		}
	}
	d.reportPlacements()
}

// reportPlacements finds the pods of pools that were unschedulable at the last decision, and now have a node.
func (d *decision) reportPlacements() {
	gone := map[types.UID]string{}
	for uid, before := range d.before.pods {
		if before.pool != "" && !before.firstSeen.IsZero() {
			gone[uid] = before.pool
		}
	}
	for _, p := range d.pods {
		delete(gone, p.Object.UID)
	}
	if len(gone) == 0 {
		return
	}
	for _, pod := range d.Snapshot.Pods.Value {
		if pool, waited := gone[pod.UID]; waited && pod.Spec.NodeName != "" {
			d.plan.Report.Placements = append(d.plan.Report.Placements, Wait{Pool: pool, Time: d.now.Sub(pod.CreationTimestamp.Time)})
		}
	}
}
