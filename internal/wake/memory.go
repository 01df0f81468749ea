package wake

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Memory is what one decision passes to the next. The zero value is right after a restart:
// holds and stand-ins are read from the cluster, and what is forgotten errs towards letting go.
type Memory struct {
	// first and last are the times of the first decision and of the latest.
	first, last time.Time
	// judgedAt is the time of the last decision that gave a verdict.
	judgedAt time.Time
	pods     map[types.UID]podMemory
	groups   map[string]groupMemory
}

type podMemory struct {
	// pool is empty for a pod that belongs to none.
	pool      string
	firstSeen time.Time

	step Step
	// stepGroups are the groups that the step is about: those to ask, or the one whose node is coming.
	stepGroups []string
	stepSince  time.Time

	// heldFor is the time under holds so far. heldUntil is when the last known hold lapses.
	heldFor   time.Duration
	heldUntil time.Time
	// exposedAt is the last time that the autoscaler could have begun a scale-up for the pod which nodewake does not now want.
	exposedAt time.Time

	// notTaken and unanswered keep the step of the same name for good.
	notTaken, unanswered bool
	launched             bool
	// told holds the keys of the events that the pod has had.
	told []string
}

type groupMemory struct {
	desired int32
	readAt  time.Time
	// The group's desired size last rose between these two times. The first is zero if it is unknown.
	requestedAfter, requestSeen time.Time
	// ignoredUntil is set when the autoscaler has not acted on a stand-in for the group.
	ignoredUntil time.Time
	// failures holds the IDs of the failed launches that have been reported.
	failures sets.Set[string]
	growing  bool
}

func (d *decision) remember() Memory {
	next := Memory{
		first: cmp.Or(d.before.first, d.now), last: d.now, judgedAt: d.before.judgedAt,
		pods: make(map[types.UID]podMemory, len(d.pods)), groups: make(map[string]groupMemory, len(d.groups)),
	}
	if d.verdicts.given > 0 {
		next.judgedAt = d.now
	}
	for _, p := range d.pods {
		next.pods[p.Object.UID] = p.podMemory
	}
	for _, g := range d.groups {
		next.groups[g.Name] = g.groupMemory
	}
	return next
}
