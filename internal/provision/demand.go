package provision

import (
	"cmp"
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
	// others are the groups outside the pool, and members those of them with the pool's labels.
	others, members []*group
	free            *freeCapacity
	request         *growthRequest
	unserved        int
}

// addSizesFor adds the sizes that pods cannot run without, and returns the size that full or unhealthy groups call for, if any.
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
		if g := pl.groups[existing.Name]; g.pool != pl.name && g.node != nil {
			s.others = append(s.others, g)
			if routing.Selects(pl.config.NodeSelector, g.node.Labels) {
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
	if s.Now.Sub(pod.since) < arrivalTime && s.free.coming.Place(pod.Pod) != nil {
		return
	}
	if s.markAwaited(pod, s.present) != nil || s.fitsElsewhere(pod) {
		return
	}
	overflows := false
	for _, size := range s.present {
		// The pod may yet get its node from such a size.
		if size.fits(pod.Pod) {
			overflows, size.needed = true, true
		}
	}
	switch size := s.markAwaited(pod, s.nextSizes(pod)); {
	case size == nil && (overflows || slices.ContainsFunc(s.absent, func(size *poolSize) bool { return size.fits(pod.Pod) })):
		s.reportUnserved(pod, func() string {
			return "every size that could run it is at its maximum or cannot launch: " +
				"raise maxNodesPerGroup or resources.limits, or add to instanceFamily or capacityType"
		})
	case size == nil:
		s.reportUnserved(pod, func() string { return "no size within the limits could run it; " + s.closest(pod.Pod) })
	case overflows && s.request == nil:
		s.request = &growthRequest{size: size,
			reason: fmt.Sprintf("the groups that could run pod %s are at their maximum or unhealthy", pod.Name())}
	case !overflows && !size.kept:
		size.kept, size.addedForPod, size.reason = true, true, fmt.Sprintf("pod %s fits no present size", pod.Name())
	}
}

// nextSizes returns the absent sizes that could run the pod: the smallest of each choice, best choice first,
// then the second smallest of each, and so on. A fallback of the right size thus comes before a size that is too large.
func (s *demand) nextSizes(pod *waitingPod) []*poolSize {
	var sizes []*poolSize
	step, fitting := map[*poolSize]int{}, map[int]int{}
	for _, size := range s.sizes {
		if !size.fits(pod.Pod) {
			continue
		}
		step[size] = fitting[size.Choice]
		fitting[size.Choice]++
		if slices.Contains(s.absent, size) {
			sizes = append(sizes, size)
		}
	}
	slices.SortStableFunc(sizes, func(a, b *poolSize) int { return cmp.Compare(step[a], step[b]) })
	return sizes
}

// markAwaited marks the first of the sizes that could grow for the pod, and returns it.
func (s *demand) markAwaited(pod *waitingPod, sizes []*poolSize) *poolSize {
	for _, size := range sizes {
		found := false
		for _, d := range size.groups {
			if d.node != nil && pod.Fits(d.node) && !s.unavailable(d, pod) {
				found, size.needed, d.awaited = true, true, true
			}
		}
		if found {
			return size
		}
	}
	return nil
}

func (s *demand) fitsElsewhere(pod *waitingPod) bool {
	groups := s.others
	if routing.Selects(s.config.NodeSelector, pod.Object.Spec.NodeSelector) {
		groups = s.members
	}
	return slices.ContainsFunc(groups, func(g *group) bool { return pod.Fits(g.node) && g.Health.For(pod.Pod) == nil })
}

// closest says what keeps the pod off the node that comes nearest to running it.
func (s *demand) closest(pod *fit.Pod) string {
	var closest fit.Closest[*fit.Node]
	for _, size := range slices.Backward(s.sizes) {
		for _, node := range size.nodes {
			closest.Consider(node, pod.Misfits(node))
		}
	}
	if closest.Misfits == nil {
		return "other groups have taken the pool's names"
	}
	return "it " + closest.Misfits.String()
}

func (s *demand) reportUnserved(pod *waitingPod, why func() string) {
	s.unserved++
	if s.unserved <= maxPodNotes {
		s.notePods("pod "+pod.Name(), "nothing is added: "+why())
	}
}

// notePods adds a note that changes as pods come and go.
func (pl *pool) notePods(subject, message string) {
	pl.plan.Notes = append(pl.plan.Notes, Note{Pool: pl.name, Subject: subject, Message: message, volatile: true})
}
