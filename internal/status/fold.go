package status

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// The limits of the text, unless it is unfolded.
const (
	// A report of up to maxUnfolded groups has a row for each. A larger one has rows for the groups that matter most.
	maxUnfolded = 20
	// Each kind of group has rows of its own, so that an outage of many groups does not hide those that are awake.
	maxBusyRows, maxIdleRows, maxFaultRows = 6, 4, 4
	maxHistoryRows                         = 8
	maxPools                               = 6
	maxWaiting, maxUnread                  = 5, 5
	// maxNames is for any list within a sentence, and for a group's notes on idle nodes.
	maxNames = 3
)

func (r *Report) folded() bool { return !r.unfolded && len(r.Groups) > maxUnfolded }

// limit returns how many of so many items to show.
func (r *Report) limit(items, most int) int {
	if r.unfolded {
		return items
	}
	return min(items, most)
}

// groupsToShow picks the largest groups that are awake, those with the most idle nodes, and the unhealthy ones that most pods wait for.
func (r *Report) groupsToShow() sets.Set[*Group] {
	if !r.folded() {
		return sets.New(r.Groups...)
	}
	bySize := slices.SortedStableFunc(slices.Values(r.Groups), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(sum(b.Devices).Total, sum(a.Devices).Total), cmp.Compare(b.nodes(), a.nodes()))
	})
	awake := filter(bySize, (*Group).awake)
	shown := sets.New(top(bySize, maxIdleRows, func(g *Group) float64 { return float64(len(g.Idle)) * float64(1+sum(g.Devices).Total) })...)
	shown.Insert(top(bySize, maxFaultRows, func(g *Group) float64 {
		if g.Health.State != Unhealthy {
			return 0
		}
		return float64(1 + g.Unlaunched + g.WaitingPods)
	})...)
	shown.Insert(awake[:min(len(awake), maxBusyRows)]...)
	// Rows that the other kinds do not need go to more groups that are awake.
	for _, g := range awake {
		if len(shown) < maxBusyRows+maxIdleRows {
			shown.Insert(g)
		}
	}
	return shown
}

// historiesToShow picks the groups with the most node-hours, and those with the most failed launches.
func (r *Report) historiesToShow() sets.Set[*Group] {
	if !r.folded() {
		return sets.New(r.Groups...)
	}
	known := filter(r.Groups, (*Group).hasHistory)
	return sets.New(slices.Concat(
		top(known, maxHistoryRows, func(g *Group) float64 { return g.History.NodeHours }),
		top(known, maxFaultRows, func(g *Group) float64 { return float64(g.History.FailedLaunches) }))...)
}

// top returns the groups with the highest scores above 0.
func top(groups []*Group, most int, score func(*Group) float64) []*Group {
	scored := filter(groups, func(g *Group) bool { return score(g) > 0 })
	slices.SortStableFunc(scored, func(a, b *Group) int { return cmp.Compare(score(b), score(a)) })
	return scored[:min(len(scored), most)]
}

func sum(devices []Devices) (total Devices) {
	for _, d := range devices {
		total.InUse += d.InUse
		total.Total += d.Total
	}
	return total
}

// section is a pool's part of a table.
type section struct {
	title string
	total Totals
	// rows are the groups to show, from the largest. above names those that an earlier pool has shown.
	rows  []*Group
	above []string
}

// sections leaves out the pools that have no group to show.
func (r *Report) sections(shown sets.Set[*Group]) []section {
	var sections []section
	listed := sets.New[*Group]()
	add := func(title string, members []*Group) {
		s := section{title: title, total: totalsOf(members)}
		for _, g := range members {
			if listed.Has(g) {
				s.above = append(s.above, g.Name)
			} else if shown.Has(g) {
				s.rows = append(s.rows, g)
			}
		}
		slices.SortStableFunc(s.rows, func(a, b *Group) int { return cmp.Compare(b.nodes()+b.Unlaunched, a.nodes()+a.Unlaunched) })
		listed.Insert(s.rows...)
		if len(s.rows) > 0 || len(s.above) > 0 && !r.folded() {
			sections = append(sections, s)
		}
	}
	for _, pool := range r.Pools {
		add("Pool "+pool.Name, r.groupsOf(pool.Name))
	}
	add("In no pool", filter(r.Groups, func(g *Group) bool { return len(g.Pools) == 0 }))
	return sections
}
