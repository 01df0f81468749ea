package nodemodel

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
)

// declare reads a node group's own labels and taints, and the node-template tags on it.
// A malformed tag is returned apart, so that it does not hide a learned or derived value.
func declare(g *cloud.Group) (declared, malformed Values) {
	declared, malformed = Values{}, Values{}
	if g.Nodegroup == nil {
		return declared, malformed
	}
	for tag, value := range g.Nodegroup.Tags {
		key, isTemplate := autoscaler.ParseKey(tag)
		if !isTemplate {
			continue
		}
		if autoscaler.Check(key, value) == nil {
			declared[key] = value
		} else {
			malformed[key] = value
		}
	}
	declared.setLabels(g.Nodegroup.Labels)
	strongest, _ := splitTaints(g)
	for _, taint := range strongest {
		declared[autoscaler.TaintKey(taint.Key)] = autoscaler.TaintValue(taint)
	}
	// A malformed tag does no harm if the group declares that label or taint itself.
	maps.DeleteFunc(malformed, func(key autoscaler.Key, _ string) bool { _, ok := declared[key]; return ok })
	return declared, malformed
}

// Shadowed lists the declared taints that have no tag, because their key also has a stronger effect.
func Shadowed(g *cloud.Group) []corev1.Taint {
	_, shadowed := splitTaints(g)
	return shadowed
}

func splitTaints(g *cloud.Group) (strongest, shadowed []corev1.Taint) {
	taints := byStrength(g.DeclaredTaints())
	for i, taint := range taints {
		if i > 0 && taints[i-1].Key == taint.Key {
			shadowed = append(shadowed, taint)
		} else {
			strongest = append(strongest, taint)
		}
	}
	return strongest, shadowed
}

// byStrength sorts taints in place by key, and within a key from the effect that turns most pods away.
// The effects happen to be named in that order.
func byStrength(taints []corev1.Taint) []corev1.Taint {
	slices.SortFunc(taints, func(a, b corev1.Taint) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect)) })
	return taints
}
