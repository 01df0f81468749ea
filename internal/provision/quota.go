package provision

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodewake/nodewake/internal/text"
)

const (
	// maxLargerPerPass bounds the groups of larger sizes that one pass creates. Any tenant's pods can ask for those.
	maxLargerPerPass = 4
	// quotaBackoff is how long EKS's word on the quota holds.
	quotaBackoff = 15 * time.Minute
)

// urgency orders the actions, which decides who gets the last of the quota.
type urgency int

const (
	// Changes to existing groups take nothing from the quota.
	forExisting urgency = iota
	forSmallest
	forSuccessor
	// The last two are the groups of larger sizes: in a zone that a pending pod can use, and in the others.
	forPod
	forOtherZone
)

// quotaLeft returns how many more groups the cluster may have, and what to say when that is none.
func (p *planner) quotaLeft() (int, string) {
	if full := p.state.Full; p.Now.Before(full.Until) && full.Groups < p.Quota {
		return full.Groups - len(p.Groups), full.String()
	}
	return p.Quota - len(p.Groups),
		fmt.Sprintf("the quota of %d node groups is used up: raise it in Service Quotas and --node-group-quota", p.Quota)
}

// sortActions puts every pool's first choice before any second choice, and every size's first zone before any second zone.
func (p *planner) sortActions() {
	type place struct{ choice, zone int }
	places, zones := map[*Action]place{}, map[*poolSize]int{}
	slices.SortStableFunc(p.plan.Actions, func(a, b *Action) int { return cmp.Compare(a.urgency, b.urgency) })
	for _, a := range p.plan.Actions {
		if a.Verb != Create {
			continue
		}
		at := place{zone: len(a.size.owned()) + zones[a.size]}
		zones[a.size]++
		if a.urgency == forSmallest {
			at.choice = a.size.Choice
		}
		places[a] = at
	}
	slices.SortStableFunc(p.plan.Actions, func(a, b *Action) int {
		return cmp.Or(cmp.Compare(a.urgency, b.urgency), cmp.Compare(places[a].choice, places[b].choice),
			cmp.Compare(places[a].zone, places[b].zone))
	})
}

// successorReserve is the room to keep for a successor. There is none to keep while a successor is using it.
func (p *planner) successorReserve() int {
	if slices.ContainsFunc(p.pools, (*pool).replacing) ||
		slices.ContainsFunc(p.plan.Actions, func(a *Action) bool { return a.urgency == forSuccessor }) {
		return 0
	}
	return 1
}

// limitCreations holds back the creations that the quota has no room for, and leaves those beyond one pass's share to the next.
func (p *planner) limitCreations() {
	left, why := p.quotaLeft()
	reserve, larger := p.successorReserve(), 0
	postponed, begun := map[string]int{}, map[*poolSize]bool{}
	var actions []*Action
	for _, a := range p.plan.Actions {
		switch isLarger := a.urgency >= forPod; {
		// A smallest size that is backed off keeps its place.
		case a.Verb != Create, isLarger && a.backedOff:
		case left <= 0:
			a.Held = cmp.Or(a.Held, why)
		case isLarger && left <= reserve:
			a.Held = why + "; its last place is kept for replacing a group"
		case isLarger && larger == maxLargerPerPass:
			postponed[a.Pool]++
			continue
		default:
			left, begun[a.size] = left-1, true
			if isLarger {
				larger++
			}
		}
		actions = append(actions, a)
	}
	p.plan.Actions = append(p.plan.Actions[:0], actions...)

	for _, pl := range p.pools {
		if count := postponed[pl.name]; count > 0 {
			pl.notePods("larger sizes", fmt.Sprintf("a pass adds at most %d groups of them, which leaves %s for later passes",
				maxLargerPerPass, text.Count(count, "group")))
		}
		// A size with no group is not remembered. The next pass adds it, if its pod still waits.
		for _, size := range pl.sizes {
			if size.addedForPod && !begun[size] && len(size.owned()) == 0 {
				size.kept = false
				delete(pl.stored.Sizes, size.Key)
			}
		}
	}
}
