package kube

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
)

// lastReplicas holds the latest pod of each owner that was seen lately.
var lastReplicas = lru.New(1024)

// shareWithReplicas lets the pods of one owner point to one copy of what they have in common,
// which is two thirds of a trimmed pod.
func shareWithReplicas(pod *corev1.Pod) {
	if len(pod.OwnerReferences) == 0 {
		return
	}
	owner := cache.NewObjectName(pod.Namespace, pod.OwnerReferences[0].Name)
	if found, ok := lastReplicas.Get(owner); ok {
		replica := found.(*corev1.Pod)
		share(&pod.Labels, &replica.Labels)
		share(&pod.Annotations, &replica.Annotations)
		share(&pod.OwnerReferences, &replica.OwnerReferences)
		share(&pod.Spec.Containers, &replica.Spec.Containers)
		share(&pod.Spec.InitContainers, &replica.Spec.InitContainers)
		share(&pod.Spec.NodeSelector, &replica.Spec.NodeSelector)
		share(&pod.Spec.Affinity, &replica.Spec.Affinity)
		share(&pod.Spec.Tolerations, &replica.Spec.Tolerations)
		share(&pod.Spec.TopologySpreadConstraints, &replica.Spec.TopologySpreadConstraints)
		share(&pod.Spec.Volumes, &replica.Spec.Volumes)
	}
	// The caller may still change the pod's own fields.
	lastReplicas.Add(owner, new(*pod))
}

func share[T any](field, known *T) {
	if reflect.DeepEqual(field, known) {
		*field = *known
	}
}
