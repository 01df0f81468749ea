package verdict

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/fit"
)

// spread is a required topology spread constraint, with the pods that it counts in each domain.
type spread struct {
	*corev1.TopologySpreadConstraint

	counts map[string]int32
	// self is 1 if the pod counts too.
	self int32
}

// countSpreads counts as the scheduler does: on every node that has all the keys and that the constraint's policies include.
func (q *inquiry) countSpreads(constraints []corev1.TopologySpreadConstraint) []spread {
	var spreads []spread
	for i := range constraints {
		c := &constraints[i]
		s := spread{TopologySpreadConstraint: c, counts: map[string]int32{}}
		selector := selectorWith(c.LabelSelector, c.MatchLabelKeys, q.object)
		if selectorWith(c.LabelSelector, nil, q.object).Matches(labels.Set(q.object.Labels)) {
			s.self = 1
		}
		// The zones of the pod's volumes do not narrow the count.
		withoutVolumes := fit.NewPod(q.object)
		for _, node := range q.Snapshot.Nodes.Value {
			lacksKey := func(c corev1.TopologySpreadConstraint) bool { return !labels.Set(node.Labels).Has(c.TopologyKey) }
			if slices.ContainsFunc(constraints, lacksKey) || !includes(c, withoutVolumes, node) {
				continue
			}
			count := s.counts[node.Labels[c.TopologyKey]]
			for _, pod := range q.Snapshot.PodsOn(node) {
				selected := !selector.Empty() && selector.Matches(labels.Set(pod.Labels))
				if selected && pod.Namespace == q.object.Namespace && pod.DeletionTimestamp == nil && !q.replaces(pod) {
					count++
				}
			}
			s.counts[node.Labels[c.TopologyKey]] = count
		}
		spreads = append(spreads, s)
	}
	return spreads
}

func includes(c *corev1.TopologySpreadConstraint, pod *fit.Pod, node *corev1.Node) bool {
	const honor, ignore = corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore
	shape := &fit.Node{Labels: node.Labels, Taints: node.Spec.Taints}
	return (ptr.Deref(c.NodeAffinityPolicy, honor) == ignore || pod.Selects(shape)) &&
		(ptr.Deref(c.NodeTaintsPolicy, ignore) == ignore || pod.Tolerates(shape))
}

// checkSpreads says which constraint the pod would break on the node, as a clause whose subject is the pod.
func checkSpreads(spreads []spread, node *fit.Node) *finding {
	for _, s := range spreads {
		value := node.Labels[s.TopologyKey]
		here := s.counts[value]
		if here+s.self <= s.MaxSkew {
			continue
		}
		least, emptiest := here, value
		for other, count := range s.counts {
			if count < least || count == least && other < emptiest {
				least, emptiest = count, other
			}
		}
		const fix = "add a group %s, or set whenUnsatisfiable: ScheduleAnyway"
		switch minDomains := int(ptr.Deref(s.MinDomains, 1)); {
		case here+s.self-least > s.MaxSkew:
			return found(TopologySpread, "must spread by %s, and %s already has %d such pods against %d in %s",
				s.TopologyKey, value, here, least, emptiest).withFix(fix, "that can run the pod in "+emptiest)
		case len(s.counts) < minDomains:
			return found(TopologySpread, "must spread over %d values of %s, and %s has its share", minDomains, s.TopologyKey, value).
				withFix(fix, "with another value of "+s.TopologyKey)
		}
	}
	return nil
}
