package explain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

// NodeCount says how many nodes some pods need, beside nothing but DaemonSets.
type NodeCount struct {
	// Needed fills first the groups whose nodes take most pods. NeededAtMax is for the most replicas that the workload may grow to.
	Needed      int `json:"needed"`
	NeededAtMax int `json:"neededAtMax,omitempty"`
	// Maximum adds up the maximum sizes of the groups.
	Maximum int `json:"maximum"`
	// Allowed says whether the maximums allow all the pods at once, beside those of the workload's other roles.
	// It is null if a maximum is unknown, or if the pods may also get nodes outside these groups.
	Allowed *bool        `json:"allowed"`
	Groups  []GroupCount `json:"groups"`
}

// GroupCount is the count for one group, were it the only one.
type GroupCount struct {
	Name        string `json:"name"`
	PodsPerNode int    `json:"podsPerNode"`
	Needed      int    `json:"needed"`
	// Maximum is left out if it is unknown.
	Maximum int `json:"maximum,omitempty"`
}

// demand is one role's pods, with the groups that could run them.
type demand struct {
	pod *fit.Pod
	// alone is set if no two of the pods can share a node.
	alone bool
	// groups has those whose nodes take most pods first.
	groups []groupRoom
	// elsewhere is set if the pods may get more nodes than the known maximums allow.
	elsewhere bool
}

type groupRoom struct {
	*inventory.Entry

	podsPerNode int
}

func newDemand(x *Explanation, entries map[string]*inventory.Entry) *demand {
	pod := x.subject.Pod
	d := &demand{pod: x.pod, alone: needsOwnNode(pod), elsewhere: len(x.OtherNodes) > 0}
	var asleep []groupRoom
	for _, group := range x.Groups {
		entry := entries[group.Name]
		if !group.Fits || entry == nil {
			continue
		}
		room := groupRoom{entry, 1}
		if !d.alone {
			room.podsPerNode = max(fit.PodsPerNode(d.pod, &entry.Node), 1)
		}
		if group.Wakes || entry.Ready || entry.Stuck == inventory.AtMaximum {
			d.groups = append(d.groups, room)
		} else {
			asleep = append(asleep, room)
		}
	}
	// If no group wakes, the verdict says why, and the count is for when that is fixed.
	if len(d.groups) == 0 {
		d.groups = asleep
	}
	slices.SortStableFunc(d.groups, func(a, b groupRoom) int { return cmp.Compare(b.podsPerNode, a.podsPerNode) })
	for _, entry := range entries {
		d.elsewhere = d.elsewhere || entry.Closed == inventory.Unreadable
	}
	d.elsewhere = d.elsewhere || slices.ContainsFunc(d.groups, func(g groupRoom) bool { return g.MaxNodes == 0 })
	return d
}

// needsOwnNode reports whether a host port or a pod's anti-affinity keeps its own replicas off its node.
func needsOwnNode(pod *corev1.Pod) bool {
	relations := fit.RelationsOf(&pod.Spec)
	return len(relations.HostPorts) > 0 || slices.ContainsFunc(relations.AntiAffinity, func(term corev1.PodAffinityTerm) bool {
		own := fit.Term{PodAffinityTerm: term, Namespace: pod.Namespace}
		// With mismatchLabelKeys, a term is about the pods of other replica groups.
		return len(term.MismatchLabelKeys) == 0 && own.MaySelect(fit.IdentityOf(pod))
	})
}

// nodesFor returns how many nodes the pods need, and how many of the pods the maximums leave out.
// Those count as if the first group could grow.
func (d *demand) nodesFor(pods int) (nodes, left int) {
	for _, group := range d.groups {
		used := min(divideUp(pods, group.podsPerNode), group.MaxNodes)
		nodes, pods = nodes+used, max(pods-used*group.podsPerNode, 0)
	}
	return nodes + divideUp(pods, d.groups[0].podsPerNode), pods
}

func divideUp(a, b int) int { return (a + b - 1) / b }

func (d *demand) count(pods, atMax int) *NodeCount {
	count := &NodeCount{}
	count.Needed, _ = d.nodesFor(pods)
	if atMax > pods {
		count.NeededAtMax, _ = d.nodesFor(atMax)
	}
	for _, group := range d.groups {
		count.Maximum += group.MaxNodes
		count.Groups = append(count.Groups, GroupCount{group.Name, group.podsPerNode, divideUp(pods, group.podsPerNode), group.MaxNodes})
	}
	return count
}

// maxPacked is the most pods of one workload that are packed together. Beyond it, each role is only counted by itself.
const maxPacked = 20000

// share is a number of pods of one role.
type share struct {
	*demand

	pods int
}

// exceedMaximums reports for each role whether some of its pods get no node when all the roles run together.
func exceedMaximums(shares []share) []bool {
	exceeds := make([]bool, len(shares))
	var order []int
	var pods, nodes int
	for i, s := range shares {
		needed, left := s.nodesFor(s.pods)
		exceeds[i] = left > 0
		if left == 0 && !s.elsewhere {
			order = append(order, i)
			pods += s.pods
			nodes += needed
		}
	}
	if len(order) < 2 || pods > maxPacked || !slices.ContainsFunc(order, func(i int) bool { return shares[i].groups[0].MaxNodes < nodes }) {
		return exceeds
	}
	// The roles with the least choice go first, so that a small pod does not take the only node that a large one fits.
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := shares[i].groups, shares[j].groups
		return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a[0].podsPerNode, b[0].podsPerNode))
	})
	var packer fit.Packer
	added := map[*inventory.Entry]int{}
	for _, i := range order {
		exceeds[i] = !shares[i].pack(&packer, added)
	}
	return exceeds
}

// pack places the pods, and adds nodes within the groups' maximums. It reports whether all found room.
// The packer lets pods share a node that would refuse to, so it errs only towards yes.
func (s share) pack(packer *fit.Packer, added map[*inventory.Entry]int) bool {
	for range s.pods {
		for packer.Place(s.pod) == nil {
			at := slices.IndexFunc(s.groups, func(g groupRoom) bool { return added[g.Entry] < g.MaxNodes })
			if at < 0 {
				return false
			}
			added[s.groups[at].Entry]++
			packer.Add(&s.groups[at].Node, 1)
		}
	}
	return true
}
