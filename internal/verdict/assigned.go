package verdict

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/text"
)

// slowestPull is how long even a very large image takes at most.
const slowestPull = 30 * time.Minute

// waitingReasons are the kubelet's reasons for a container that will not start by itself.
var waitingReasons = map[string]Reason{
	"ErrImagePull": ImagePullFailed, "ImagePullBackOff": ImagePullFailed, "InvalidImageName": ImagePullFailed,
	"ErrImageNeverPull": ImagePullFailed, "ImageInspectError": ImagePullFailed, "RegistryUnavailable": ImagePullFailed,
	"SignatureValidationFailed":  ImagePullFailed,
	"CreateContainerConfigError": ContainerFailed, "CreateContainerError": ContainerFailed, "RunContainerError": ContainerFailed,
	"CrashLoopBackOff": ContainerFailed,
}

// concludeAssigned judges a pod that has a node.
func (q *inquiry) concludeAssigned() Verdict {
	name, status := q.object.Spec.NodeName, &q.object.Status
	if !q.exists {
		status = &corev1.PodStatus{}
	}
	switch failure := q.containerFailure(status); {
	case status.Phase == corev1.PodFailed && status.Reason != "":
		return found(PodRejected, "the pod was stopped on node %s: %s", name, text.Clause(cmp.Or(status.Message, status.Reason))).
			withFix("delete the pod, so that a new one is scheduled").verdict(Blocked)
	case status.Phase == corev1.PodSucceeded, status.Phase == corev1.PodFailed:
		return found(Finished, "the pod ran on node %s, and its phase is now %s", name, status.Phase).verdict(Running)
	case failure != nil:
		return failure.verdict(Blocked)
	case status.Phase == corev1.PodRunning:
		return found(OnNode, "the pod runs on node %s", name).verdict(Running)
	}
	nodesKnown := q.canRead(cluster.Nodes)
	switch node := q.node(name); {
	case nodesKnown && node == nil:
		return found(NodeMissing, "the pod is assigned to node %s, which does not exist, and no node is added for such a pod", name).
			withFix("create the pod again without spec.nodeName").verdict(Blocked)
	case nodesKnown && !nodemodel.IsReady(node):
		return found(NodeNotReady, "the pod is assigned to node %s, which is not ready", name).
			withFix("see the conditions in: kubectl describe node %s", name).verdict(Blocked)
	case !q.exists:
		return found(NotChecked, "the pod names node %s, so neither the scheduler nor the autoscaler looks at it", name).verdict(Unknown)
	case q.now.Sub(q.scheduledAt()) > slowestPull:
		return found(Overdue, "the pod got node %s %s, and its containers have not started", name, q.ago(q.scheduledAt())).
			withFix("%s", q.describePod()).verdict(Unknown)
	default:
		return found(PullingImage, "the pod has node %s, which pulls its images and prepares its containers", name).verdict(Starting)
	}
}

func (q *inquiry) containerFailure(status *corev1.PodStatus) *finding {
	node := q.object.Spec.NodeName
	for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		waiting := container.State.Waiting
		if waiting == nil {
			continue
		}
		cause := waiting.Reason
		if waiting.Message != "" {
			cause += ": " + text.Clause(waiting.Message)
		}
		switch waitingReasons[waiting.Reason] {
		case ImagePullFailed:
			return found(ImagePullFailed, "the pod has node %s, but cannot pull the image %s (%s)", node, container.Image, cause).
				withFix("check the image's name and tag, the pull secret or the node role's rights, and the node's route to the registry")
		case ContainerFailed:
			return found(ContainerFailed, "the pod has node %s, but its container %s does not start (%s)", node, container.Name, cause).
				withFix("%s", q.describePod())
		}
	}
	return nil
}

// scheduledAt is when the pod's PodScheduled condition last changed, or else now.
func (q *inquiry) scheduledAt() time.Time {
	for _, condition := range q.object.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			return cmp.Or(condition.LastTransitionTime.Time, q.now)
		}
	}
	return q.now
}
