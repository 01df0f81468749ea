package routing

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

// usualReplicas is how many nodes a pool must allow for a pod that needs a node apart from its replicas.
// A review sees one pod, and cannot count them.
const usualReplicas = 3

// maxRules bounds the work of a review: each rule is checked against the whole inventory.
const maxRules = 16

// checkRelations finds the rules about other pods that the pod could meet in the cluster, but perhaps not in the pool.
// A domain is one value of a topology key, such as one zone.
func (v *verification) checkRelations() (Hazard, string) {
	relations, nodes := fit.RelationsOf(&v.pod.Spec), 0
	if rules := len(relations.AntiAffinity) + len(relations.Spread); rules > maxRules {
		return TooFewDomains, fmt.Sprintf("it has %d rules about other pods, and nodewake checks at most %d", rules, maxRules)
	}
	apartBy := v.keptApartBy()
	for _, term := range relations.AntiAffinity {
		if (&fit.Term{PodAffinityTerm: term, Namespace: v.pod.Namespace}).MaySelect(v.inv.DaemonPods...) {
			return DaemonSetPod, "its anti-affinity selects a DaemonSet's pods, which may be on every node of the pool"
		}
		apartBy = append(apartBy, term.TopologyKey)
	}
	if len(relations.HostPorts) > 0 {
		apartBy = append(apartBy, corev1.LabelHostname)
	}
	slices.Sort(apartBy)
	for _, key := range slices.Compact(apartBy) {
		if key == corev1.LabelHostname {
			nodes = usualReplicas
		} else if lost := v.domainsLost(key); len(lost) > 0 {
			return TooFewDomains, fmt.Sprintf("it must be apart from other pods by %s, and the pool lacks %s", key, list(lost))
		}
	}
	for _, spread := range relations.Spread {
		if spread.TopologyKey != corev1.LabelHostname {
			if message := v.checkSpread(&spread); message != "" {
				return TooFewDomains, message
			}
		} else if minDomains := int(ptr.Deref(spread.MinDomains, 1)); minDomains > 1 || v.countsOtherNodes(&spread) {
			// The lowest count then stays at 0, so each node takes only maxSkew replicas.
			nodes = max(nodes, usualReplicas, minDomains)
		}
	}
	if nodes > 0 && !v.growsTo(nodes) {
		return TooFewNodes, fmt.Sprintf("it may need a node apart from other pods, and the pool cannot grow, or not to %d nodes", nodes)
	}
	return "", ""
}

// keptApartBy lists the topology keys by which running pods keep this one away.
func (v *verification) keptApartBy() []string {
	var keys []string
	for i := range v.inv.AntiAffinities {
		if term := &v.inv.AntiAffinities[i]; term.MaySelect(fit.IdentityOf(v.pod)) {
			keys = append(keys, term.TopologyKey)
		}
	}
	return keys
}

// growsTo reports whether the pool would add a node for the pod, and may have so many in all.
func (v *verification) growsTo(nodes int) bool {
	grows := false
	for i := range v.inv.Entries {
		entry := &v.inv.Entries[i]
		offer := v.offer(entry, v.pinned)
		switch {
		case !offer.Any():
			continue
		case entry.ByKarpenter():
			return true
		case offer.Grows || entry.Stuck == inventory.AtMaximum:
			nodes -= max(entry.MaxNodes, 1)
		}
		grows = grows || offer.Grows
		if grows && nodes <= 0 {
			return true
		}
	}
	return false
}

// domainsLost returns the domains that the pod could use as it is, and not with the pin.
func (v *verification) domainsLost(key string) sets.Set[string] {
	return v.usableDomains(fit.NewPod(v.pod, v.volumes...), key).Difference(v.usableDomains(v.pinned, key))
}

// checkSpread needs the pool to offer every domain that the scheduler counts: one that stays empty holds back the others.
func (v *verification) checkSpread(spread *corev1.TopologySpreadConstraint) string {
	// Each replica has volumes of its own, so the zones of this one's say nothing about the rest.
	replica, key := v.withPin(), spread.TopologyKey
	usable := v.usableDomains(replica, key)
	if minDomains := int(ptr.Deref(spread.MinDomains, 1)); len(usable) < minDomains {
		return fmt.Sprintf("it must spread over %d values of %s, and the pool has %d", minDomains, key, len(usable))
	}
	counted := sets.New[string]()
	for i := range v.inv.Entries {
		if entry := &v.inv.Entries[i]; entry.Ready && counts(spread, replica, &entry.Node) {
			addDomains(counted, entry, key, func(n *fit.Node) bool { return counts(spread, replica, n) })
		}
	}
	if lost := counted.Difference(usable); len(lost) > 0 {
		return fmt.Sprintf("it must spread over %s, and the pool cannot run it in %s", key, list(lost))
	}
	return ""
}

// countsOtherNodes reports whether the scheduler's count takes in nodes on which the pinned pod cannot run.
func (v *verification) countsOtherNodes(spread *corev1.TopologySpreadConstraint) bool {
	replica := v.withPin()
	return slices.ContainsFunc(v.inv.Entries, func(entry inventory.Entry) bool {
		return entry.Ready && counts(spread, replica, &entry.Node) && !replica.Fits(&entry.Node)
	})
}

// counts reports whether the scheduler takes the node into account for the pod's spread.
func counts(spread *corev1.TopologySpreadConstraint, pod *fit.Pod, node *fit.Node) bool {
	const honor, ignore = corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore
	return (ptr.Deref(spread.NodeAffinityPolicy, honor) == ignore || pod.Selects(node)) &&
		(ptr.Deref(spread.NodeTaintsPolicy, ignore) == ignore || pod.Tolerates(node))
}

func (v *verification) usableDomains(pod *fit.Pod, key string) sets.Set[string] {
	domains := sets.New[string]()
	for i := range v.inv.Entries {
		if entry := &v.inv.Entries[i]; v.offer(entry, pod).Any() {
			addDomains(domains, entry, key, pod.Suits)
		}
	}
	return domains
}

func addDomains(domains sets.Set[string], entry *inventory.Entry, key string, accept func(*fit.Node) bool) {
	for _, node := range entry.Reach() {
		// A node without the label is in no domain, so anti-affinity never keeps a pod off it. It counts as one of its own.
		if value := node.Labels[key]; !domains.Has(value) && accept(&node) {
			domains.Insert(value)
		}
	}
}

func list(domains sets.Set[string]) string {
	names := sets.List(domains)
	if names[0] == "" {
		names[0] = "nodes without that label"
	}
	return strings.Join(names, ", ")
}
