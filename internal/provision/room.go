package provision

import (
	"fmt"
	"math"
	"slices"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// makeRoom gives up empty groups that no pod needs, as far as the quota is too short for the smallest sizes,
// one successor and the groups that pods wait for. It reports whether it gave any up.
func (p *planner) makeRoom() (gaveWay bool) {
	if p.Instances == nil {
		// Without access to Kubernetes, nobody knows what pods need.
		return false
	}
	room, _ := p.quotaLeft()
	for _, g := range p.groups {
		retired := func(a *Action) bool { return a.target == g && (a.Verb == Close || a.Verb == Delete) && !g.failed() }
		if g.Is(ekstypes.NodegroupStatusDeleting) || slices.ContainsFunc(p.plan.Actions, retired) {
			room++
		}
	}
	// A smallest size may also take the place of a worse choice.
	claim := func(choice int) {
		if room <= 0 {
			freed := p.giveUpLargerSize()
			if freed == 0 {
				freed = p.giveUpChoiceAfter(choice)
			}
			room, gaveWay = room+freed, gaveWay || freed > 0
		}
		// A claim that gets no room takes none from those after it.
		room = max(room-1, min(room, 0))
	}
	for _, a := range p.plan.Actions {
		switch a.urgency {
		case forSmallest:
			claim(a.size.Choice)
		case forSuccessor, forPod:
			claim(math.MaxInt)
		default:
		}
	}
	if p.successorReserve() > 0 {
		claim(math.MaxInt)
	}
	return gaveWay
}

// mayGiveWay reports whether the groups can go without harm to any pod.
func (pl *pool) mayGiveWay(desired ...*desiredGroup) bool {
	owned, working := 0, 0
	for _, d := range desired {
		for _, g := range d.owned() {
			if d.awaited || d.givesWay || g.busy() || !g.changeable() {
				return false
			}
			owned++
			if g.working() {
				working++
			}
		}
	}
	return owned > 0 && working < pl.working
}

// giveUpLargerSize gives up the largest size that can go, and returns how many groups it has.
func (p *planner) giveUpLargerSize() int {
	var owner *pool
	var victim *poolSize
	for _, pl := range p.pools {
		for _, size := range pl.sizes {
			if size.kept && !size.Smallest && pl.mayGiveWay(size.groups...) && (victim == nil || size.VCPUs > victim.VCPUs) {
				owner, victim = pl, size
			}
		}
	}
	if victim == nil {
		return 0
	}
	owner.remove(victim, fmt.Sprintf("the quota of node groups is short, and no pod needs %s", victim.title()))
	return len(victim.owned())
}

// giveUpChoiceAfter gives up one smallest group of the worst choice after the given one, and returns how many groups that frees.
// A group that is already closed goes first, so that each pass goes on with the same one.
func (p *planner) giveUpChoiceAfter(choice int) int {
	var victim *desiredGroup
	var worst int
	for _, pl := range p.pools {
		for _, d := range pl.desired {
			if !d.size.Smallest || d.size.Choice <= choice || !pl.mayGiveWay(d) {
				continue
			}
			if d.size.Choice > worst || d.size.Choice == worst && victim.owned()[0].open() {
				victim, worst = d, d.size.Choice
			}
		}
	}
	if victim == nil {
		return 0
	}
	victim.givesWay = true
	return len(victim.owned())
}
