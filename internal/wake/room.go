package wake

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/fit"
)

// terminationWait is how long the autoscaler waits for a GPU pod by default. The flag that allows steering ends that wait.
const terminationWait = 30 * time.Second

// room is a place for waiting pods that needs no further request: a node, or the nodes that a group has been asked for.
type room struct {
	// step is that of a pod which gets this room.
	step Step
	// group is nil for a node of no known group, and node is nil until there is one.
	group *group
	node  *corev1.Node
	// counted is set if the autoscaler takes the room to be a coming node, and so would put stand-ins on it.
	counted bool
	// unseen is set if the autoscaler does not see the room at all, and would start a second node for a pod that is not held.
	unseen bool
	// forDevices is set for a node that already takes the pods that ask for no device.
	forDevices bool

	packer fit.Packer
}

// findRoom places the pods on the room that exists or is coming, from the surest room to the least sure.
func (d *decision) findRoom(cohorts []cohort) {
	pods := slices.Concat(cohorts...)
	if len(pods) == 0 {
		return
	}
	pods = packingOrder(pods)
	supply := d.readSupply(pods)
	place(pods, supply.free, anywhere)
	// A pod keeps to the group that was asked for it, or it could take the room of a pod that has no other choice.
	place(pods, supply.coming, func(p *pod, r *room) bool { return slices.Contains(p.previous.stepGroups, r.group.Name) })
	place(pods, supply.coming, anywhere)
	mayWait := slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !p.mayAwaitTermination(d.now) })
	place(mayWait, d.freedRooms(supply.emptying, pods), anywhere)
	place(pods, supply.stalled, anywhere)
}

// mayAwaitTermination reports whether the pod may be held while terminating pods free its room.
func (p *pod) mayAwaitTermination(now time.Time) bool {
	return p.config != nil && p.holdable && p.age(now) < terminationWait && (p.hasPreference() || fit.AsksForDevice(p.Object))
}

// packingOrder puts the pods with the fewest groups first, and among those the largest, as the autoscaler does.
func packingOrder(pods []*pod) []*pod {
	var needs []*fit.Pod
	reference := &fit.Node{}
	for _, p := range pods {
		if !slices.Contains(needs, p.needs) {
			needs = append(needs, p.needs)
		}
		if len(p.groups) > 0 {
			reference = p.groups[0].newNode(p.claimed)
		}
	}
	bySize := map[*fit.Pod]int{}
	for i, need := range fit.LargestFirst(needs, reference) {
		bySize[need] = i
	}
	return slices.SortedStableFunc(slices.Values(pods), func(a, b *pod) int {
		return cmp.Or(cmp.Compare(len(a.groups), len(b.groups)), cmp.Compare(bySize[a.needs], bySize[b.needs]))
	})
}

func anywhere(*pod, *room) bool { return true }

func place(pods []*pod, rooms []*room, allowed func(*pod, *room) bool) {
	// Room never grows, so a room that has refused a shape need not be asked again.
	type attempt struct {
		*shape
		*room
	}
	refused := map[attempt]bool{}
	for _, p := range pods {
		for _, r := range rooms {
			if p.room != nil {
				break
			}
			if !r.serves(p) || !allowed(p, r) || refused[attempt{p.shape, r}] {
				continue
			}
			if r.packer.Place(p.needs) != nil {
				p.room = r
			} else {
				refused[attempt{p.shape, r}] = true
			}
		}
	}
}

func (r *room) serves(p *pod) bool {
	if r.forDevices && !asksForExtendedResource(p.needs) {
		return false
	}
	// A real node speaks for itself, unless the pod needs its DRA driver.
	isReal := r.step == AwaitingScheduler || r.step == AwaitingTermination
	return isReal && p.claimed.count == 0 || slices.Contains(p.groups, r.group)
}

func asksForExtendedResource(pod *fit.Pod) bool {
	for name := range pod.Requests {
		if fit.IsExtended(name) && name != draResource {
			return true
		}
	}
	return false
}

// freedRooms returns what the nodes will have once their terminating pods are gone.
func (d *decision) freedRooms(nodes []*room, placed []*pod) []*room {
	var rooms []*room
	for _, now := range nodes {
		used := d.usedOn(now.node, now.group, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil })
		for _, p := range placed {
			if p.room != nil && p.room.node == now.node {
				used = p.needs.Requests.AddTo(used)
			}
		}
		r := &room{step: AwaitingTermination, group: now.group, node: now.node}
		r.packer.Add(realNode(now.node, now.group, used), 1)
		rooms = append(rooms, r)
	}
	return rooms
}
