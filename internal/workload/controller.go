package workload

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Of names a live pod's workload: its controller, its ReplicaSet's Deployment, or the pod itself if it has no controller.
func Of(pod *corev1.Pod) (kind, name string) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "Pod", pod.Name
	}
	// A Deployment names each ReplicaSet after itself and the hash in its pods' labels.
	hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if name, found := strings.CutSuffix(owner.Name, "-"+hash); found && owner.Kind == "ReplicaSet" {
		return "Deployment", name
	}
	return owner.Kind, owner.Name
}
