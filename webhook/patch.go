package webhook

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/routing"
)

// operation is a JSON Patch operation. It is always an add.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

type patch []operation

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1").Replace

// newPatch spells the additions for this pod. Adding below a missing map or list fails and adding
// a whole one replaces it, so each operation starts at the first thing that the pod lacks.
func newPatch(pod *corev1.Pod, additions *routing.Additions) patch {
	p := make(patch, 0, 4)
	p.addEntries("/spec/nodeSelector", pod.Spec.NodeSelector, additions.NodeSelector)
	addItems(&p, "/spec/tolerations", pod.Spec.Tolerations, additions.Tolerations)
	if additions.Preference != nil {
		terms := []corev1.PreferredSchedulingTerm{*additions.Preference}
		nodeAffinity := &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: terms}
		switch affinity := pod.Spec.Affinity; {
		case affinity == nil:
			p.add("/spec/affinity", corev1.Affinity{NodeAffinity: nodeAffinity})
		case affinity.NodeAffinity == nil:
			p.add("/spec/affinity/nodeAffinity", nodeAffinity)
		default:
			addItems(&p, "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution",
				affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution, terms)
		}
	}
	p.addEntries("/metadata/annotations", pod.Annotations, additions.Annotations)
	return p
}

func (p *patch) add(path string, value any) {
	*p = append(*p, operation{Op: "add", Path: path, Value: value})
}

func (p *patch) addEntries(path string, present, entries map[string]string) {
	switch {
	case len(entries) == 0:
	case present == nil:
		p.add(path, entries)
	default:
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			p.add(path+"/"+escapePointer(key), entries[key])
		}
	}
}

func addItems[T any](p *patch, path string, present, items []T) {
	switch {
	case len(items) == 0:
	case len(present) == 0:
		p.add(path, items)
	default:
		for i := range items {
			p.add(path+"/-", &items[i])
		}
	}
}
