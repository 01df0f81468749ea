package provision

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
)

const (
	// maxPodNotes bounds the pods that one pool names in a pass.
	maxPodNotes = 20
	// arrivalTime is how long the autoscaler waits for a node that it has asked for, by default.
	arrivalTime = 15 * time.Minute
)

// wish is a size that a paced reason calls for.
type wish struct {
	rung   *rung
	reason string
}

// server finds a place for each of a pool's waiting pods.
type server struct {
	*pool

	// present and absent are the sizes as the pass began, so that the order of the pods does not matter.
	present, absent []*rung
	// others are the groups outside the ladder that could grow, and members those of them with the pool's labels.
	others, members []*group
	free            *freeCapacity
	wish            *wish
	unserved        int
}

// serve adds the sizes that pods cannot run without, and returns the size that full groups call for, if any.
func (pl *pool) serve(waiting []*waitingPod) *wish {
	if len(waiting) == 0 {
		return nil
	}
	s := &server{pool: pl, free: pl.freeCapacity()}
	for _, r := range pl.rungs {
		if r.kept {
			s.present = append(s.present, r)
		} else {
			s.absent = append(s.absent, r)
		}
	}
	for _, tags := range pl.Groups {
		if g := pl.groups[tags.Group.Name]; g.pool != pl.config.Name && g.node != nil && !g.AtMaximum() && len(g.MissingDiscoveryTags()) == 0 {
			if s.others = append(s.others, g); routing.Selects(pl.config.NodeSelector, g.node.Labels) {
				s.members = append(s.members, g)
			}
		}
	}
	for _, pod := range waiting {
		s.place(pod)
	}
	if s.unserved > maxPodNotes {
		s.notePods("further pods", "nothing is added for "+text.Count(s.unserved-maxPodNotes, "pod"))
	}
	return s.wish
}

func (s *server) place(pod *waitingPod) {
	if pod.obstacle != "" {
		s.turnAway(pod, func() string { return "it is pending for another cause: " + pod.obstacle })
		return
	}
	if s.free.live.Place(pod.Pod) != nil {
		s.turnAway(pod, func() string { return "a node has room for it, so it is pending for another cause: " + pod.verdict })
		return
	}
	if s.Now.Sub(pod.since) < arrivalTime && s.free.coming.Place(pod.Pod) != nil || await(pod, s.present) != nil || s.fitsElsewhere(pod) {
		return
	}
	crowded := slices.ContainsFunc(s.present, func(r *rung) bool { return r.fits(pod.Pod) })
	switch r := await(pod, s.absent); {
	case r == nil && crowded:
		s.turnAway(pod, func() string {
			return "every size that could run it is at its maximum: raise maxNodesPerGroup or resources.limits"
		})
	case r == nil:
		s.turnAway(pod, func() string { return "no size within the limits could run it; " + s.closest(pod.Pod) })
	case crowded && s.wish == nil:
		s.wish = &wish{rung: r, reason: fmt.Sprintf("the groups that could run pod %s are at their maximum", pod.name())}
	case !crowded && !r.kept:
		r.kept, r.reason = true, fmt.Sprintf("pod %s fits no present size", pod.name())
	}
}

// await marks the smallest of the sizes that could grow for the pod, and returns it.
func await(pod *waitingPod, rungs []*rung) *rung {
	for _, r := range rungs {
		found := false
		for _, s := range r.slots {
			if s.node != nil && !s.full() && pod.Fits(s.node) {
				found, r.needed, s.awaited = true, true, true
				s.inDemand = s.inDemand || s.outdated != "" && s.group.node != nil && pod.Fits(s.group.node)
			}
		}
		if found {
			return r
		}
	}
	return nil
}

func (r *rung) fits(pod *fit.Pod) bool {
	return slices.ContainsFunc(r.slots, func(s *slot) bool { return s.node != nil && pod.Fits(s.node) })
}

func (s *server) fitsElsewhere(pod *waitingPod) bool {
	groups := s.others
	if routing.Selects(s.config.NodeSelector, pod.object.Spec.NodeSelector) {
		groups = s.members
	}
	return slices.ContainsFunc(groups, func(g *group) bool { return pod.Fits(g.node) })
}

// closest says what keeps the pod off the node that comes nearest to running it.
func (s *server) closest(pod *fit.Pod) string {
	var closest fit.Closest[*slot]
	for _, r := range slices.Backward(s.rungs) {
		for _, slot := range r.slots {
			if slot.node != nil {
				closest.Consider(slot, pod.Misfits(slot.node))
			}
		}
	}
	if closest.Misfits == nil {
		return "other groups have taken the pool's names"
	}
	return "it " + closest.Misfits.String()
}

func (s *server) turnAway(pod *waitingPod, why func() string) {
	if s.unserved++; s.unserved <= maxPodNotes {
		s.notePods("pod "+pod.name(), "nothing is added: "+why())
	}
}

func (s *server) notePods(subject, message string) {
	s.plan.Notes = append(s.plan.Notes, Note{Pool: s.config.Name, Subject: subject, Message: message, volatile: true})
}
