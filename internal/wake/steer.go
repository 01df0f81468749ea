package wake

import (
	"slices"
	"time"
)

// steer decides for a whole cohort which pods are held, and which get a stand-in.
func (d *decision) steer(all cohort) {
	// A pod that no group can serve starts no node, so it need not be held with the rest.
	c := slices.DeleteFunc(slices.Clone(all), func(p *pod) bool { return p.step == NoGroup || p.step == NoHealthyGroup })

	// A pod that needs no help still gets a stand-in if the pods around it must be held.
	unseen := c.find(func(p *pod) bool { return p.config != nil && p.room != nil && p.room.unseen })
	asks := c.has(Asking) || unseen != nil && c.has(Unaided)
	// The autoscaler grows one group in each loop, so any scale-up for the cohort shows that it is at work.
	progress := c.find(func(p *pod) bool { return p.previous.step == Asking && p.room != nil }) != nil
	for _, p := range c {
		if asks && p.step == Unaided {
			p.step, p.stepGroups = Asking, names(p.targets)
		}
		if p.step == Asking {
			d.checkAnswer(p, progress)
		}
	}

	blocker := c.find(func(p *pod) bool { return p.step.blocks() })
	holds := blocker == nil && !c.has(Unaided)
	for _, p := range c {
		switch {
		case p.step == AwaitingTermination:
			p.action = hold
		case p.step == HeldTooLong:
			// The hold is about to lapse, and its annotations tell the next process that the pod has had its time.
			p.action = leave
		case p.step == Asking && blocker != nil:
			p.step, p.stepGroups, p.blocker = Blocked, nil, blocker
		case !holds:
		case asks:
			p.action, p.standInGroups = hold, standInGroups(p, c)
		case p.step == AwaitingScheduler:
			p.action = leave
		case p.config != nil && !p.savesHold():
			p.action = hold
		}
	}
}

// checkAnswer gives up on an autoscaler that does not act on a pod's stand-in.
func (d *decision) checkAnswer(p *pod, progress bool) {
	asked := p.previous.step == Asking && slices.Equal(p.stepGroups, p.previous.stepGroups)
	if !asked || progress || !d.State.Steers() {
		p.stepSince = d.now
	}
	if d.now.Sub(p.stepSince) > patience(d.Snapshot.Autoscaler.Flags) {
		// Without a stand-in a pod with a DRA claim may never get a node, so it tries again after the pause.
		p.unanswered = p.claimed.count == 0
		for _, g := range p.targets {
			g.ignoredUntil = d.now.Add(ignoredPause)
		}
	}
	if p.unanswered || !slices.ContainsFunc(p.targets, func(g *group) bool { return !d.now.Before(g.ignoredUntil) }) {
		p.step = Unanswered
	}
}

// standInGroups returns the groups of the pod's stand-in, if it needs one while its cohort asks for nodes.
func standInGroups(p *pod, c cohort) []string {
	if p.step == Asking {
		return p.stepGroups
	}
	// Stand-ins have the highest priority, and would take the room on coming nodes that is meant for this pod.
	// So it needs one too, but only where other stand-ins can go.
	contested := func(other *pod) bool { return other.step == Asking && slices.Contains(other.targets, p.room.group) }
	switch {
	case !p.room.counted || c.find(contested) == nil:
		return nil
	case slices.Contains(p.targets, p.room.group):
		return names(p.targets)
	default:
		return p.stepGroups
	}
}

// savesHold reports whether the pod should keep the rest of its time under holds for a fallback. Its instance may never
// become a node, and meanwhile the autoscaler counts it as coming, so that the pod is safe without a hold.
func (p *pod) savesHold() bool {
	return p.room.counted && p.holdLeft() < min(p.config.StartLimit()/3, time.Minute)
}
