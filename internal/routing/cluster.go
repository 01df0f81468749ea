package routing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/nodewake/nodewake/internal/inventory"
)

// Lookup finds an object, or returns nil. A nil Lookup finds nothing.
type Lookup[T any] func(namespace, name string) *T

// Find calls the lookup, which may be nil.
func (l Lookup[T]) Find(namespace, name string) *T {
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

	// StorageClasses and UnboundVolumes show where a claim that has no volume yet will get one. Set both or neither.
	StorageClasses func() []*storagev1.StorageClass
	// UnboundVolumes returns the volumes of one class that UnboundClass reports as unbound.
	UnboundVolumes func(class string) []*corev1.PersistentVolume
}

// NamespaceLabels returns a namespace's labels or, if it is unknown, the one that every namespace has.
func (c *Cluster) NamespaceLabels(name string) map[string]string {
	if namespace := c.Namespaces.Find("", name); namespace != nil {
		return namespace.Labels
	}
	return map[string]string{corev1.LabelMetadataName: name}
}

// claimsDevice reports whether one of the pod's DRA claims asks for a device of one of the classes.
func (c *Cluster) claimsDevice(pod *corev1.Pod, classes []string) bool {
	for _, reference := range pod.Spec.ResourceClaims {
		for _, request := range c.DeviceRequests(pod.Namespace, reference) {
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

// DeviceRequests returns what one of a pod's DRA claims asks for. It is empty if the claim or its template is unknown.
func (c *Cluster) DeviceRequests(namespace string, reference corev1.PodResourceClaim) []resourcev1.DeviceRequest {
	if name := reference.ResourceClaimName; name != nil {
		if claim := c.DeviceClaims.Find(namespace, *name); claim != nil {
			return claim.Spec.Devices.Requests
		}
	}
	if name := reference.ResourceClaimTemplateName; name != nil {
		if template := c.DeviceClaimTemplates.Find(namespace, *name); template != nil {
			return template.Spec.Spec.Devices.Requests
		}
	}
	return nil
}
