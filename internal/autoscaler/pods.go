package autoscaler

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/fit"
)

// AwaitsNode reports whether a pod has no node, and is ready to be given one.
func AwaitsNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0 &&
		pod.Status.NominatedNodeName == "" && !fit.IsDaemon(pod)
}

// Unschedulable returns the condition by which a scheduler says that it found no node for the pod, or nil.
func Unschedulable(pod *corev1.Pod) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return c
		}
	}
	return nil
}

// PriorityCutoff is the priority below which a pod neither starts a node nor keeps one.
func (f Flags) PriorityCutoff() int32 {
	if cutoff, err := strconv.ParseInt(f.Last("expendable-pods-priority-cutoff"), 10, 32); err == nil {
		return int32(cutoff)
	}
	return -10
}

// IsExpendable reports whether the pod's priority is below the cut-off.
func (f Flags) IsExpendable(pod *corev1.Pod) bool {
	return ptr.Deref(pod.Spec.Priority, 0) < f.PriorityCutoff()
}
