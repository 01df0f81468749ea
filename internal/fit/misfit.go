package fit

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Cause is a kind of misfit.
type Cause int

// The causes, from "this is not the pod's kind of node" to "it is, but too small".
const (
	Label Cause = iota
	Affinity
	Spread
	Taint
	VolumeZone
	Port
	Resource
)

// Misfit is one thing that keeps a pod off a node. It is put into words only when asked.
type Misfit struct {
	Cause Cause
	// Key is the label, taint, claim, port or resource concerned. It is empty for affinity.
	Key string

	value string
	pod   *Pod
	node  *Node
	taint *corev1.Taint
	terms *corev1.NodeSelector
}

// String gives the reason as a clause whose subject is the pod.
func (m Misfit) String() string {
	switch m.Cause {
	case Label:
		return fmt.Sprintf("needs label %s=%s, %s", m.Key, m.value, m.node.describeLabel(m.Key))
	case Spread:
		return fmt.Sprintf("must spread over label %s, which the node lacks", m.Key)
	case Affinity:
		return "has node affinity for " + m.describeUnmet()
	case VolumeZone:
		return fmt.Sprintf("mounts claim %s, whose volume needs %s", m.Key, m.describeUnmet())
	case Port:
		return fmt.Sprintf("needs host port %s, which a DaemonSet takes", m.Key)
	case Taint:
		return "does not tolerate taint " + m.taint.ToString()
	default:
		return m.shortfall()
	}
}

func (m Misfit) shortfall() string {
	name := corev1.ResourceName(m.Key)
	want, total, free := m.pod.Requests.Of(name), m.node.Allocatable[name], m.node.Free(name)
	format := func(q resource.Quantity) string {
		// A request in Mi is easiest to compare with Mi.
		if strings.HasSuffix(want.String(), "Mi") {
			return fmt.Sprintf("%dMi", q.Value()>>20)
		}
		return Format(name, q)
	}
	has := format(total)
	switch {
	case total.IsZero():
		has = "none"
	case want.Cmp(total) <= 0:
		has = format(free) + " beside its DaemonSets"
	}
	return fmt.Sprintf("asks for %s %s, %s has %s", want.String(), name, m.node.Describe(), has)
}

// Label names the label that causes the misfit, if there is one.
func (m Misfit) Label() string {
	switch m.Cause {
	case Label, Spread:
		return m.Key
	case Affinity, VolumeZone:
		return m.unmet().Key
	default:
		return ""
	}
}

func (m Misfit) describeUnmet() string {
	r := m.unmet()
	if r.Key == "" {
		return "another node or zone"
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Key, r.Operator, strings.Join(r.Values, ","))) + ", " + m.node.describeLabel(r.Key)
}

// unmet returns the first requirement that the node fails in all of its zones, or the zero value.
func (m Misfit) unmet() corev1.NodeSelectorRequirement {
	nodes := m.node.InEachZone()
	for _, term := range m.terms.NodeSelectorTerms {
		for _, r := range term.MatchExpressions {
			if !slices.ContainsFunc(nodes, func(n Node) bool { return Satisfies(n.Labels, r) }) {
				return r
			}
		}
	}
	return corev1.NodeSelectorRequirement{}
}

func (n *Node) describeLabel(key string) string {
	if IsZoneLabel(key) && len(n.Zones) > 0 {
		values := make([]string, len(n.Zones))
		for i, zone := range n.Zones {
			values[i] = zone.Labels()[key]
		}
		return "the node has " + strings.Join(values, " or ")
	}
	if value, ok := n.Labels[key]; ok {
		return fmt.Sprintf("the node has %q", value)
	}
	return "the node has no such label"
}

// Misfits is all that keeps one pod off one node, ordered by cause.
type Misfits []Misfit

// String joins the reasons.
func (ms Misfits) String() string {
	reasons := make([]string, len(ms))
	for i, m := range ms {
		reasons[i] = m.String()
	}
	return strings.Join(reasons, "; ")
}

// Closest keeps the candidate that comes nearest to fitting. Its Misfits are nil while there is none.
type Closest[T any] struct {
	Candidate T
	Misfits   Misfits
}

// Consider takes a candidate, unless it fits. In a tie, the first is kept.
func (c *Closest[T]) Consider(candidate T, misfits Misfits) {
	if len(misfits) > 0 && (c.Misfits == nil || misfits.closerThan(c.Misfits)) {
		c.Candidate, c.Misfits = candidate, misfits
	}
}

func (ms Misfits) closerThan(others Misfits) bool {
	mine, theirs := ms[0], others[0]
	switch {
	case mine.Cause != theirs.Cause:
		return mine.Cause > theirs.Cause
	case ms.lackResource() != others.lackResource():
		return others.lackResource()
	case len(ms) != len(others):
		return len(ms) < len(others)
	case mine.Cause == Resource && mine.Key == theirs.Key:
		free := mine.node.Free(corev1.ResourceName(mine.Key))
		return free.Cmp(theirs.node.Free(corev1.ResourceName(mine.Key))) > 0
	default:
		return false
	}
}

// lackResource reports whether the node has none at all of some resource. Such a node is of the wrong kind, not only too small.
func (ms Misfits) lackResource() bool {
	return slices.ContainsFunc(ms, func(m Misfit) bool {
		offered := m.node.Allocatable[corev1.ResourceName(m.Key)]
		return m.Cause == Resource && offered.IsZero()
	})
}
