package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Relations are a pod's hard rules about other pods. A check against an empty node cannot show that they are met.
type Relations struct {
	Affinity, AntiAffinity []corev1.PodAffinityTerm
	Spread                 []corev1.TopologySpreadConstraint
	HostPorts              []HostPort
}

// RelationsOf leaves out the rules that are only preferences.
func RelationsOf(spec *corev1.PodSpec) Relations {
	r := Relations{HostPorts: HostPorts(spec)}
	if a := spec.Affinity; a != nil && a.PodAffinity != nil {
		r.Affinity = a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if a := spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		r.AntiAffinity = a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	for _, spread := range spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			r.Spread = append(r.Spread, spread)
		}
	}
	return r
}

// HasAntiAffinity reports whether a pod has required anti-affinity to other pods.
func HasAntiAffinity(spec *corev1.PodSpec) bool { return len(RelationsOf(spec).AntiAffinity) > 0 }

// PodIdentity is what an affinity term selects a pod by.
type PodIdentity struct {
	Namespace string            `json:"namespace"`
	Labels    map[string]string `json:"labels,omitempty"`
}

// IdentityOf returns a pod's namespace and labels.
func IdentityOf(pod *corev1.Pod) PodIdentity {
	return PodIdentity{Namespace: pod.Namespace, Labels: pod.Labels}
}

// Term is a pod affinity or anti-affinity term, with the namespace of the pod that has it.
type Term struct {
	corev1.PodAffinityTerm

	Namespace string `json:"namespace"`
}

// MaySelect reports whether the term could select one of the pods.
// It takes a namespace selector to match every namespace, so it errs only towards yes.
func (t *Term) MaySelect(pods ...PodIdentity) bool {
	var selector labels.Selector
	for _, pod := range pods {
		ownNamespace := len(t.Namespaces) == 0 && pod.Namespace == t.Namespace
		if !ownNamespace && t.NamespaceSelector == nil && !slices.Contains(t.Namespaces, pod.Namespace) {
			continue
		}
		// Parsing a selector is slow, and most pods lack a label that it names.
		if t.LabelSelector == nil || lacksLabel(pod.Labels, t.LabelSelector) {
			continue
		}
		if selector == nil {
			var err error
			if selector, err = metav1.LabelSelectorAsSelector(t.LabelSelector); err != nil {
				return true
			}
		}
		if selector.Matches(labels.Set(pod.Labels)) {
			return true
		}
	}
	return false
}

func lacksLabel(podLabels map[string]string, selector *metav1.LabelSelector) bool {
	for key, want := range selector.MatchLabels {
		if podLabels[key] != want {
			return true
		}
	}
	return slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
		_, has := podLabels[r.Key]
		return !has && (r.Operator == metav1.LabelSelectorOpIn || r.Operator == metav1.LabelSelectorOpExists)
	})
}
