package webhook

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/routing"
)

// podView is the part of a pod that routing and the patch depend on.
type podView struct {
	Metadata struct {
		Name            string            `json:"name"`
		Labels          map[string]string `json:"labels"`
		Annotations     *annotationsView  `json:"annotations"`
		OwnerReferences []struct {
			Kind string `json:"kind"`
		} `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		Containers        []containerView                   `json:"containers"`
		InitContainers    []containerView                   `json:"initContainers"`
		Resources         *requirements                     `json:"resources"`
		Overhead          quantities                        `json:"overhead"`
		ResourceClaims    []corev1.PodResourceClaim         `json:"resourceClaims"`
		NodeName          string                            `json:"nodeName"`
		NodeSelector      map[string]string                 `json:"nodeSelector"`
		Affinity          *corev1.Affinity                  `json:"affinity"`
		Tolerations       []corev1.Toleration               `json:"tolerations"`
		Spread            []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints"`
		SchedulingGates   []corev1.PodSchedulingGate        `json:"schedulingGates"`
		SchedulerName     string                            `json:"schedulerName"`
		PriorityClassName string                            `json:"priorityClassName"`
		RuntimeClassName  *string                           `json:"runtimeClassName"`
		Volumes           []struct {
			Claim *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim"`
		} `json:"volumes"`
	} `json:"spec"`
}

// annotationsView holds the annotations that routing reads or writes. The others can be most of a pod.
type annotationsView struct {
	Mirror      *string `json:"kubernetes.io/config.mirror"`
	Routed      *string `json:"nodewake.io/routed-to"`
	NotPinned   *string `json:"nodewake.io/not-pinned"`
	WouldRoute  *string `json:"nodewake.io/would-route-to"`
	WouldNotPin *string `json:"nodewake.io/would-not-pin"`
}

// known is nil only if the pod has no map of annotations at all.
func (v *annotationsView) known() map[string]string {
	if v == nil {
		return nil
	}
	known := map[string]string{}
	note := func(key string, value *string) {
		if value != nil {
			known[key] = *value
		}
	}
	note(corev1.MirrorPodAnnotationKey, v.Mirror)
	note(routing.RoutedAnnotation, v.Routed)
	note(routing.NotPinnedAnnotation, v.NotPinned)
	note(routing.WouldRouteAnnotation, v.WouldRoute)
	note(routing.WouldNotPinAnnotation, v.WouldNotPin)
	return known
}

type containerView struct {
	Image         string                         `json:"image"`
	Resources     requirements                   `json:"resources"`
	RestartPolicy *corev1.ContainerRestartPolicy `json:"restartPolicy"`
}

// empty readies the view for another pod, and keeps the memory of its usual lists.
func (v *podView) empty() {
	labels, owners, spec := v.Metadata.Labels, v.Metadata.OwnerReferences, v.Spec
	*v = podView{}
	if len(labels) <= maxReused {
		clear(labels)
		v.Metadata.Labels = labels
	}
	v.Metadata.OwnerReferences, v.Spec.Volumes, v.Spec.Tolerations = emptied(owners), emptied(spec.Volumes), emptied(spec.Tolerations)
	v.Spec.Containers, v.Spec.InitContainers = emptied(spec.Containers), emptied(spec.InitContainers)
}

// maxReused keeps one odd pod from leaving long lists behind.
const maxReused = 32

// emptied also clears the spare items, since a decoder fills in what it finds there.
func emptied[T any](list []T) []T {
	if cap(list) > maxReused {
		return nil
	}
	clear(list[:cap(list)])
	return list[:0]
}

// copyTo overwrites the pod, and reuses its lists.
func (v *podView) copyTo(pod *corev1.Pod, namespace string) {
	meta, spec := &v.Metadata, &v.Spec
	*pod = corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: meta.Name, Namespace: namespace, Labels: meta.Labels, Annotations: meta.Annotations.known(), OwnerReferences: emptied(pod.OwnerReferences),
		},
		Spec: corev1.PodSpec{
			Containers: containers(pod.Spec.Containers, spec.Containers), InitContainers: containers(pod.Spec.InitContainers, spec.InitContainers),
			Resources: (*corev1.ResourceRequirements)(spec.Resources), Overhead: spec.Overhead.list(), ResourceClaims: spec.ResourceClaims,
			NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
			TopologySpreadConstraints: spec.Spread, SchedulingGates: spec.SchedulingGates, SchedulerName: spec.SchedulerName,
			PriorityClassName: spec.PriorityClassName, RuntimeClassName: spec.RuntimeClassName,
		},
	}
	for _, owner := range meta.OwnerReferences {
		pod.OwnerReferences = append(pod.OwnerReferences, metav1.OwnerReference{Kind: owner.Kind})
	}
	for _, volume := range spec.Volumes {
		if volume.Claim != nil {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: volume.Claim}})
		}
	}
}

func containers(reused []corev1.Container, views []containerView) []corev1.Container {
	full := slices.Grow(emptied(reused), len(views))[:len(views)]
	for i, view := range views {
		full[i].Image, full[i].Resources, full[i].RestartPolicy = view.Image, corev1.ResourceRequirements(view.Resources), view.RestartPolicy
	}
	return full
}
