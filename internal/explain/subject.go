package explain

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/workload"
)

// Subject is a pod to explain.
type Subject struct {
	Details

	// Kind is that of the pod or workload, which gives the pod its name.
	Kind string
	Pod  *corev1.Pod
	// Live is set for a pod that exists, and so can no longer be given a selector.
	Live bool

	// foldable is set for a live pod that was not asked for by name.
	foldable bool
	// source is the workload that a template comes from. Its roles share the groups' maximums.
	source *workload.Object
	// unread says why the pod cannot be known. Pod then has only a name.
	unread string
}

// Details says which pods a subject stands for.
type Details struct {
	// Workload is the KIND/NAME through which a live pod was found.
	Workload string `json:"workload,omitempty"`
	// Role is the pod's part in a workload that has several kinds of pod.
	Role string `json:"role,omitempty"`
	// Replicas is set for a template.
	Replicas *workload.Replicas `json:"replicas,omitempty"`
	// LikePods names the other live pods that have the same needs and get the same verdict.
	LikePods []string `json:"likePods,omitempty"`
	// Nodes counts what the replicas, or the like pods, need.
	Nodes *NodeCount `json:"nodes,omitempty"`
	// Notes say what may be missing from a template.
	Notes []string `json:"notes,omitempty"`
}
