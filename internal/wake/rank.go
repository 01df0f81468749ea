package wake

import (
	"cmp"
	"slices"
)

// rank is a group's place in the order of the pod's pool. Groups outside the pool come last.
func (p *pod) rank(g *group) int {
	if p.config == nil {
		return 0
	}
	order := p.config.Preferences()
	if len(p.config.NodeSelector) > 0 && !slices.Contains(g.Pools, p.config) {
		return len(order) + 1
	}
	return g.Rank(order)
}

// rankGroups sets the pod's targets and its trouble.
func (p *pod) rankGroups() {
	healthy := p.healthyAmong(p.askable)
	// A failure is forgotten after some minutes. With many dry groups, the pod would come back to the first before it had tried the last.
	if untried := slices.DeleteFunc(slices.Clone(healthy), p.hasFailed); len(untried) > 0 {
		healthy = untried
	}
	var best int
	for _, g := range healthy {
		switch rank := p.rank(g); {
		case len(p.targets) == 0 || rank < best:
			p.targets, best = []*group{g}, rank
		case rank == best:
			p.targets = append(p.targets, g)
		}
	}
	for _, g := range p.groups {
		problem := g.problemFor(p.needs)
		if problem == nil || autoscalerKnows(problem) && g.request != requestFailed || len(p.targets) > 0 && p.rank(g) > best {
			continue
		}
		if p.trouble == nil || problem.Time.After(p.trouble.Time) {
			p.trouble = new(*problem)
			p.trouble.SeenOn = cmp.Or(problem.SeenOn, g.Name)
		}
	}
}

func (p *pod) healthyAmong(groups []*group) []*group {
	return slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return g.problemFor(p.needs) != nil })
}

// hasFailed reports whether a launch of the group has failed since the pod was created.
func (p *pod) hasFailed(g *group) bool {
	return g.Health.LastFailure != nil && g.Health.LastFailure.Time.After(p.Object.CreationTimestamp.Time)
}
