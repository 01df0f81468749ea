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

// growthRequest asks for a size that may be added only as fast as the scale-up behavior allows.
type growthRequest struct {
	size   *poolSize
	reason string
}

// demand finds a place for each of a pool's waiting pods.
type demand struct {
	*pool

	// present and absent are the sizes as the pass began, so that the order of the pods does not matter.
	present, absent []*poolSize
	// others are the groups outside the pool that could grow, and members those of them with the pool's labels.
	others, members []*group
	free            *freeCapacity
	request         *growthRequest
	unserved        int
}

// addSizesFor adds the sizes that pods cannot run without, and returns the size that full groups call for, if any.
func (pl *pool) addSizesFor(waiting []*waitingPod) *growthRequest {
	if len(waiting) == 0 {
		return nil
	}
	s := &demand{pool: pl, free: pl.freeCapacity()}
	for _, size := range pl.sizes {
		if size.kept {
			s.present = append(s.present, size)
		} else {
			s.absent = append(s.absent, size)
		}
	}
	for _, existing := range pl.Groups {
		if g := pl.groups[existing.Name]; g.pool != pl.config.Name && g.node != nil && !g.AtMaximum() && g.Discovery.Found {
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
	return s.request
}

func (s *demand) place(pod *waitingPod) {
	if pod.obstacle != "" {
		s.reportUnserved(pod, func() string { return "it is pending for another cause: " + pod.obstacle })
		return
	}
	if s.free.live.Place(pod.Pod) != nil {
		s.reportUnserved(pod, func() string {
			return "a node has room for it, so it is pending for another cause: " + pod.schedulerMessage
		})
		return
	}
	if s.Now.Sub(pod.since) < arrivalTime && s.free.coming.Place(pod.Pod) != nil || markAwaited(pod, s.present) != nil || s.fitsElsewhere(pod) {
		return
	}
	atMaximum := slices.ContainsFunc(s.present, func(size *poolSize) bool { return size.fits(pod.Pod) })
	switch size := markAwaited(pod, s.absent); {
	case size == nil && atMaximum:
		s.reportUnserved(pod, func() string {
			return "every size that could run it is at its maximum: raise maxNodesPerGroup or resources.limits"
		})
	case size == nil:
		s.reportUnserved(pod, func() string { return "no size within the limits could run it; " + s.closest(pod.Pod) })
	case atMaximum && s.request == nil:
		s.request = &growthRequest{size: size, reason: fmt.Sprintf("the groups that could run pod %s are at their maximum", pod.Name())}
	case !atMaximum && !size.kept:
		size.kept, size.reason = true, fmt.Sprintf("pod %s fits no present size", pod.Name())
	}
}

// markAwaited marks the smallest of the sizes that could grow for the pod, and returns it.
func markAwaited(pod *waitingPod, sizes []*poolSize) *poolSize {
	for _, size := range sizes {
		found := false
		for _, s := range size.groups {
			if s.node != nil && !s.full() && pod.Fits(s.node) {
				found, size.needed, s.awaited = true, true, true
				s.inDemand = s.inDemand || s.outdated != "" && s.current.node != nil && pod.Fits(s.current.node)
			}
		}
		if found {
			return size
		}
	}
	return nil
}

func (size *poolSize) fits(pod *fit.Pod) bool {
	return slices.ContainsFunc(size.groups, func(s *desiredGroup) bool { return s.node != nil && pod.Fits(s.node) })
}

func (s *demand) fitsElsewhere(pod *waitingPod) bool {
	groups := s.others
	if routing.Selects(s.config.NodeSelector, pod.Object.Spec.NodeSelector) {
		groups = s.members
	}
	return slices.ContainsFunc(groups, func(g *group) bool { return pod.Fits(g.node) })
}

// closest says what keeps the pod off the node that comes nearest to running it.
func (s *demand) closest(pod *fit.Pod) string {
	var closest fit.Closest[*desiredGroup]
	for _, size := range slices.Backward(s.sizes) {
		for _, d := range size.groups {
			if d.node != nil {
				closest.Consider(d, pod.Misfits(d.node))
			}
		}
	}
	if closest.Misfits == nil {
		return "other groups have taken the pool's names"
	}
	return "it " + closest.Misfits.String()
}

func (s *demand) reportUnserved(pod *waitingPod, why func() string) {
	if s.unserved++; s.unserved <= maxPodNotes {
		s.notePods("pod "+pod.Name(), "nothing is added: "+why())
	}
}

func (s *demand) notePods(subject, message string) {
	s.plan.Notes = append(s.plan.Notes, Note{Pool: s.config.Name, Subject: subject, Message: message, volatile: true})
}
