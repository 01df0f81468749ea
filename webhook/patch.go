package webhook

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/routing"
)

// patch is a JSON Patch. It never replaces a whole map or list, which could hold fields that our types lack.
type patch []operation

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1").Replace

func (p *patch) add(path string, value any) { *p = append(*p, operation{"add", path, value}) }
func (p *patch) remove(path string)         { *p = append(*p, operation{"remove", path, nil}) }

// diffPods compares the fields that routing changes. Adding below a missing
// object fails, so each addition starts at the first thing that the pod lacks.
func diffPods(before, after *corev1.Pod) patch {
	var p patch
	p.diffMaps("/spec/nodeSelector", before.Spec.NodeSelector, after.Spec.NodeSelector)
	diffLists(&p, "/spec/tolerations", before.Spec.Tolerations, after.Spec.Tolerations)
	switch affinity := before.Spec.Affinity; {
	case affinity == after.Spec.Affinity:
	case affinity == nil:
		p.add("/spec/affinity", after.Spec.Affinity)
	case affinity.NodeAffinity == nil:
		p.add("/spec/affinity/nodeAffinity", after.Spec.Affinity.NodeAffinity)
	default:
		const path = "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution"
		diffLists(&p, path, routing.Preferences(&before.Spec), routing.Preferences(&after.Spec))
	}
	p.diffMaps("/metadata/labels", before.Labels, after.Labels)
	p.diffMaps("/metadata/annotations", before.Annotations, after.Annotations)
	return p
}

func (p *patch) diffMaps(path string, before, after map[string]string) {
	switch {
	case maps.Equal(before, after):
		return
	case len(before) == 0:
		p.add(path, after)
		return
	}
	first := len(*p)
	for key := range before {
		if _, kept := after[key]; !kept {
			p.remove(path + "/" + escapePointer(key))
		}
	}
	for key, value := range after {
		if old, had := before[key]; !had || old != value {
			p.add(path+"/"+escapePointer(key), value)
		}
	}
	slices.SortFunc((*p)[first:], func(a, b operation) int { return strings.Compare(a.Path, b.Path) })
}

// diffLists removes the items that are gone, and appends the new ones.
func diffLists[T any](p *patch, path string, before, after []T) {
	if len(before) == 0 && len(after) > 0 {
		p.add(path, after)
		return
	}
	kept := 0
	for i := range before {
		if kept < len(after) && reflect.DeepEqual(&before[i], &after[kept]) {
			kept++
		} else {
			p.remove(path + "/" + strconv.Itoa(kept))
		}
	}
	for _, item := range after[kept:] {
		p.add(path+"/-", item)
	}
}
