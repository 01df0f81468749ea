package routing

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/fit"
)

// Labels and names that identify pods which are never routed.
const (
	AppLabel         = "app.kubernetes.io/name"
	OwnApp           = "nodewake"
	FargateLabel     = "eks.amazonaws.com/fargate-profile"
	FargateScheduler = "fargate-scheduler"
)

// ExemptsNamespace reports whether installing nodewake in a namespace takes all of its pods out of routing.
// It does, except in default and kube-system, which others use too.
func ExemptsNamespace(own string) bool {
	return own != "" && own != metav1.NamespaceSystem && own != metav1.NamespaceDefault
}

// OnFargate reports whether Fargate has claimed the pod.
func OnFargate(pod *corev1.Pod) bool {
	_, labelled := pod.Labels[FargateLabel]
	return labelled || pod.Spec.SchedulerName == FargateScheduler
}

// exemption says why the pod must not be routed. It is empty if the pod may be.
func exemption(pod *corev1.Pod, ownNamespace string) string {
	switch {
	case fit.IsMirror(pod):
		return "it is a mirror pod"
	case fit.IsDaemon(pod):
		return "it belongs to a DaemonSet"
	case pod.Spec.NodeName != "":
		return "it names its node"
	case OnFargate(pod):
		return "it runs on Fargate"
	case pod.Labels[AppLabel] == OwnApp, pod.Namespace == ownNamespace && ExemptsNamespace(ownNamespace):
		return "it is nodewake's own"
	default:
		return ""
	}
}
