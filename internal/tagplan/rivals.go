package tagplan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// The autoscaler's least-waste expander compares capacity. For a group with live nodes that is the machine's,
// but a CPU or memory tag holds allocatable, which is less. So a tagged, empty group seems the tighter fit, and wins.
//
// A group's rival is a group with live nodes, the same vCPUs and memory, and another instance type or
// capacity type, that could take the same pods. Where there is one, these tags are written only once they are needed.

type machineSize struct{ vCPUs, memoryMiB int64 }

func sizeOf(t *cloud.InstanceType) machineSize { return machineSize{t.VCPUs, t.MemoryMiB} }

type modelledGroup struct {
	*cloud.Group

	node fit.Node
}

// liveGroups holds the groups that have instances.
type liveGroups map[machineSize][]modelledGroup

func (l liveGroups) add(m *nodemodel.Model) {
	if t := m.Group.Type(); t != nil && len(m.Group.ASG.Instances) > 0 {
		l[sizeOf(t)] = append(l[sizeOf(t)], modelledGroup{m.Group, m.Node()})
	}
}

func (l liveGroups) hasRivalOf(m *nodemodel.Model) bool {
	t := m.Group.Type()
	if t == nil || len(l[sizeOf(t)]) == 0 {
		return false
	}
	g := modelledGroup{m.Group, m.Node()}
	return slices.ContainsFunc(l[sizeOf(t)], func(other modelledGroup) bool {
		differs := func(label string) bool { return g.node.Labels[label] != other.node.Labels[label] }
		if differs(corev1.LabelOSStable) || t.Name == other.Type().Name && !differs(autoscaler.LabelCapacityType) {
			return false
		}
		// A pod that tolerates the extra taints of a group with devices wants those devices.
		return admitsPodsOf(g.node, other.node) || g.Device() == other.Device() && admitsPodsOf(other.node, g.node)
	})
}

// admitsPodsOf reports whether a pod that tolerates the other node's taints also tolerates this node's.
func admitsPodsOf(node, other fit.Node) bool {
	var tolerations []corev1.Toleration
	for _, taint := range other.Taints {
		tolerations = append(tolerations, corev1.Toleration{Key: taint.Key, Value: taint.Value})
	}
	return !slices.ContainsFunc(node.Taints, func(t corev1.Taint) bool { return fit.Repels(&t, tolerations) })
}

// withholdForRivals returns the candidates without those that would make the group win against a rival.
func (d *draft) withholdForRivals(candidates []wanted) []wanted {
	if !d.pass.live.hasRivalOf(d.Model) {
		return candidates
	}
	looksSmaller := func(w wanted) bool {
		name := w.resource()
		if !w.addsResource() || name != corev1.ResourceCPU && name != corev1.ResourceMemory || slices.Contains(d.record.needed, name) {
			return false
		}
		quantity := w.quantity()
		return quantity.Cmp(d.untagged.Allocatable[name]) < 0
	}
	with := d.template(candidates).WithDaemons(d.pass.daemons)
	without := d.template(slices.DeleteFunc(slices.Clone(candidates), looksSmaller)).WithDaemons(d.pass.daemons)
	return slices.DeleteFunc(candidates, func(w wanted) bool {
		if !looksSmaller(w) {
			return false
		}
		name := w.resource()
		free := with.Free(name)
		wakesInVain := func(pod *fit.Pod) bool { return free.Cmp(pod.Requests.Of(name)) < 0 && pod.Fits(&without) }
		if slices.ContainsFunc(d.pass.Pending, wakesInVain) {
			d.record.needed = append(d.record.needed, name)
			return false
		}
		d.withhold(w.key, HasRival)
		return true
	})
}
