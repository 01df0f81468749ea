package steering

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/fit"
)

// Obstacle is something in a pod that leaves it to the autoscaler alone.
type Obstacle string

// The obstacles that a pod's own fields can show.
const (
	OtherScheduler      Obstacle = "OtherScheduler"
	BoundToNode         Obstacle = "BoundToNode"
	Gated               Obstacle = "Gated"
	ProvisioningRequest Obstacle = "ProvisioningRequest"
	HostPorts           Obstacle = "HostPorts"
	PodAffinity         Obstacle = "PodAffinity"
	RequiredSpread      Obstacle = "RequiredSpread"
)

var obstacleMessages = map[Obstacle]string{
	OtherScheduler:      "it uses another scheduler",
	BoundToNode:         "it is meant for one particular node",
	Gated:               "it has scheduling gates",
	ProvisioningRequest: "a ProvisioningRequest gets its nodes",
	HostPorts:           "it uses host ports",
	PodAffinity:         "it has required affinity or anti-affinity to other pods",
	RequiredSpread:      "it has a required topology spread",
}

// Message completes the sentence "nodewake does not steer the pod, because ...".
func (o Obstacle) Message() string { return obstacleMessages[o] }

var provisioningRequestAnnotations = []string{
	"autoscaling.x-k8s.io/consume-provisioning-request",
	"cluster-autoscaler.kubernetes.io/consume-provisioning-request",
}

// UsesProvisioningRequest reports whether the pod is to run on nodes that a ProvisioningRequest asks for.
func UsesProvisioningRequest(pod *corev1.Pod) bool {
	return slices.ContainsFunc(provisioningRequestAnnotations, func(key string) bool { return pod.Annotations[key] != "" })
}

// ObstacleOf returns why no stand-in can speak for the pod, or nothing. It also works on a pod that is being created.
// The caller must check what depends on other objects or on the pod's status: claims, priority and the groups that it fits.
func ObstacleOf(pod *corev1.Pod) Obstacle {
	spec, relations := &pod.Spec, fit.RelationsOf(&pod.Spec)
	switch {
	case spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName:
		return OtherScheduler
	case spec.NodeName != "" || fit.IsDaemon(pod):
		return BoundToNode
	case len(spec.SchedulingGates) > 0:
		return Gated
	case UsesProvisioningRequest(pod):
		return ProvisioningRequest
	case len(relations.HostPorts) > 0:
		return HostPorts
	case len(relations.Affinity)+len(relations.AntiAffinity) > 0:
		return PodAffinity
	case len(relations.Spread) > 0:
		return RequiredSpread
	default:
		return ""
	}
}

// VolumeIsObstacle reports whether a claim limits where its pod can run, and is not bound yet. A stand-in cannot carry that limit.
func VolumeIsObstacle(volume fit.Volume) bool {
	return volume.Binding != fit.Bound && !volume.Anywhere()
}
