package routing

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/fit"
)

// preferenceWeight is the most that Kubernetes allows.
const preferenceWeight = 100

// Additions is what routing adds to a pod. It holds nothing that the pod had before.
type Additions struct {
	NodeSelector map[string]string               `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration             `json:"tolerations,omitempty"`
	Preference   *corev1.PreferredSchedulingTerm `json:"preference,omitempty"`
	Annotations  map[string]string               `json:"annotations,omitempty"`
}

// Applied returns the pod with the additions. The two share whatever did not change.
func (a *Additions) Applied(original *corev1.Pod) *corev1.Pod {
	pod := *original
	pod.Annotations = merged(pod.Annotations, a.Annotations)
	pod.Spec.NodeSelector = merged(pod.Spec.NodeSelector, a.NodeSelector)
	pod.Spec.Tolerations = append(slices.Clip(pod.Spec.Tolerations), a.Tolerations...)
	if a.Preference != nil {
		pod.Spec.Affinity = withPreferences(&pod.Spec, append(slices.Clip(Preferences(&pod.Spec)), *a.Preference))
	}
	return &pod
}

// withPreferences returns a copy of the pod's affinity that has these preferred terms for nodes.
func withPreferences(spec *corev1.PodSpec, terms []corev1.PreferredSchedulingTerm) *corev1.Affinity {
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	affinity.NodeAffinity = &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution:  fit.RequiredAffinity(spec),
		PreferredDuringSchedulingIgnoredDuringExecution: terms,
	}
	return &affinity
}

func merged(base, more map[string]string) map[string]string {
	switch {
	case len(more) == 0:
		return base
	case len(base) == 0:
		return more
	}
	base = maps.Clone(base)
	maps.Copy(base, more)
	return base
}

// missingEntries returns the part of want that is not in have. That may be want itself.
func missingEntries(have, want map[string]string) map[string]string {
	missing := want
	for key, present := range have {
		if value, ok := want[key]; ok && present == value {
			if len(missing) == len(want) {
				missing = maps.Clone(want)
			}
			delete(missing, key)
		}
	}
	return missing
}

func missingTolerations(have, want []corev1.Toleration) []corev1.Toleration {
	var missing []corev1.Toleration
	for _, wanted := range want {
		coversWanted := func(t corev1.Toleration) bool { return covers(t, wanted) }
		if !slices.ContainsFunc(have, coversWanted) && !slices.ContainsFunc(missing, coversWanted) {
			missing = append(missing, wanted)
		}
	}
	return missing
}

// covers reports whether wide tolerates every taint that narrow does. It ignores tolerationSeconds.
func covers(wide, narrow corev1.Toleration) bool {
	isEqual := func(t corev1.Toleration) bool { return t.Operator == "" || t.Operator == corev1.TolerationOpEqual }
	if wide.Effect != "" && wide.Effect != narrow.Effect {
		return false
	}
	if wide.Operator == corev1.TolerationOpExists {
		return wide.Key == "" || wide.Key == narrow.Key
	}
	return isEqual(wide) && isEqual(narrow) && wide.Key == narrow.Key && wide.Value == narrow.Value
}

// Preferences returns the terms of a pod's preferred node affinity.
func Preferences(spec *corev1.PodSpec) []corev1.PreferredSchedulingTerm {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
}

// missingPreference returns a preference for the selector's nodes, unless the pod has one at any weight.
func missingPreference(spec *corev1.PodSpec, selector map[string]string) *corev1.PreferredSchedulingTerm {
	var wanted []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		values := []string{selector[key]}
		wanted = append(wanted, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
	}
	same := func(a, b corev1.NodeSelectorRequirement) bool {
		return a.Key == b.Key && a.Operator == b.Operator && slices.Equal(a.Values, b.Values)
	}
	for _, term := range Preferences(spec) {
		if len(term.Preference.MatchFields) == 0 && slices.EqualFunc(term.Preference.MatchExpressions, wanted, same) {
			return nil
		}
	}
	return &corev1.PreferredSchedulingTerm{Weight: preferenceWeight, Preference: corev1.NodeSelectorTerm{MatchExpressions: wanted}}
}
