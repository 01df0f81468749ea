package kube

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
)

// replicas holds one pod of each owner that was seen lately. It outlives the pods, so their number and size are bounded.
var replicas = lru.New(1024)

const maxReplicaBytes = 4 << 10

// shareWithReplicas lets the pods of one owner point to one copy of what they have in common,
// which is two thirds of a trimmed pod. Pods with no node are few, and the webhook keeps even less of them.
func shareWithReplicas(pod *corev1.Pod) {
	if len(pod.OwnerReferences) == 0 || pod.Spec.NodeName == "" {
		return
	}
	owner := cache.NewObjectName(pod.Namespace, pod.OwnerReferences[0].Name)
	found, _ := replicas.Get(owner)
	replica, known := found.(*corev1.Pod)
	if !known || !share(&pod.Spec.Containers, &replica.Spec.Containers) {
		if pod.Size() <= maxReplicaBytes {
			// It is a copy, because the caller may still change the pod's own fields.
			replicas.Add(owner, new(*pod))
		}
		return
	}
	share(&pod.Labels, &replica.Labels)
	share(&pod.Annotations, &replica.Annotations)
	share(&pod.OwnerReferences, &replica.OwnerReferences)
	share(&pod.Spec.InitContainers, &replica.Spec.InitContainers)
	share(&pod.Spec.NodeSelector, &replica.Spec.NodeSelector)
	share(&pod.Spec.Affinity, &replica.Spec.Affinity)
	share(&pod.Spec.Tolerations, &replica.Spec.Tolerations)
	share(&pod.Spec.TopologySpreadConstraints, &replica.Spec.TopologySpreadConstraints)
	share(&pod.Spec.Volumes, &replica.Spec.Volumes)
}

func share[T any](field, known *T) (equal bool) {
	if equal = reflect.DeepEqual(field, known); equal {
		*field = *known
	}
	return equal
}
