package registrar

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
)

// This file says in CEL what internal/routing says in Go. A condition that raises an error
// counts as a failed call, so every field of the pod is read as optional.

const (
	containers    cel = `(object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([]))`
	resourceLists cel = `[c.?resources.?requests.orValue({}), c.?resources.?limits.orValue({})]`
	podLabels     cel = `object.metadata.?labels`
)

// notExempt holds the exemptions that a label selector cannot express.
var notExempt = not(anyOf(
	`object.spec.?nodeName.orValue("") != ""`,
	celf(`object.spec.?schedulerName.orValue("") == %s`, routing.FargateScheduler),
	`object.metadata.?ownerReferences.orValue([]).exists(o, o.?kind.orValue("") == "DaemonSet")`,
	annotated(corev1.MirrorPodAnnotationKey),
))

// routedPool is the pool that an earlier review gave the pod, or the empty string.
var routedPool = celf(`object.metadata.?annotations[?%s].orValue(%s[?%s].orValue(""))`,
	routing.RoutedAnnotation, podLabels, routing.PinnedLabel)

// routed keeps an entry matching a pod that a later webhook has changed. The API server tests
// the conditions again before a second review, and that review may have a pin to withdraw.
var routed = celf(`%s != ""`, routedPool)

func annotated(key string) cel { return celf(`object.metadata.?annotations[?%s].hasValue()`, key) }

// mayMatch holds for every pod that one of the matches holds for. It leaves namespace
// selectors to the entry, and cannot see which class a device claim asks for.
func mayMatch(matches []config.Match) cel {
	var terms []cel
	// One pass over the containers serves all matches that differ only in resources.
	var guards []cel
	resources := map[cel]config.Globs{}
	for i := range matches {
		guard := besidesResources(&matches[i])
		if matches[i].Resources == nil {
			terms = append(terms, guard)
			continue
		}
		if resources[guard] == nil {
			guards = append(guards, guard)
		}
		resources[guard] = append(resources[guard], matches[i].Resources...)
	}
	for _, guard := range guards {
		terms = append(terms, allOf(guard, asksFor(resources[guard])))
	}
	return anyOf(terms...)
}

func besidesResources(m *config.Match) cel {
	var terms []cel
	if m.Namespaces != nil {
		terms = append(terms, matchesGlobs("request.namespace", m.Namespaces))
	}
	if m.PriorityClasses != nil {
		terms = append(terms, celf(`object.spec.?priorityClassName.orValue("") in %s`, m.PriorityClasses))
	}
	if m.RuntimeClasses != nil {
		terms = append(terms, celf(`object.spec.?runtimeClassName.orValue("") in %s`, m.RuntimeClasses))
	}
	if m.DeviceClasses != nil {
		terms = append(terms, `has(object.spec.resourceClaims)`)
	}
	if m.PodSelector != nil {
		for _, requirement := range requirementsOf(&m.PodSelector.LabelSelector) {
			terms = append(terms, labelSatisfies(requirement))
		}
	}
	return allOf(terms...)
}

// asksFor relies on the API server spelling every zero quantity as "0".
func asksFor(resources config.Globs) cel {
	return celf(`%s.exists(c, %s.exists(l, l.exists(r, %s && l[r] != "0")))`, containers, resourceLists, matchesGlobs("r", resources))
}

func matchesGlobs(name cel, globs config.Globs) cel {
	var terms []cel
	var literals []string
	for _, glob := range globs {
		switch prefix, kind := classify(glob); kind {
		case literalGlob:
			literals = append(literals, prefix)
		case prefixGlob:
			terms = append(terms, celf(`%s.startsWith(%s)`, name, prefix))
		case otherGlob:
			terms = append(terms, celf(`%s.matches(%s)`, name, "^"+glob.Regexp()+"$"))
		}
	}
	if literals != nil {
		terms = append(terms, celf(`%s in %s`, name, literals))
	}
	return anyOf(terms...)
}

// globKind picks the cheapest way to test a glob.
type globKind int

const (
	literalGlob globKind = iota
	prefixGlob
	otherGlob
)

func classify(glob config.Glob) (prefix string, kind globKind) {
	prefix, open := strings.CutSuffix(string(glob), "*")
	switch {
	case strings.ContainsAny(prefix, "*?["):
		return "", otherGlob
	case open:
		return prefix, prefixGlob
	}
	return prefix, literalGlob
}

// requirement is one term of a label selector.
type requirement = metav1.LabelSelectorRequirement

func requirementsOf(selector *metav1.LabelSelector) []requirement {
	var all []requirement
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		all = append(all, in(key, selector.MatchLabels[key]))
	}
	return append(all, selector.MatchExpressions...)
}

func in(key string, values ...string) requirement {
	return requirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: values}
}

func exists(key string) requirement {
	return requirement{Key: key, Operator: metav1.LabelSelectorOpExists}
}

func opposite(r requirement) requirement {
	r.Operator = map[metav1.LabelSelectorOperator]metav1.LabelSelectorOperator{
		metav1.LabelSelectorOpIn:           metav1.LabelSelectorOpNotIn,
		metav1.LabelSelectorOpNotIn:        metav1.LabelSelectorOpIn,
		metav1.LabelSelectorOpExists:       metav1.LabelSelectorOpDoesNotExist,
		metav1.LabelSelectorOpDoesNotExist: metav1.LabelSelectorOpExists,
	}[r.Operator]
	return r
}

func labelSatisfies(r requirement) cel {
	switch r.Operator {
	case metav1.LabelSelectorOpIn:
		// No label's value is a space, so that stands for a missing label.
		return celf(`%s[?%s].orValue(" ") in %s`, podLabels, r.Key, r.Values)
	case metav1.LabelSelectorOpExists:
		return celf(`%s[?%s].hasValue()`, podLabels, r.Key)
	default:
		return not(labelSatisfies(opposite(r)))
	}
}
