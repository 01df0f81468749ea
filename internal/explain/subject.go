package explain

import (
	corev1 "k8s.io/api/core/v1"
)

// Subject is a pod to explain.
type Subject struct {
	Details

	// Kind is that of the pod or workload, which gives the pod its name.
	Kind string
	Pod  *corev1.Pod
	// Live is set for a pod that exists, and so can no longer be given a selector.
	Live bool
}

// Details says which pods a subject stands for.
type Details struct {
	// Role is the pod's part in a workload that has several kinds of pod.
	Role string `json:"role,omitempty"`
	// LikePods names the other live pods that have the same needs and are in the same state.
	LikePods []string `json:"likePods,omitempty"`
}
