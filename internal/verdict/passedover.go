package verdict

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/steering"
)

const (
	// markedWithin is how long the default scheduler may take to look at a new pod.
	markedWithin = time.Minute
	// longestDelay is the longest scale-up delay that still counts as waking.
	longestDelay = 10 * time.Minute
)

func (q *inquiry) checkGates() *finding {
	var gates []string
	for _, gate := range q.object.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	switch {
	case q.exists && q.object.DeletionTimestamp != nil:
		return found(Terminating, "the pod is being deleted, so it gets no node")
	case len(gates) > 0:
		return found(Gated, "the pod has the scheduling gate %s, so the scheduler and the autoscaler ignore it", strings.Join(gates, " and ")).
			withFix("see why the gate's controller, such as a queue, holds the pod, or remove the gate from spec.schedulingGates")
	default:
		return nil
	}
}

// checkPassedOver finds what keeps the autoscaler from adding a node for the pod to any group.
func (q *inquiry) checkPassedOver() *finding {
	return cmp.Or(q.checkOwner(), q.checkPriority(), q.checkScheduler(), q.checkDelay(), q.checkAutoscalerRuns())
}

func (q *inquiry) checkOwner() *finding {
	switch {
	case fit.IsDaemon(q.object):
		return found(DaemonSetPod, "the pod belongs to a DaemonSet, and the autoscaler adds no node for such a pod").
			withFix("make room on its node, or give the DaemonSet a priority class that lets it preempt other pods")
	case steering.UsesProvisioningRequest(q.object) && q.autoscaler.Flags.Enabled("enable-provisioning-requests", false):
		return found(ProvisioningRequest, "the autoscaler adds nodes for the pod's ProvisioningRequest, and none for the pod itself").
			withFix("see the conditions in: kubectl describe provisioningrequests -n %s", q.object.Namespace)
	default:
		return nil
	}
}

func (q *inquiry) checkPriority() *finding {
	spec, flags := &q.object.Spec, q.autoscaler.Flags
	if spec.Priority == nil && spec.PriorityClassName != "" && !strings.HasPrefix(spec.PriorityClassName, "system-") {
		q.doubt(found(NotChecked, "the priority class %s was not found or could not be read", spec.PriorityClassName))
	}
	if spec.Priority == nil && spec.PriorityClassName != "" || !flags.IsExpendable(q.object) {
		return nil
	}
	cutoff := flags.PriorityCutoff()
	return found(LowPriority, "the pod's priority is %d, and the autoscaler adds no node for a pod below %d", priorityOf(q.object), cutoff).
		withFix("give the pod a priority class of %d or more, or lower the autoscaler's --expendable-pods-priority-cutoff", cutoff)
}

func (q *inquiry) checkScheduler() *finding {
	name := cmp.Or(q.object.Spec.SchedulerName, corev1.DefaultSchedulerName)
	const fix = "check that the scheduler %s runs, or add it to the autoscaler's --bypassed-scheduler-names"
	switch allowed := q.autoscaler.Flags.List("allowed-scheduler-names"); {
	case len(allowed) > 0 && !slices.Contains(allowed, name):
		return found(OtherScheduler, "the autoscaler ignores the pods of the scheduler %s", name).
			withFix("add %s to the autoscaler's --allowed-scheduler-names", name)
	case q.marked():
		return nil
	case slices.Contains(q.autoscaler.Flags.List("bypassed-scheduler-names"), name) && !q.hasOtherMark():
		return nil
	case name == corev1.DefaultSchedulerName && q.age() < markedWithin:
		return nil
	case !q.exists:
		q.doubt(found(OtherScheduler, "the autoscaler acts only if the scheduler %s marks the pod unschedulable", name).withFix(fix, name))
		return nil
	default:
		return found(NotMarked, "the scheduler %s has not marked the pod unschedulable, so the autoscaler ignores it", name).withFix(fix, name)
	}
}

// hasOtherMark reports whether a scheduler gave a reason other than Unschedulable. Even a bypassed scheduler's pod is then ignored.
func (q *inquiry) hasOtherMark() bool {
	return q.exists && slices.ContainsFunc(q.object.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason != ""
	})
}

// checkDelay leaves out nodewake's own hold, which lasts only while the syncer gets the pod a node.
func (q *inquiry) checkDelay() *finding {
	own, _ := time.ParseDuration(steering.WithoutHold(q.object.Annotations)[steering.DelayAnnotation])
	general, _ := q.autoscaler.Flags.NewPodDelay()
	q.delay = max(own, general) - q.age()
	if q.delay <= longestDelay {
		return nil
	}
	f := found(Delayed, "the autoscaler ignores the pod for another %s", duration.HumanDuration(q.delay))
	if own > general {
		return f.withFix("remove the pod's annotation %s", steering.DelayAnnotation)
	}
	return f.withFix("lower the autoscaler's --new-pod-scale-up-delay")
}

func (q *inquiry) checkAutoscalerRuns() *finding {
	switch name := q.autoscaler.Name; q.autoscaler.State {
	case inventory.AutoscalerScaledToZero:
		return found(AutoscalerStopped, "the autoscaler's Deployment %s is scaled to zero", name).withFix("scale that Deployment up")
	case inventory.AutoscalerUnavailable:
		return found(AutoscalerStopped, "the autoscaler's Deployment %s has no available pod", name).
			withFix("see why its pod does not run: its own node may be missing")
	case inventory.AutoscalerHalted:
		return found(AutoscalerStopped, "the autoscaler has stopped scaling, because too many of the cluster's nodes are unready").
			withFix("repair or remove the unready nodes")
	default:
		return nil
	}
}
