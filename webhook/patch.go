package webhook

import (
	"slices"
	"strings"

	json "github.com/goccy/go-json"
	"github.com/goccy/go-json/jsontext"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/routing"
)

// patchWriter writes one JSON Patch after another into the same memory. Every operation is an add.
type patchWriter struct{ text []byte }

// write spells the additions for this pod, and returns nothing if there are none. Adding below a missing map or
// list fails and adding a whole one replaces it, so each operation starts at the first thing that the pod lacks.
func (p *patchWriter) write(pod *corev1.Pod, additions *routing.Additions) []byte {
	p.text = p.text[:0]
	p.addEntries("/spec/nodeSelector", pod.Spec.NodeSelector, additions.NodeSelector)
	addItems(p, "/spec/tolerations", pod.Spec.Tolerations, additions.Tolerations)
	if additions.Preference != nil {
		terms := []corev1.PreferredSchedulingTerm{*additions.Preference}
		nodeAffinity := &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: terms}
		switch affinity := pod.Spec.Affinity; {
		case affinity == nil:
			addValue(p, "/spec/affinity", &corev1.Affinity{NodeAffinity: nodeAffinity})
		case affinity.NodeAffinity == nil:
			addValue(p, "/spec/affinity/nodeAffinity", nodeAffinity)
		default:
			addItems(p, "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution",
				affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution, terms)
		}
	}
	p.addEntries("/metadata/annotations", pod.Annotations, additions.Annotations)
	if len(p.text) == 0 {
		return nil
	}
	return p.syntax("}]").text
}

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1").Replace

func (p *patchWriter) addEntries(path string, present, entries map[string]string) {
	keys := make([]string, 0, 4)
	for key := range entries {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for i, key := range keys {
		switch {
		case present != nil:
			p.operation(path + "/" + escapePointer(key))
		case i == 0:
			p.operation(path).syntax("{").quoted(key).syntax(":")
		default:
			p.syntax(",").quoted(key).syntax(":")
		}
		p.quoted(entries[key])
	}
	if present == nil && len(keys) > 0 {
		p.syntax("}")
	}
}

func addItems[T any](p *patchWriter, path string, present, items []T) {
	switch {
	case len(items) == 0:
	case len(present) == 0:
		addValue(p, path, items)
	default:
		for i := range items {
			addValue(p, path+"/-", &items[i])
		}
	}
}

func addValue[T any](p *patchWriter, path string, value T) {
	// The parts of a pod always encode.
	encoded, _ := json.MarshalOf(value)
	p.operation(path)
	p.text = append(p.text, encoded...)
}

// operation ends the operation before, and writes the next up to its value.
func (p *patchWriter) operation(path string) *patchWriter {
	if len(p.text) == 0 {
		p.syntax("[")
	} else {
		p.syntax("},")
	}
	return p.syntax(`{"op":"add","path":`).quoted(path).syntax(`,"value":`)
}

func (p *patchWriter) syntax(literal string) *patchWriter {
	p.text = append(p.text, literal...)
	return p
}

func (p *patchWriter) quoted(text string) *patchWriter {
	// The one error is for invalid UTF-8, which has then been replaced.
	p.text, _ = jsontext.AppendQuote(p.text, text)
	return p
}
