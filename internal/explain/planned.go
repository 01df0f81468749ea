package explain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/workload"
)

// plannedObjects are those in the input that run no pods, but bear on where pods can run.
type plannedObjects struct {
	workload.Admission

	namespaces           []*corev1.Namespace
	volumes              []*corev1.PersistentVolume
	volumeClaims         []*corev1.PersistentVolumeClaim
	storageClasses       []*storagev1.StorageClass
	deviceClaims         []*resourcev1.ResourceClaim
	deviceClaimTemplates []*resourcev1.ResourceClaimTemplate
}

func (p *plannedObjects) add(o *workload.Object) error {
	switch o.GroupKind.String() {
	case "Namespace":
		return addTo(&p.namespaces, o, "")
	case "PersistentVolume":
		return addTo(&p.volumes, o, "")
	case "PersistentVolumeClaim":
		return addTo(&p.volumeClaims, o, o.Namespace)
	case "StorageClass.storage.k8s.io":
		return addTo(&p.storageClasses, o, "")
	case "ResourceClaim.resource.k8s.io":
		return addTo(&p.deviceClaims, o, o.Namespace)
	case "ResourceClaimTemplate.resource.k8s.io":
		return addTo(&p.deviceClaimTemplates, o, o.Namespace)
	case "LimitRange":
		return addTo(&p.LimitRanges, o, o.Namespace)
	case "RuntimeClass.node.k8s.io":
		return addTo(&p.RuntimeClasses, o, "")
	case "PriorityClass.scheduling.k8s.io":
		return addTo(&p.PriorityClasses, o, "")
	default:
		return nil
	}
}

func addTo[T any, P interface {
	*T
	metav1.Object
}](objects *[]*T, o *workload.Object, namespace string) error {
	object := P(new(T))
	if err := o.Into(object); err != nil {
		return err
	}
	object.SetNamespace(namespace)
	// Set what the cluster would set soon after the object is created.
	switch object := any(object).(type) {
	case *corev1.Namespace:
		metav1.SetMetaDataLabel(&object.ObjectMeta, corev1.LabelMetadataName, object.Name)
	case *corev1.PersistentVolume:
		object.Status.Phase = cmp.Or(object.Status.Phase, corev1.VolumeAvailable)
	}
	*objects = append(*objects, object)
	return nil
}

// Over returns the cluster as it will be once the manifests' namespaces, claims, volumes and classes are applied.
func (m *Manifests) Over(cluster routing.Cluster) routing.Cluster {
	p := &m.planned
	cluster.Namespaces = firstOf(kube.Index(p.namespaces), cluster.Namespaces)
	cluster.DeviceClaims = firstOf(kube.Index(p.deviceClaims), cluster.DeviceClaims)
	cluster.DeviceClaimTemplates = firstOf(kube.Index(p.deviceClaimTemplates), cluster.DeviceClaimTemplates)
	if cluster.VolumeClaims == nil {
		// Nothing is known of the cluster's storage.
		return cluster
	}
	// A claim that exists already keeps its volume.
	live := cluster
	cluster.VolumeClaims = firstOf(live.VolumeClaims, kube.Index(p.volumeClaims))
	cluster.Volumes = firstOf(live.Volumes, kube.Index(p.volumes))
	if live.StorageClasses != nil {
		cluster.StorageClasses = func() []*storagev1.StorageClass { return slices.Concat(p.storageClasses, live.StorageClasses()) }
		cluster.UnboundVolumes = func(class string) []*corev1.PersistentVolume {
			return slices.Concat(live.UnboundVolumes(class), slices.DeleteFunc(slices.Clone(p.volumes), func(v *corev1.PersistentVolume) bool {
				own, unbound := routing.UnboundClass(v)
				return !unbound || own != class || cluster.Volumes("", v.Name) != v
			}))
		}
	}
	return cluster
}

func firstOf[T any](first, second routing.Lookup[T]) routing.Lookup[T] {
	return func(namespace, name string) *T {
		if object := first.Find(namespace, name); object != nil {
			return object
		}
		return second.Find(namespace, name)
	}
}
