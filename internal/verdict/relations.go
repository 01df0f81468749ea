package verdict

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
)

// fewNodes is the size of cluster up to which listing all pods is quick.
const fewNodes = 100

// domain is one value of a topology key, such as one zone.
type domain struct{ key, value string }

// neighbours is where the running pods let a pod go.
type neighbours struct {
	// forbidden names, for each domain that anti-affinity rules out, a pod that is there.
	forbidden map[domain]string
	// affinity holds the pod's required terms, and wanted the domains that have a pod which meets them all.
	affinity []term
	wanted   map[domain]bool
	// first is set if no pod meets the terms yet, and this pod or one that is about to start does.
	first        bool
	antiAffinity []term
	spreads      []spread
}

// findNeighbours looks at the running pods, if they can bear on this one.
func (q *inquiry) findNeighbours() {
	const parts = cluster.Nodes | cluster.AllPods | cluster.DaemonSets
	relations, self := fit.RelationsOf(&q.object.Spec), fit.IdentityOf(q.object)
	concerned := len(relations.Affinity)+len(relations.AntiAffinity)+len(relations.Spread) > 0 ||
		q.schedulerSaid("existing pods anti-affinity") ||
		q.Inventory != nil && slices.ContainsFunc(q.Inventory.AntiAffinities, func(t fit.Term) bool {
			return t.TopologyKey != corev1.LabelHostname && t.MaySelect(self)
		})
	// Another pod's anti-affinity may select any pod with labels. Without a sign of that, look only where it is cheap.
	nodes := len(q.Snapshot.Nodes.Value)
	cheap := q.Snapshot.Parts&parts == parts || nodes > 0 && nodes <= fewNodes && len(self.Labels) > 0
	if !concerned && !cheap {
		return
	}
	if !q.canRead(parts) {
		if concerned {
			q.doubt(found(NotChecked, "where the pod may run depends on other pods, which could not be read"))
		}
		return
	}
	n := &neighbours{forbidden: map[domain]string{}, wanted: map[domain]bool{}, spreads: q.countSpreads(relations.Spread)}
	for _, rule := range relations.Affinity {
		n.affinity = append(n.affinity, newTerm(rule, q.object))
	}
	for _, rule := range relations.AntiAffinity {
		n.antiAffinity = append(n.antiAffinity, newTerm(rule, q.object))
	}
	q.neighbours = n
	q.addRepellers()
	if len(n.affinity)+len(n.antiAffinity) > 0 {
		q.addSelectedPods()
	}
}

// addRepellers rules out the domains of the pods whose anti-affinity selects this one.
func (q *inquiry) addRepellers() {
	if q.repellers == nil {
		q.repellers = []repeller{}
		for _, pod := range q.Snapshot.Pods.Value {
			if node := q.node(pod.Spec.NodeName); node != nil && pod.Spec.Affinity != nil {
				for _, rule := range fit.RelationsOf(&pod.Spec).AntiAffinity {
					q.repellers = append(q.repellers, repeller{newTerm(rule, pod), pod, node})
				}
			}
		}
	}
	for i := range q.repellers {
		if r := &q.repellers[i]; q.selects(&r.term, fit.IdentityOf(q.object)) && !q.replaces(r.pod) {
			q.neighbours.forbid(r.term.TopologyKey, r.pod, r.node)
		}
	}
}

// repeller is an anti-affinity term of a running pod.
type repeller struct {
	term term
	pod  *corev1.Pod
	node *corev1.Node
}

func (n *neighbours) forbid(key string, pod *corev1.Pod, node *corev1.Node) {
	if value, ok := node.Labels[key]; ok {
		n.forbidden[domain{key, value}] = pod.Namespace + "/" + pod.Name
	}
}

// addSelectedPods finds the domains of the pods that this one's own terms select.
func (q *inquiry) addSelectedPods() {
	n := q.neighbours
	awaited := !q.exists && slices.ContainsFunc(q.Peers, func(peer fit.PodIdentity) bool { return q.allSelect(n.affinity, peer) })
	for _, pod := range q.Snapshot.Pods.Value {
		node, meetsAll := q.node(pod.Spec.NodeName), q.allSelect(n.affinity, fit.IdentityOf(pod))
		if node == nil {
			awaited = awaited || meetsAll
			continue
		}
		for i := range n.antiAffinity {
			if t := &n.antiAffinity[i]; q.selects(t, fit.IdentityOf(pod)) && !q.replaces(pod) {
				n.forbid(t.TopologyKey, pod, node)
			}
		}
		if !meetsAll {
			continue
		}
		for _, t := range n.affinity {
			if value, ok := node.Labels[t.TopologyKey]; ok {
				n.wanted[domain{t.TopologyKey, value}] = true
			}
		}
	}
	selectsItself := q.allSelect(n.affinity, fit.IdentityOf(q.object))
	n.first = len(n.wanted) == 0 && (selectsItself || awaited)
	if n.first && !selectsItself {
		q.doubt(found(PodAffinity, "the pod must run near another pod that has no node yet"))
	}
}

// checkNeighbours says how other pods keep this one off a node in one zone, as a clause whose subject is the pod.
func (q *inquiry) checkNeighbours(node *fit.Node) *finding {
	n := q.neighbours
	if n == nil {
		return nil
	}
	if len(n.forbidden) > 0 {
		for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
			if other, ok := n.forbidden[domain{key, node.Labels[key]}]; ok {
				return found(PodAntiAffinity, "is kept by anti-affinity from %s=%s, where the pod %s runs", key, node.Labels[key], other).
					withFix("add a group with another value of %s, or make the anti-affinity preferred instead of required", key)
			}
		}
	}
	for i := range n.antiAffinity {
		if name := q.daemonOn(node, n.antiAffinity[i:i+1]); name != "" && node.Labels[n.antiAffinity[i].TopologyKey] != "" {
			return found(PodAntiAffinity, "has anti-affinity to the pods of the DaemonSet %s, which runs on every new node", name).
				withFix("change the anti-affinity, or keep the DaemonSet off the group")
		}
	}
	for i := range n.affinity {
		t := &n.affinity[i]
		value, labelled := node.Labels[t.TopologyKey]
		if !labelled || !n.first && !n.wanted[domain{t.TopologyKey, value}] && q.daemonOn(node, n.affinity) == "" {
			return found(PodAffinity, "has affinity to pods with %q by %s, and a new node would be near none", t.pods.String(), t.TopologyKey).
				withFix("start or move such a pod to where this one can run, or make the affinity preferred instead of required")
		}
	}
	return checkSpreads(n.spreads, node)
}

// daemonOn names a DaemonSet that would run on the node, and whose pods meet all the terms.
func (q *inquiry) daemonOn(node *fit.Node, terms []term) string {
	for i, d := range q.Snapshot.DaemonSets.Value {
		if q.allSelect(terms, fit.PodIdentity{Namespace: d.Namespace, Labels: d.Spec.Template.Labels}) && q.Snapshot.Daemons[i].Suits(node) {
			return d.Namespace + "/" + d.Name
		}
	}
	return ""
}
