package nodemodel

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
)

// Sheds reports whether the group's nodes are known to lose a taint as they start.
func (m *Model) Sheds(key string) bool {
	return !m.namesOwnDevice(key) && (autoscaler.IsKnownStartupTaint(key, m.Flags) || slices.Contains(m.ShedTaints, key))
}

// mayKeep reports whether the next node may keep a taint that has been shed: all settled nodes have it,
// or a pool tolerates it by name, so that someone probably took it off one node by hand.
func (m *Model) mayKeep(taint corev1.Taint) bool {
	return allShow(m.SettledNodes, autoscaler.TaintKey(taint.Key)) ||
		anyPoolTolerates(m.Pools, taint.Key) && !autoscaler.IsKnownStartupTaint(taint.Key, m.Flags)
}

func anyPoolTolerates(pools []config.Pool, key string) bool {
	return slices.ContainsFunc(pools, func(p config.Pool) bool {
		return slices.ContainsFunc(p.Tolerations, func(t corev1.Toleration) bool { return t.Key == key })
	})
}

// namesOwnDevice is true for a key such as nvidia.com/gpu on a GPU group. That taint is always meant to last.
func (m *Model) namesOwnDevice(key string) bool { return key == string(m.Group.Device()) }

// LearnShedTaints updates m.ShedTaints with the declared taints that a settled node does not have.
// Only nodes created after the given time count, if it is set: an older node may never have had the taint.
//
// A taint stays on the list while it is declared. If a node that failed to shed it could take it off,
// the group would never wake again.
func (m *Model) LearnShedTaints(createdAfter time.Time) {
	var shed []string
	for key := range m.Declared {
		if key.Kind != autoscaler.Taint || m.namesOwnDevice(key.Name) || autoscaler.IsKnownStartupTaint(key.Name, nil) {
			continue
		}
		if slices.Contains(m.ShedTaints, key.Name) || slices.ContainsFunc(m.SettledNodes, func(n *corev1.Node) bool {
			return !Shows(n, key) && (createdAfter.IsZero() || n.CreationTimestamp.After(createdAfter))
		}) {
			shed = append(shed, key.Name)
		}
	}
	slices.Sort(shed)
	m.ShedTaints = shed
}

// lasting sorts taints in place, and drops those whose names say that a node loses them as it starts or recovers.
func lasting(taints []corev1.Taint) []corev1.Taint {
	slices.SortFunc(taints, func(a, b corev1.Taint) int { return cmp.Compare(a.ToString(), b.ToString()) })
	return slices.DeleteFunc(taints, func(t corev1.Taint) bool {
		return autoscaler.IsPassingTaint(t.Key) || autoscaler.IsKnownStartupTaint(t.Key, nil)
	})
}
