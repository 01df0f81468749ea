package fit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// Fits reports whether the pod can run on the node.
func (p *Pod) Fits(n *Node) bool {
	return p.checkLabels(n, stop) && p.checkRoom(n, stop) && p.checkTaints(n, stop) && p.checkPorts(n, stop)
}

// Suits reports whether the pod may run on the node, leaving aside whether there is room.
func (p *Pod) Suits(n *Node) bool { return p.checkLabels(n, stop) && p.checkTaints(n, stop) }

// Selects reports whether the node has the labels that the pod needs, leaving aside taints and room.
func (p *Pod) Selects(n *Node) bool { return p.checkLabels(n, stop) }

// Tolerates reports whether the pod tolerates all of the node's taints.
func (p *Pod) Tolerates(n *Node) bool { return p.checkTaints(n, stop) }

// Misfits lists all that keeps the pod off the node. It is empty when Fits holds.
func (p *Pod) Misfits(n *Node) Misfits {
	var found Misfits
	collect := func(m Misfit) bool {
		found = append(found, m)
		return true
	}
	p.checkLabels(n, collect)
	p.checkTaints(n, collect)
	p.checkPorts(n, collect)
	p.checkRoom(n, collect)
	slices.SortFunc(found, func(a, b Misfit) int { return cmp.Or(cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Key, b.Key)) })
	return found
}

// report takes a misfit and says whether to look for more. A check returns false if it was told to stop.
type report func(Misfit) bool

func stop(Misfit) bool { return false }

func (p *Pod) checkLabels(n *Node, report report) bool {
	if !p.zonal || len(n.Zones) == 0 {
		return p.checkLabelsInOneZone(n, report)
	}
	// Judge the node by the zone in which it has the fewest misfits.
	var best Misfits
	for i, zone := range n.Zones {
		placed := n.InZone(zone)
		var found Misfits
		p.checkLabelsInOneZone(&placed, func(m Misfit) bool {
			m.node = n
			found = append(found, m)
			return true
		})
		if i == 0 || len(found) < len(best) {
			best = found
		}
	}
	return !slices.ContainsFunc(best, func(m Misfit) bool { return !report(m) })
}

func (p *Pod) checkLabelsInOneZone(n *Node, report report) bool {
	for _, want := range p.selector {
		have, ok := n.Labels[want.key]
		if (!ok || have != want.value) && !report(Misfit{Cause: Label, Key: want.key, value: want.value, node: n}) {
			return false
		}
	}
	for _, key := range p.spreadKeys {
		if _, ok := n.Labels[key]; !ok && !report(Misfit{Cause: Spread, Key: key, pod: p, node: n}) {
			return false
		}
	}
	for _, required := range p.affinities {
		if ok, _ := required.compiled.Match(labelled(n.Labels)); ok {
			continue
		}
		misfit := Misfit{Cause: Affinity, terms: required.terms, pod: p, node: n}
		if required.claim != "" {
			misfit.Cause, misfit.Key = VolumeZone, required.claim
		}
		if !report(misfit) {
			return false
		}
	}
	return true
}

// labelled gives the node a name that no real node has. Without a name, affinity to a named node would not be checked.
func labelled(labels map[string]string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: NewNodeName, Labels: labels}}
}

// Satisfies reports whether labels meet one requirement of a node selector term.
func Satisfies(labels map[string]string, requirement corev1.NodeSelectorRequirement) bool {
	ok, _ := schedulinghelper.MatchNodeSelectorTerms(labelled(labels), allOf(requirement))
	return ok
}

// Repels reports whether a taint keeps pods with these tolerations off a node.
func Repels(taint *corev1.Taint, tolerations []corev1.Toleration) bool {
	hard := taint.Effect == corev1.TaintEffectNoSchedule || taint.Effect == corev1.TaintEffectNoExecute
	return hard && !schedulinghelper.TolerationsTolerateTaint(klog.Logger{}, tolerations, taint, true)
}

func (p *Pod) checkTaints(n *Node, report report) bool {
	for i := range n.Taints {
		taint := &n.Taints[i]
		repels := Repels(taint, p.added) && Repels(taint, p.tolerations)
		if repels && !report(Misfit{Cause: Taint, Key: taint.Key, taint: taint, pod: p, node: n}) {
			return false
		}
	}
	return true
}

func (p *Pod) checkPorts(n *Node, report report) bool {
	for _, port := range p.hostPorts {
		if slices.ContainsFunc(n.DaemonPorts, port.conflicts) && !report(Misfit{Cause: Port, Key: port.String(), pod: p, node: n}) {
			return false
		}
	}
	return true
}

func (p *Pod) checkRoom(n *Node, report report) bool {
	for name, want := range p.Requests {
		if want.Cmp(n.Free(name)) > 0 && !report(Misfit{Cause: Resource, Key: string(name), pod: p, node: n}) {
			return false
		}
	}
	return true
}
