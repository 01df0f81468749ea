package cluster

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
)

const (
	// maxFreeNodes is how many nodes' free room the inventory holds for one zone of one entry.
	maxFreeNodes = 4
	// Any tenant can write anti-affinity terms, so these bound what they add to the inventory and to a review.
	maxTerms, maxTermBytes = 200, 1 << 10
)

// InventoryInputs returns the parts, besides the groups, that an inventory for this config depends on.
func InventoryInputs(cfg *config.Config) Parts {
	parts := ProvisionedPools | Nodes | DaemonSets | Autoscaler
	if slices.ContainsFunc(cfg.Pools, verifiesPins) {
		parts |= AllPods
	}
	return parts
}

func verifiesPins(pool config.Pool) bool {
	return pool.Placement != config.Preferred && pool.Verified() && len(pool.NodeSelector) > 0
}

// running describes an entry's ready nodes. It says no more than a review needs, since each change rewrites the inventory.
func (s *Snapshot) running(entry *inventory.Entry, ready []*corev1.Node) []inventory.Running {
	withRoom := !entry.CanGrow() && s.Parts.has(AllPods) && s.Pods.Err == nil &&
		slices.ContainsFunc(s.Config.Pools, func(pool config.Pool) bool {
			inPool := func(node *corev1.Node) bool { return routing.Selects(pool.NodeSelector, node.Labels) }
			return verifiesPins(pool) && slices.ContainsFunc(ready, inPool)
		})
	if !withRoom && len(entry.Node.Zones) == 0 {
		return nil
	}
	byZone := map[string][]*corev1.Node{}
	for _, node := range ready {
		zone := node.Labels[corev1.LabelTopologyZone]
		byZone[zone] = append(byZone[zone], node)
	}
	var zones []inventory.Running
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		running := inventory.Running{Zone: zone}
		if withRoom {
			running.Free = s.emptiest(byZone[zone])
		}
		zones = append(zones, running)
	}
	return zones
}

// emptiest returns the free room of a few nodes, from the one with the most CPU. It skips those that offer nothing more.
func (s *Snapshot) emptiest(nodes []*corev1.Node) []corev1.ResourceList {
	var all, kept []corev1.ResourceList
	for _, node := range slices.SortedFunc(slices.Values(nodes), func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) }) {
		if free := s.freeOn(node); free.Pods().Sign() > 0 {
			all = append(all, free)
		}
	}
	slices.SortStableFunc(all, func(a, b corev1.ResourceList) int { return cmp.Or(b.Cpu().Cmp(*a.Cpu()), b.Memory().Cmp(*a.Memory())) })
	for _, free := range all {
		if len(kept) < maxFreeNodes && !slices.ContainsFunc(kept, func(other corev1.ResourceList) bool { return covers(other, free) }) {
			kept = append(kept, free)
		}
	}
	return kept
}

func (s *Snapshot) freeOn(node *corev1.Node) corev1.ResourceList {
	inUse := fit.Node{Allocatable: node.Status.Allocatable}
	for _, pod := range s.PodsOn(node) {
		// A pod that is terminating is about to free its room, often for the very pod that replaces it.
		if pod.DeletionTimestamp == nil {
			inUse.Daemons = fit.RequestsOf(pod).AddTo(inUse.Daemons)
		}
	}
	free := corev1.ResourceList{}
	for name := range inUse.Allocatable {
		free[name] = inUse.Free(name)
	}
	maps.DeleteFunc(free, func(_ corev1.ResourceName, left resource.Quantity) bool { return left.IsZero() })
	return free
}

// covers reports whether every pod that fits the smaller room fits the larger. One pod slot is as good as many.
func covers(larger, smaller corev1.ResourceList) bool {
	for name, quantity := range smaller {
		if name != corev1.ResourcePods && quantity.Cmp(larger[name]) > 0 {
			return false
		}
	}
	return true
}

func (s *Snapshot) daemonIdentities() []fit.PodIdentity {
	var pods []fit.PodIdentity
	for _, daemonSet := range s.DaemonSets.Value {
		pods = append(pods, fit.PodIdentity{Namespace: daemonSet.Namespace, Labels: daemonSet.Spec.Template.Labels})
	}
	return distinct(pods)
}

// antiAffinities leaves out the terms that select their own pod. The pods that those keep away have the same terms.
func (s *Snapshot) antiAffinities() []fit.Term {
	var terms []fit.Term
	for _, pod := range s.Pods.Value {
		if pod.Spec.NodeName == "" || pod.Spec.Affinity == nil {
			continue
		}
		for _, rule := range fit.RelationsOf(&pod.Spec).AntiAffinity {
			term := fit.Term{PodAffinityTerm: rule, Namespace: pod.Namespace}
			if rule.Size() <= maxTermBytes && !term.MaySelect(fit.IdentityOf(pod)) {
				terms = append(terms, term)
			}
		}
	}
	terms = distinct(terms)
	return terms[:min(len(terms), maxTerms)]
}

// distinct drops repeats, and puts the rest in an order that is the same in every pass.
func distinct[T any](items []T) []T {
	byJSON := map[string]T{}
	for _, item := range items {
		encoded, _ := json.Marshal(item) // API types always encode.
		byJSON[string(encoded)] = item
	}
	var sorted []T
	for _, key := range slices.Sorted(maps.Keys(byJSON)) {
		sorted = append(sorted, byJSON[key])
	}
	return sorted
}
