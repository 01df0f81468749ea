package wake

import (
	"slices"
	"time"

	"github.com/nodewake/nodewake/internal/autoscaler"
)

// Step is where a waiting pod stands. Its values appear in logs and metrics.
type Step string

// The steps of a pod that nodewake looks after.
const (
	// Deciding is a new pod that waits a moment for others of its workload, or for news from AWS.
	Deciding Step = "Deciding"
	// Asking is a pod that gets a stand-in.
	Asking              Step = "Asking"
	AwaitingLaunch      Step = "AwaitingLaunch"
	AwaitingNode        Step = "AwaitingNode"
	AwaitingScheduler   Step = "AwaitingScheduler"
	AwaitingTermination Step = "AwaitingTermination"
	AwaitingOwnDelay    Step = "AwaitingOwnDelay"
)

// The steps of a pod that is left to the autoscaler.
const (
	// Unaided is a pod that the autoscaler serves well by itself.
	Unaided Step = "Unaided"
	// PassedOver is a pod for which the autoscaler starts no node.
	PassedOver     Step = "PassedOver"
	NoGroup        Step = "NoGroup"
	NoHealthyGroup Step = "NoHealthyGroup"
	TooMany        Step = "TooMany"
	// Blocked is a pod that would get a stand-in, but for another pod of its cohort.
	Blocked Step = "Blocked"

	// A pod with one of these steps blocks its cohort.

	Unsteerable   Step = "Unsteerable"
	NotTaken      Step = "NotTaken"
	HeldTooLong   Step = "HeldTooLong"
	Unanswered    Step = "Unanswered"
	LaunchStalled Step = "LaunchStalled"
)

func (s Step) blocks() bool {
	return s == Unsteerable || s == NotTaken || s == HeldTooLong || s == Unanswered || s == LaunchStalled
}

// givesUp reports whether the pod may need help that it does not get.
func (s Step) givesUp() bool {
	return s.blocks() || s == NoHealthyGroup || s == TooMany || s == Blocked
}

const (
	// schedulerWait is longer than the scheduler's longest back-off for a pod, which is 10 seconds.
	schedulerWait = 15 * time.Second
	// ignoredPause is how long a group is not asked for again after the autoscaler has ignored a stand-in for it.
	ignoredPause = time.Minute
)

// patience is how long the autoscaler gets to act on a stand-in.
func patience(flags autoscaler.Flags) time.Duration {
	scanInterval, _ := flags.ScanInterval()
	return max(30*time.Second, 3*scanInterval)
}

// chooseStep looks at the pod alone.
func (d *decision) chooseStep(p *pod) {
	p.rankGroups()
	if p.room != nil {
		p.step = p.room.step
		if p.room.group != nil {
			p.stepGroups = []string{p.room.group.Name}
		}
	}
	if p.step == AwaitingScheduler && p.previous.step == AwaitingScheduler && d.now.Sub(p.stepSince) > schedulerWait {
		p.notTaken = true
	}
	healthy := p.healthyAmong(p.groups)
	switch {
	case p.step == AwaitingTermination && p.holdLeft() > 0:
	case p.room == nil && len(p.groups) == 0:
		p.step = NoGroup
	case p.room == nil && len(healthy) == 0:
		p.step = NoHealthyGroup
	case p.obstacle != "":
		p.step = Unsteerable
	case p.notTaken:
		p.step = NotTaken
	case p.holdLeft() < time.Second:
		p.step = HeldTooLong
	case p.room != nil:
	case p.claimed.count > 0 && slices.ContainsFunc(healthy, (*group).hasStartedNode):
		p.step, p.obstacle = Unsteerable, "the autoscaler knows a node with the devices that it claims"
	case len(p.targets) == 0:
		p.step, p.obstacle = Unsteerable, "a stand-in could not get it a node from any healthy group"
	case p.hasPreference() || p.claimed.count > 0 || p.config != nil && p.trouble != nil:
		p.step, p.stepGroups = Asking, names(p.targets)
	default:
		p.step = Unaided
	}
}
