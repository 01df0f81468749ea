package verdict

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/text"
)

// findRoom looks for a live node with room for a pod that no scheduler has turned down.
// It returns false if there is surely none.
func (q *inquiry) findRoom() (Verdict, bool) {
	if q.marked() || q.awaitsMark() {
		return Verdict{}, false
	}
	var ready []string
	for i := range q.Inventory.Entries {
		if entry := &q.Inventory.Entries[i]; entry.Ready && q.fitsEmpty(&entry.Node) && !q.lacksResource(entry) {
			ready = append(ready, entry.Name)
		}
	}
	_, byName := q.object.Spec.NodeSelector[corev1.LabelHostname]
	if len(ready) == 0 && !byName && fit.RequiredAffinity(&q.object.Spec) == nil {
		return Verdict{}, false
	}
	if !q.canRead(cluster.Nodes|cluster.AllPods) || q.devices.hasClaims {
		return found(RoomUnknown, "no node would be added for the pod, and it is not known whether %s has room for it", text.Some(ready, 3)).
			withFix("see below why no group wakes").verdict(Unknown), len(ready) > 0
	}
	at := slices.IndexFunc(q.Snapshot.Nodes.Value, q.hasRoom)
	if at < 0 {
		return Verdict{}, false
	}
	name := q.Snapshot.Nodes.Value[at].Name
	if q.exists {
		return found(Scheduling, "node %s has room for the pod, which waits for the scheduler", name).verdict(Starting), true
	}
	return found(NodeHasRoom, "node %s has room for the pod now", name).verdict(Running), true
}

func (q *inquiry) lacksResource(entry *inventory.Entry) bool {
	return slices.ContainsFunc(entry.Health.Gaps, func(gap inventory.Gap) bool { return gap.Reason == inventory.NotOffered && q.needs(gap) })
}

// hasRoom leaves out the pods that are ending, and those that this one would preempt or replace.
func (q *inquiry) hasRoom(node *corev1.Node) bool {
	live := fit.Node{Labels: node.Labels, Taints: node.Spec.Taints, Allocatable: node.Status.Allocatable}
	if !q.pod.Fits(&live) || !nodemodel.IsOpen(node) || nodemodel.IsFargate(node) {
		return false
	}
	for _, pod := range q.Snapshot.PodsOn(node) {
		if pod.DeletionTimestamp == nil && !preempts(q.object, pod) && !q.replaces(pod) {
			live.Daemons = fit.RequestsOf(pod).AddTo(live.Daemons)
			live.DaemonPorts = append(live.DaemonPorts, fit.HostPorts(&pod.Spec)...)
		}
	}
	return q.pod.Fits(&live) && q.checkNeighbours(&live) == nil
}

func preempts(pod, other *corev1.Pod) bool {
	return priorityOf(pod) > priorityOf(other) && ptr.Deref(pod.Spec.PreemptionPolicy, "") != corev1.PreemptNever
}
