package webhook

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/client-go/kubernetes"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/steering"
)

// WatchSteering returns a function that reports whether a syncer in the namespace steers the autoscaler.
// Readiness does not wait for the watch: without the signal, pods only get no first hold.
func WatchSteering(runner kube.Runner, client kubernetes.Interface, namespace string) func(now time.Time) bool {
	signals := kube.Leases.In(namespace).Named(steering.SignalName).Cache(client)
	runner.Keep(signals.RunWithContext)
	return func(now time.Time) bool {
		return steering.StateOf(signals.Find(namespace, steering.SignalName), now).Steers()
	}
}

// holdAnnotations returns the annotations that a routed pod is to be stored with. A hold that the pod arrives with is removed:
// it was copied from an older pod, and would delay this one by that pod's age. In a second review it is the first review's.
func (h *Handler) holdAnnotations(cfg *config.Config, pod *corev1.Pod, decision *routing.Decision, now time.Time) map[string]string {
	annotations := steering.WithoutHold(pod.Annotations)
	if h.Steers == nil || !cfg.Wake.IsEnabled() || !h.needsFirstHold(pod, decision) || !h.Steers(now) {
		return annotations
	}
	if held := steering.WithFirstHold(annotations); validation.ValidateAnnotationsSize(held) == nil {
		return held
	}
	return annotations
}

// needsFirstHold reports whether the syncer could make a better choice for the pod than the autoscaler, which would act at once.
func (h *Handler) needsFirstHold(pod *corev1.Pod, decision *routing.Decision) bool {
	if decision.Outcome == routing.Untouched || decision.Outcome == routing.Audited || steering.ObstacleOf(pod) != "" {
		return false
	}
	return (fit.AsksForDevice(pod) || len(decision.Pool.Preferences()) > 0) &&
		!slices.ContainsFunc(h.cluster.PodVolumes(pod), steering.VolumeIsObstacle)
}
