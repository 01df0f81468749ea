package routing

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

const (
	// AddedAnnotation records what the webhook added to the pod's spec, as the JSON of an Additions.
	// It is "{}" if the pod had all of that already.
	AddedAnnotation = "nodewake.io/added"
	// PinnedLabel takes the place of AddedAnnotation on a pod whose annotations are full.
	// It names the pool, and means that the webhook added the whole of the pool's selector.
	PinnedLabel = "nodewake.io/pinned-to"
)

// Recorded returns what the webhook added to the pod's spec, according to AddedAnnotation. The pin is
// nodewake's if the NodeSelector is not empty. Found is false if the pod has no record that can be read,
// which is also the case for a pod that an earlier release routed.
func Recorded(pod *corev1.Pod) (added Additions, found bool) {
	record, found := pod.Annotations[AddedAnnotation]
	if !found || len(record) > maxRecordLength || json.Unmarshal([]byte(record), &added) != nil {
		return Additions{}, false
	}
	added.Annotations = nil
	return added, true
}

// maxRecordLength is far more than any pool needs. It bounds the cost of reading a forged record.
const maxRecordLength = 32 << 10

// record returns the value of AddedAnnotation.
func (a *Additions) record() string {
	spec := Additions{NodeSelector: a.NodeSelector, Tolerations: a.Tolerations, Preference: a.Preference}
	encoded, _ := json.Marshal(&spec) // API types always encode.
	return string(encoded)
}

// Withdrawn returns the pod without the additions to its spec, and those of them that it had. What someone
// else has changed since stays, and so does a second copy of a toleration. The pods share whatever did not change.
func (a *Additions) Withdrawn(original *corev1.Pod) (*corev1.Pod, Additions) {
	pod, removed := *original, Additions{}
	for key, value := range a.NodeSelector {
		if present, ok := pod.Spec.NodeSelector[key]; ok && present == value {
			removed.NodeSelector = merged(removed.NodeSelector, map[string]string{key: value})
			pod.Spec.NodeSelector = withoutKeys(pod.Spec.NodeSelector, key)
		}
	}
	for _, toleration := range a.Tolerations {
		if rest, found := withoutItem(pod.Spec.Tolerations, toleration); found {
			pod.Spec.Tolerations, removed.Tolerations = rest, append(removed.Tolerations, toleration)
		}
	}
	if a.Preference != nil {
		if rest, found := withoutItem(Preferences(&pod.Spec), *a.Preference); found {
			pod.Spec.Affinity, removed.Preference = withPreferences(&pod.Spec, rest), a.Preference
		}
	}
	return &pod, removed
}

// withoutKeys copies the map only if it has one of the keys.
func withoutKeys(entries map[string]string, keys ...string) map[string]string {
	for _, key := range keys {
		if _, found := entries[key]; found {
			entries = maps.Clone(entries)
			delete(entries, key)
		}
	}
	return entries
}

// withoutItem returns a copy of the list without the first item that equals the given one.
func withoutItem[T any](list []T, item T) (rest []T, found bool) {
	at := slices.IndexFunc(list, func(other T) bool { return equality.Semantic.DeepEqual(other, item) })
	if at < 0 {
		return list, false
	}
	return slices.Concat(list[:at], list[at+1:]), true
}
