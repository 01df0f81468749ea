// Package routing decides which pool a pod belongs to, and what must be added to send it there.
package routing

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
)

// The label that people set, and the annotations that routing writes.
const (
	PoolLabel             = "nodewake.io/pool"
	RoutedAnnotation      = "nodewake.io/routed-to"
	NotPinnedAnnotation   = "nodewake.io/not-pinned"
	WouldRouteAnnotation  = "nodewake.io/would-route-to"
	WouldNotPinAnnotation = "nodewake.io/would-not-pin"
)

// Outcome is what routing does with a pod.
type Outcome string

// The outcomes.
const (
	Untouched Outcome = "untouched"
	Pinned    Outcome = "pinned"
	Preferred Outcome = "preferred"
	// NotPinned is a preference in place of a pin that was unsafe.
	NotPinned Outcome = "not_pinned"
	// Audited is an annotation in place of any of the three above.
	Audited Outcome = "audited"
)

// Decision is the result of routing one pod.
type Decision struct {
	Outcome Outcome
	// Pool is the pool that matched, even if the pod is left untouched. It is nil if none did.
	Pool *config.Pool
	// Rule is what chose the pool.
	Rule Rule
	// Reason says why the pod is untouched or not pinned.
	Reason string
	// Hazard is why a pin was withheld.
	Hazard Hazard
	// Warning is for whoever creates the pod.
	Warning string
	Additions
}

// Route decides for one pod, which must carry its namespace. It changes neither pod nor config.
func Route(cfg *config.Config, pod *corev1.Pod, cluster *Cluster, now time.Time) Decision {
	if reason := exemption(pod, cluster.OwnNamespace); reason != "" {
		return Decision{Outcome: Untouched, Reason: reason}
	}
	d := choosePool(cfg, pod, cluster)
	pool := d.Pool
	if pool == nil {
		return d
	}
	d.Reason = Contradiction(&pod.Spec, pool.NodeSelector)
	if d.Reason != "" {
		return d
	}

	d.Outcome = Pinned
	d.Tolerations = missingTolerations(pod.Spec.Tolerations, pool.Tolerations)
	d.NodeSelector = missingEntries(pod.Spec.NodeSelector, pool.NodeSelector)
	if pool.Placement == config.Preferred {
		d.Outcome = Preferred
	} else if len(d.NodeSelector) > 0 {
		d.Hazard, d.Reason = hazard(pod, &d, cluster, now)
		if d.Hazard != "" {
			d.Outcome = NotPinned
			d.Warning = fmt.Sprintf("nodewake: not pinned to pool %q: %s", pool.Name, d.Reason)
		}
	}
	if d.Outcome != Pinned && len(d.NodeSelector) > 0 {
		d.NodeSelector, d.Preference = nil, missingPreference(&pod.Spec, pool.NodeSelector)
	}

	routed, notPinned := RoutedAnnotation, NotPinnedAnnotation
	if cfg.Mode == config.Audit {
		d.Outcome, d.Additions, d.Warning = Audited, Additions{}, ""
		routed, notPinned = WouldRouteAnnotation, WouldNotPinAnnotation
	}
	annotations := map[string]string{routed: pool.Name}
	if d.Hazard != "" {
		annotations[notPinned] = d.Reason
	}
	d.Annotations = missingEntries(pod.Annotations, annotations)
	return d
}

// Contradiction says how the pod's own selector or affinity excludes nodes with these labels. It is empty if they do not.
func Contradiction(spec *corev1.PodSpec, selector map[string]string) string {
	for key, have := range spec.NodeSelector {
		if want, ok := selector[key]; ok && have != want {
			return "its own nodeSelector contradicts the pool's"
		}
	}
	required := fit.RequiredAffinity(spec)
	if required == nil {
		return ""
	}
	allowsPool := func(term corev1.NodeSelectorTerm) bool {
		empty := len(term.MatchExpressions)+len(term.MatchFields) == 0
		return !empty && !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			_, known := selector[r.Key]
			return known && !fit.Satisfies(selector, r)
		})
	}
	if !slices.ContainsFunc(required.NodeSelectorTerms, allowsPool) {
		return "its own node affinity contradicts the pool's nodeSelector"
	}
	return ""
}
