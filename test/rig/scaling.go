package rig

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Launches says how AWS answers a group's launches. With the zero value each launch succeeds at once.
type Launches struct {
	// Delay is the time from a request to its answer. Until the answer there is no instance and no activity.
	Delay time.Duration
	// PendingFor is how long a new instance is Pending, and its activity PreInService.
	PendingFor time.Duration

	// Failure, if set, is the answer to every launch, within the limits below.
	Failure LaunchFailure
	// InstancesLeft is how many launches succeed before the failures begin.
	InstancesLeft int
	// FailTimes is how many launches fail before they succeed again. 0 is no limit.
	FailTimes int
	// FailIn lists the zones in which launches fail. Empty means all zones.
	FailIn []string
	// RetryAfter is the pause after a launch has failed in each of the group's zones. It is a minute by default.
	RetryAfter time.Duration
}

// take decides the answer to one launch, and counts it against the limits.
func (l *Launches) take(zone string) LaunchFailure {
	failure := l.Failure
	switch {
	case len(l.FailIn) > 0 && !slices.Contains(l.FailIn, zone):
		return LaunchFailure{}
	case l.InstancesLeft > 0:
		l.InstancesLeft--
		return LaunchFailure{}
	case l.FailTimes == 1:
		l.Failure = LaunchFailure{}
	}
	l.FailTimes = max(l.FailTimes-1, 0)
	return failure
}

// SetLaunches changes how a group's launches are answered. A launch that is under way keeps its
// time and gets the new answer. [AWSOptions.Launches] holds for groups that were not given their own.
func (a *AWS) SetLaunches(group string, launches Launches) error {
	return a.editASG(group, func(asg *asgState) { asg.launches = launches })
}

// LaunchedInstance is an instance that the account has, or once had.
type LaunchedInstance struct {
	Instance
	// Group is the name of the node group, or of the ASG if that is self-managed.
	Group, ASG string
	Spot       bool
	// TerminatedAt is zero while the instance runs.
	LaunchedAt, TerminatedAt time.Time

	inServiceAt time.Time
}

// Launched returns every instance that these groups ever launched, oldest first. With no group it covers the account.
func (a *AWS) Launched(groups ...string) (instances []LaunchedInstance) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, instance := range a.instances {
		if len(groups) == 0 || slices.Contains(groups, instance.Group) || slices.Contains(groups, instance.ASG) {
			instances = append(instances, *instance)
		}
	}
	return instances
}

// pendingLaunch is a launch that waits for its answer, or for its retry.
type pendingLaunch struct {
	timer *time.Timer
	// failures counts the attempts so far. It also picks the next zone.
	failures int
}

// The functions below need a.mu to be held.

// scaleToDesired starts or cancels launches, and terminates the oldest instances, until the group has its desired size.
func (a *AWS) scaleToDesired(asg *asgState) {
	for len(asg.members)+len(asg.pending) < asg.desired {
		pending := &pendingLaunch{}
		asg.pending = append(asg.pending, pending)
		a.answerAfter(asg.launches.Delay, asg, pending)
	}
	for len(asg.pending) > 0 && len(asg.members)+len(asg.pending) > asg.desired {
		asg.cancelNewestLaunch()
	}
	for len(asg.members) > asg.desired {
		a.terminate(asg, asg.members[0])
	}
}

func (s *asgState) cancelNewestLaunch() {
	last := len(s.pending) - 1
	s.pending[last].timer.Stop()
	s.pending = s.pending[:last]
}

func (a *AWS) answerAfter(delay time.Duration, asg *asgState, pending *pendingLaunch) {
	if delay == 0 {
		a.answerLaunch(asg, pending)
		return
	}
	pending.timer = time.AfterFunc(delay, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		// The launch may have been cancelled while this function waited for the lock.
		if slices.Contains(asg.pending, pending) {
			a.answerLaunch(asg, pending)
		}
	})
}

func (a *AWS) answerLaunch(asg *asgState, pending *pendingLaunch) {
	now, zone := time.Now(), asg.zones[(len(asg.launched)+pending.failures)%len(asg.zones)]
	if failure := asg.launches.take(zone); failure != (LaunchFailure{}) {
		a.addActivity(asg, Activity{Start: now, Zone: zone, Failure: failure})
		delay := asg.launches.Delay
		if pending.failures++; pending.failures%len(asg.zones) == 0 {
			delay += cmp.Or(asg.launches.RetryAfter, time.Minute)
		}
		a.answerAfter(delay, asg, pending)
		return
	}

	instance := &LaunchedInstance{
		Instance: Instance{
			ID:   fmt.Sprintf("i-%s%05x", a.Account, len(a.instances)+1),
			Type: asg.next.instanceType, Zone: zone, TemplateVersion: asg.next.version,
		},
		Group: cmp.Or(asg.tags[nodeGroupTag], asg.name), ASG: asg.name, Spot: asg.spot,
		LaunchedAt: now, inServiceAt: now.Add(asg.launches.PendingFor),
	}
	asg.pending = slices.DeleteFunc(asg.pending, func(p *pendingLaunch) bool { return p == pending })
	asg.members, asg.launched[instance.ID], a.instances = append(asg.members, instance), instance, append(a.instances, instance)
	a.addActivity(asg, Activity{Start: now, End: instance.inServiceAt, Zone: zone, InstanceID: instance.ID})
}

func (a *AWS) terminate(asg *asgState, instance *LaunchedInstance) *activity {
	instance.TerminatedAt = time.Now()
	asg.members = slices.DeleteFunc(asg.members, func(member *LaunchedInstance) bool { return member == instance })
	return a.addActivity(asg, Activity{Start: instance.TerminatedAt, Zone: instance.Zone, InstanceID: instance.ID, Termination: true})
}
