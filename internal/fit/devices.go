package fit

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
)

// AsksForDevice reports whether the pod requests an accelerator, or has a DRA claim.
func AsksForDevice(pod *corev1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 || accelerator.DeviceIn(corev1.ResourceList(RequestsOf(pod))) != ""
}

// LacksExtendedResource reports whether a real node offers none of some resource, such as an accelerator or EFA,
// that its plugins are expected to add.
func LacksExtendedResource(node *corev1.Node, expected *Node) bool {
	for name, quantity := range expected.Allocatable {
		if offered := node.Status.Allocatable[name]; IsExtended(name) && quantity.Sign() > 0 && offered.IsZero() {
			return true
		}
	}
	return false
}
