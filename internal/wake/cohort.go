package wake

import (
	"slices"
)

// cohort is a set of pods that compete for the same nodes, directly or through each other. It is oldest first.
//
// The autoscaler puts held pods on coming nodes too, in no fixed order. If only some pods of a cohort were held, it could
// count a node for the wrong pod, and then start one node too many or too few. So a cohort is steered whole, or not at all.
type cohort []*pod

// formCohorts returns the cohorts that have a pod of a pool, as far as they fit under the cap.
func (d *decision) formCohorts() []cohort {
	// Groups that one pod can use are joined, by union-find.
	parent := map[*group]*group{}
	var root func(*group) *group
	root = func(g *group) *group {
		if parent[g] == nil {
			return g
		}
		parent[g] = root(parent[g])
		return parent[g]
	}
	firstUsable := map[*shape]*group{}
	for _, s := range d.shapes {
		for _, g := range s.groups {
			if !g.growing && g.problemFor(s.needs) != nil {
				continue
			}
			if firstUsable[s] == nil {
				firstUsable[s] = g
			} else if a, b := root(firstUsable[s]), root(g); a != b {
				parent[b] = a
			}
		}
	}

	var joined, alone []cohort
	indexOf := map[*group]int{}
	for _, p := range d.pods {
		switch {
		case p.shape == nil || p.step != "":
		case firstUsable[p.shape] == nil:
			alone = append(alone, cohort{p})
		default:
			g := root(firstUsable[p.shape])
			if _, found := indexOf[g]; !found {
				indexOf[g], joined = len(joined), append(joined, nil)
			}
			joined[indexOf[g]] = append(joined[indexOf[g]], p)
		}
	}
	// Pods that no group can serve now come last, the newest first: only for new ones is there anything to do.
	slices.Reverse(alone)
	return underCap(slices.Concat(joined, alone))
}

func underCap(cohorts []cohort) []cohort {
	var taken []cohort
	left := MaxPods
	for _, c := range cohorts {
		switch {
		case !slices.ContainsFunc(c, func(p *pod) bool { return p.config != nil }):
		case len(c) <= left:
			taken, left = append(taken, c), left-len(c)
		default:
			for _, p := range c {
				p.step = TooMany
			}
		}
	}
	return taken
}

// find returns the oldest pod that passes the test, or nil.
func (c cohort) find(test func(*pod) bool) *pod {
	if at := slices.IndexFunc(c, test); at >= 0 {
		return c[at]
	}
	return nil
}

func (c cohort) has(step Step) bool {
	return c.find(func(p *pod) bool { return p.step == step }) != nil
}
