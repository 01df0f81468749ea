package verdict

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/inventory"
)

// arrivals says which waiting pods the nodes that are on their way will take.
type arrivals struct {
	// nodeFor has an entry for each waiting pod. It is nil if no coming node has room for the pod.
	nodeFor map[types.UID]*fit.Node
	// unclaimed holds the groups with a coming node that no waiting pod takes.
	unclaimed map[*fit.Node]bool
}

// comingNodes leaves out the instances that AWS has been asked for and fails to launch.
func comingNodes(h *inventory.Health) int {
	if h.LastFailure != nil || slices.ContainsFunc(h.Problems, func(p health.Problem) bool { return p.Reason == health.LaunchFailed }) {
		return h.Coming
	}
	return h.Coming + h.Unlaunched
}

func priorityOf(pod *corev1.Pod) int32 { return ptr.Deref(pod.Spec.Priority, 0) }

// planArrivals places the waiting pods in the scheduler's order.
func (j *Judge) planArrivals() *arrivals {
	a := &arrivals{nodeFor: map[types.UID]*fit.Node{}, unclaimed: map[*fit.Node]bool{}}
	var packer fit.Packer
	for i := range j.Inventory.Entries {
		if entry := &j.Inventory.Entries[i]; comingNodes(&entry.Health) > 0 {
			packer.Add(&entry.Node, comingNodes(&entry.Health))
		}
	}
	byPriority := func(a, b *cluster.WaitingPod) int { return cmp.Compare(priorityOf(b.Object), priorityOf(a.Object)) }
	for _, pod := range slices.SortedStableFunc(slices.Values(j.Snapshot.Waiting), byPriority) {
		// The packer does not know DRA, and a pod that no scheduler has tried may never be placed.
		if len(pod.Object.Spec.ResourceClaims) == 0 && autoscaler.Unschedulable(pod.Object) != nil {
			a.nodeFor[pod.Object.UID] = cmp.Or(packer.Place(pod.Pod), &fit.Bin{}).Node
		}
	}
	for _, bin := range packer.Bins() {
		a.unclaimed[bin.Node] = a.unclaimed[bin.Node] || len(bin.Pods) == 0
	}
	return a
}

// findComingNode describes a node that is on its way and will have room for the pod.
func (q *inquiry) findComingNode() (Verdict, bool) {
	coming := q.groupsWhere(func(c *candidate) bool { return c.fits && comingNodes(&c.entry.Health) > 0 })
	if len(coming) == 0 || !q.Inventory.Fresh(q.now) {
		return Verdict{}, false
	}
	if q.Snapshot.Parts&(cluster.UnscheduledPods|cluster.AllPods) == 0 {
		q.result.Missing |= cluster.UnscheduledPods
	}
	if q.arrivals == nil {
		q.arrivals = q.planArrivals()
	}
	// A pod that is not in the plan can only get a node that no pod of the plan takes.
	node, inPlan := q.arrivals.nodeFor[q.object.UID]
	inPlan = inPlan && q.exists
	for _, c := range coming {
		if inPlan && node == &c.entry.Node || !inPlan && q.arrivals.unclaimed[&c.entry.Node] {
			return q.describeStage(c.entry), true
		}
	}
	return Verdict{}, false
}

func (q *inquiry) describeStage(entry *inventory.Entry) Verdict {
	instance, group := entry.Health.Newest, entry.Name
	switch {
	case instance == nil && entry.Health.LaunchesUnread:
		return found(NotChecked, "group %s was asked for an instance, but its launches could not be read", group).
			withFix(grantActivities).verdict(Unknown)
	case instance == nil || entry.Health.Coming == 0:
		return found(Launching, "group %s is launching an instance that can run the pod", group).verdict(Starting)
	case instance.Launched.IsZero():
		return found(NotChecked, "instance %s of group %s has no node, and it is not known when it started", instance.ID, group).verdict(Unknown)
	}
	started := q.ago(instance.Launched)
	switch instance.Stage {
	case health.Joining:
		return found(Joining, "instance %s of group %s started %s and is joining the cluster", instance.ID, group, started).verdict(Starting)
	case health.NotReady:
		return found(Joining, "node %s of group %s started %s and is not ready yet", instance.Node, group, started).verdict(Starting)
	default:
		return found(AwaitingDevice, "node %s of group %s started %s and waits for its device", instance.Node, group, started).verdict(Starting)
	}
}
