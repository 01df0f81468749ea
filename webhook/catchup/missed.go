package catchup

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
)

// Annotation names the pool on a pod that got its tolerations late, and no node selector.
const Annotation = "nodewake.io/caught-up"

// reviewed also counts a review in audit mode: that pod was meant to stay as it is.
func reviewed(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, routing.RoutedAnnotation) ||
		metav1.HasAnnotation(pod.ObjectMeta, routing.WouldRouteAnnotation)
}

// missing returns the tolerations that a review would have given the pod. Pods from before
// the install get none: a forgotten pod could then wake a costly node.
func missing(cfg *config.Config, pod *corev1.Pod, cluster *routing.Cluster, installed time.Time) (pool string, _ []corev1.Toleration) {
	if reviewed(pod) || pod.DeletionTimestamp != nil || pod.CreationTimestamp.Time.Before(installed) {
		return "", nil
	}
	// One pool's tolerations are enough, whatever becomes of the pod's labels or the config.
	if metav1.HasAnnotation(pod.ObjectMeta, Annotation) {
		return "", nil
	}
	decision := routing.Route(cfg, pod, cluster, time.Time{})
	if len(decision.Tolerations) == 0 {
		return "", nil
	}
	return decision.Pool.Name, decision.Tolerations
}

// mergePatch replaces the whole list of tolerations. Its resourceVersion makes the API
// server refuse it if the pod has changed since that list was read.
type mergePatch struct {
	Metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Tolerations []corev1.Toleration `json:"tolerations"`
	} `json:"spec"`
}

func patch(pod *corev1.Pod, pool string, tolerations []corev1.Toleration) (p mergePatch) {
	p.Metadata.ResourceVersion = pod.ResourceVersion
	p.Metadata.Annotations = map[string]string{Annotation: pool}
	p.Spec.Tolerations = slices.Concat(pod.Spec.Tolerations, tolerations)
	return p
}

// trim drops what only a pin depends on, and nearly all of a pod that had its review.
func trim(pod *corev1.Pod) *corev1.Pod {
	pod.Status = corev1.PodStatus{}
	if reviewed(pod) {
		pod.Labels, pod.OwnerReferences, pod.Spec = nil, nil, corev1.PodSpec{}
		return pod
	}
	pod.Spec.Volumes, pod.Spec.TopologySpreadConstraints, pod.Spec.Overhead = nil, nil, nil
	if affinity := pod.Spec.Affinity; affinity != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	return pod
}
