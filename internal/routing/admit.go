package routing

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/nodewake/nodewake/internal/config"
)

// ownAnnotations are those that a review writes. Each review replaces all of them.
var ownAnnotations = []string{RoutedAnnotation, NotPinnedAnnotation, WouldRouteAnnotation, WouldNotPinAnnotation, AddedAnnotation}

// Admit routes a pod that is being created, and returns the pod as it should be stored.
//
// The API server asks again if a later webhook changes the pod. Admit therefore first withdraws what the pod's record
// says was added, and decides afresh. The caller must pass a pod whose creator supplied the record through WithoutRecord.
func Admit(cfg *config.Config, pod *corev1.Pod, cluster *Cluster, now time.Time) (*corev1.Pod, Decision) {
	earlier, found := Recorded(pod)
	if pool := cfg.Pool(pod.Labels[PinnedLabel]); !found && pool != nil {
		earlier.NodeSelector = pool.NodeSelector
	}
	bare, withdrawn := earlier.Withdrawn(pod)
	bare.Annotations, bare.Labels = withoutKeys(bare.Annotations, ownAnnotations...), withoutKeys(bare.Labels, PinnedLabel)

	var d Decision
	if kept := deviceTolerations(bare, withdrawn.Tolerations); len(kept) > 0 {
		d = routeKeeping(kept, cfg, bare, cluster, now)
	} else {
		d = Route(cfg, bare, cluster, now)
	}
	if d.Annotations[RoutedAnnotation] != "" {
		d.Annotations[AddedAnnotation] = d.record()
	}
	if !hasRoom(bare, d.Annotations) {
		d.recordByLabel(bare)
	}

	admitted := d.Applied(bare)
	if found && withdrawn.record() == d.record() {
		// The decision is the same. Keep the order of the pod's lists, so that there is nothing to patch.
		admitted.Spec = pod.Spec
	}
	return admitted, d
}

// WithoutRecord returns the pod without its record of additions. All of its spec then counts as the user's own.
func WithoutRecord(original *corev1.Pod) *corev1.Pod {
	pod := *original
	pod.Annotations, pod.Labels = withoutKeys(pod.Annotations, AddedAnnotation), withoutKeys(pod.Labels, PinnedLabel)
	return &pod
}

// deviceTolerations returns the withdrawn tolerations that must stay because they are for a device that the pod asks for.
// On EKS the API server gives a pod those itself, but it has not if it found ours there.
func deviceTolerations(pod *corev1.Pod, withdrawn []corev1.Toleration) []corev1.Toleration {
	if len(withdrawn) == 0 {
		return nil
	}
	resources := resourceNames(&pod.Spec)
	return slices.DeleteFunc(slices.Clone(withdrawn), func(t corev1.Toleration) bool { return !slices.Contains(resources, t.Key) })
}

// routeKeeping decides for the pod as if it had the kept tolerations, and lists them among the additions.
func routeKeeping(kept []corev1.Toleration, cfg *config.Config, pod *corev1.Pod, cluster *Cluster, now time.Time) Decision {
	d := Route(cfg, (&Additions{Tolerations: kept}).Applied(pod), cluster, now)
	if d.Annotations[RoutedAnnotation] != "" {
		kept = slices.Concat(d.Pool.Tolerations, kept)
	}
	d.Tolerations = missingTolerations(pod.Spec.Tolerations, kept)
	return d
}

// recordByLabel is for a pod that has no room for AddedAnnotation. It changes the pod's labels.
func (d *Decision) recordByLabel(pod *corev1.Pod) {
	delete(d.Annotations, AddedAnnotation)
	if !hasRoom(pod, d.Annotations) {
		d.Annotations = nil
	}
	switch {
	case len(d.NodeSelector) == 0:
	case maps.Equal(d.NodeSelector, d.Pool.NodeSelector):
		pod.Labels = merged(pod.Labels, map[string]string{PinnedLabel: d.Pool.Name})
	default:
		// The label cannot say which part of the selector is the user's, so the pin could never be withdrawn.
		d.Outcome, d.NodeSelector, d.Preference = Preferred, nil, missingPreference(&pod.Spec, d.Pool.NodeSelector)
	}
}

// hasRoom reports whether the API server would accept the pod with these annotations added.
func hasRoom(pod *corev1.Pod, annotations map[string]string) bool {
	size := 0
	for _, entries := range [...]map[string]string{pod.Annotations, annotations} {
		for key, value := range entries {
			size += len(key) + len(value)
		}
	}
	return size <= validation.TotalAnnotationSizeLimitB
}
