package routing

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

// Lookup finds an object, or returns nil. A nil Lookup finds nothing.
type Lookup[T any] func(namespace, name string) *T

func (l Lookup[T]) find(namespace, name string) *T {
	if l == nil {
		return nil
	}
	return l(namespace, name)
}

// Cluster is what routing may know beyond the pod. The zero value knows nothing and verifies nothing.
type Cluster struct {
	// OwnNamespace is where nodewake runs.
	OwnNamespace string
	// Inventory turns verification on. It may return nil.
	Inventory func() *inventory.Inventory

	Namespaces           Lookup[corev1.Namespace]
	VolumeClaims         Lookup[corev1.PersistentVolumeClaim]
	Volumes              Lookup[corev1.PersistentVolume]
	DeviceClaims         Lookup[resourcev1.ResourceClaim]
	DeviceClaimTemplates Lookup[resourcev1.ResourceClaimTemplate]
}

// NamespaceLabels returns a namespace's labels or, if it is unknown, the one that every namespace has.
func (c *Cluster) NamespaceLabels(name string) map[string]string {
	if namespace := c.Namespaces.find("", name); namespace != nil {
		return namespace.Labels
	}
	return map[string]string{corev1.LabelMetadataName: name}
}

// Prepare readies a pod, with the zones of its bound volumes, for checks against nodes.
func (c *Cluster) Prepare(pod *corev1.Pod) *fit.Pod { return fit.NewPod(pod, c.BoundVolumes(pod)...) }

// BoundVolumes returns the volumes that the pod's claims are bound to.
func (c *Cluster) BoundVolumes(pod *corev1.Pod) []fit.Volume {
	var bound []fit.Volume
	for i := range pod.Spec.Volumes {
		name := claimName(pod, &pod.Spec.Volumes[i])
		if name == "" {
			continue
		}
		claim := c.VolumeClaims.find(pod.Namespace, name)
		if claim == nil || claim.Spec.VolumeName == "" {
			continue
		}
		if volume := c.Volumes.find("", claim.Spec.VolumeName); volume != nil {
			bound = append(bound, fit.Volume{Claim: name, Affinity: volumeAffinity(volume)})
		}
	}
	return bound
}

func claimName(pod *corev1.Pod, volume *corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return pod.Name + "-" + volume.Name
	default:
		return ""
	}
}

// volumeAffinity also reads the zone label by which volumes were placed before they had node affinity.
func volumeAffinity(volume *corev1.PersistentVolume) *corev1.NodeSelector {
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		return affinity.Required
	}
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone} {
		if zones := volume.Labels[key]; zones != "" {
			in := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: strings.Split(zones, "__")}
			return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{in}}}}
		}
	}
	return nil
}

// claimsDevice reports whether one of the pod's DRA claims asks for a device of one of the classes.
func (c *Cluster) claimsDevice(pod *corev1.Pod, classes []string) bool {
	for _, reference := range pod.Spec.ResourceClaims {
		for _, request := range c.deviceRequests(pod.Namespace, reference) {
			if request.Exactly != nil && slices.Contains(classes, request.Exactly.DeviceClassName) {
				return true
			}
			for _, alternative := range request.FirstAvailable {
				if slices.Contains(classes, alternative.DeviceClassName) {
					return true
				}
			}
		}
	}
	return false
}

func (c *Cluster) deviceRequests(namespace string, reference corev1.PodResourceClaim) []resourcev1.DeviceRequest {
	if name := reference.ResourceClaimName; name != nil {
		if claim := c.DeviceClaims.find(namespace, *name); claim != nil {
			return claim.Spec.Devices.Requests
		}
	}
	if name := reference.ResourceClaimTemplateName; name != nil {
		if template := c.DeviceClaimTemplates.find(namespace, *name); template != nil {
			return template.Spec.Spec.Devices.Requests
		}
	}
	return nil
}
