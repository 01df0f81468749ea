package wake

import (
	"slices"
	"time"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/health"
)

// How often a group is read from AWS.
const (
	// pollFast is for a group that may be asked for a node, or get AWS's answer, at any moment.
	pollFast = time.Second
	// pollSlow is for the other groups that waiting pods fit.
	pollSlow = 10 * time.Second
	// pollRare is for a launch that no pod of a pool waits for, and for a group's earlier activities.
	pollRare = time.Minute
)

// How long until the next decision, if no event comes first.
const (
	againSoon  = 200 * time.Millisecond
	againBusy  = time.Second
	againQuiet = 5 * time.Second
)

// planPolls says which groups to read, and when to decide again. With no waiting pod and no launch, nothing is read.
func (d *decision) planPolls() {
	d.plan.Again = againQuiet
	shapes := map[*shape]time.Duration{}
	for _, p := range d.pods {
		switch {
		case p.step == Deciding:
			d.plan.Again = againSoon
		case p.hold.Active(d.now) || p.action == hold || p.step == AwaitingOwnDelay:
			d.plan.Again = min(d.plan.Again, againBusy)
		}
		if p.shape != nil && (p.config != nil || p.action == hold) && shapes[p.shape] != pollFast {
			shapes[p.shape] = d.pollInterval(p)
		}
	}
	every := map[*group]time.Duration{}
	for s, interval := range shapes {
		for _, g := range s.groups {
			if every[g] != pollFast {
				every[g] = interval
			}
		}
	}
	for _, g := range d.groups {
		interest := cluster.Interest{ASG: g.ASGName(), Every: every[g]}
		launchUnknown := slices.ContainsFunc(g.Health.Starting, func(i health.Instance) bool { return i.Launched.IsZero() })
		switch {
		case interest.Every == 0 && g.Health.Unlaunched > 0 && len(g.Pools) > 0:
			interest.Every, interest.ActivitiesEvery = pollRare, pollRare
		case interest.Every == 0:
			continue
		case g.request == requestOpen:
			interest.ActivitiesEvery = interest.Every
		case g.request != noRequest || launchUnknown:
			interest.ActivitiesEvery = pollSlow
		case interest.Every == pollFast:
			interest.ActivitiesEvery = pollRare
		}
		d.plan.Follow = append(d.plan.Follow, interest)
	}
}

func (d *decision) pollInterval(p *pod) time.Duration {
	steered := p.action == hold && (p.step == Asking || p.step == AwaitingLaunch) || len(p.standInGroups) > 0
	recent := p.step != p.previous.step || d.now.Sub(p.stepSince) < patience(d.Snapshot.Autoscaler.Flags)
	if steered || recent && p.step != AwaitingNode && p.step != TooMany {
		return pollFast
	}
	return pollSlow
}
