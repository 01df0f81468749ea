package provision

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/provision/pack"
)

// vacantRoom is what waiting pods could have without any group growing: on a pool's nodes, and on those on their way.
type vacantRoom struct {
	axes         pack.Axes
	live, coming []*shelf
}

// shelf is the free room on some nodes of one group.
type shelf struct {
	node  *fit.Node
	rooms []pack.Amounts
	// passed counts, for each request, the nodes that have been found too full for it. Room only shrinks.
	passed map[pack.Amounts]int
}

func (pl *pool) vacantRoom(waiting []*waitingPod) *vacantRoom {
	pods := make([]*fit.Pod, len(waiting))
	for i, pod := range waiting {
		pods[i] = pod.Pod
	}
	v := &vacantRoom{axes: pack.AxesOf(pods)}
	for _, r := range pl.rungs {
		for _, s := range r.slots {
			if g := s.group; g != nil && g.node != nil && g.busy() {
				v.add(pl, g)
			}
		}
	}
	return v
}

func (v *vacantRoom) add(pl *pool, g *group) {
	live, arrived := &shelf{node: g.node, passed: map[pack.Amounts]int{}}, 0
	for _, node := range g.live {
		if isStarting(node, g.node) {
			continue
		}
		arrived++
		// Without the running pods, a node's room is unknown. With a taint beyond its group's, it may be of no use.
		if pl.Paced && nodemodel.IsOpen(node) && len(node.Spec.Taints) <= len(g.node.Taints) {
			room := v.axes.Of((&fit.Node{Allocatable: node.Status.Allocatable}).Free)
			for _, pod := range pl.onNode[node.Name] {
				room.Take(new(v.axes.Of(fit.RequestsOf(pod).Of)))
			}
			live.rooms = append(live.rooms, room)
		}
	}
	coming := slices.Repeat([]pack.Amounts{v.axes.Of(g.node.Free)}, max(int(g.desired())-arrived, 0))
	v.live, v.coming = append(v.live, live), append(v.coming, &shelf{node: g.node, rooms: coming, passed: map[pack.Amounts]int{}})
}

// isStarting reports whether a node has yet to become Ready, or to offer its devices.
func isStarting(node *corev1.Node, model *fit.Node) bool {
	for name := range model.Allocatable {
		if offered := node.Status.Allocatable[name]; fit.IsExtended(name) && offered.IsZero() {
			return true
		}
	}
	return !nodemodel.IsOpen(node) && !node.Spec.Unschedulable
}

func (v *vacantRoom) takeLive(pod *waitingPod) bool   { return v.take(v.live, pod) }
func (v *vacantRoom) takeComing(pod *waitingPod) bool { return v.take(v.coming, pod) }

func (v *vacantRoom) take(shelves []*shelf, pod *waitingPod) bool {
	need := v.axes.Of(pod.Requests.Of)
	for _, s := range shelves {
		at := s.passed[need]
		if at == len(s.rooms) || !pod.Fits(s.node) {
			continue
		}
		for at < len(s.rooms) && !s.rooms[at].Holds(&need) {
			at++
		}
		if s.passed[need] = at; at < len(s.rooms) {
			s.rooms[at].Take(&need)
			return true
		}
	}
	return false
}
