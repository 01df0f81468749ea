package doctor

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/text"
)

// keptNodes are the idle nodes of one group that are kept for one cause. A node outside any group is reported by itself.
type keptNodes struct {
	first       cluster.Keeper
	nodes, pods []string
}

type keptKey struct {
	group       *group
	node, cause string
	temporary   bool
}

func scaleDownBlocked(c *check) {
	groups, idle := c.modelledGroups(), map[*group]int{}
	if c.canRead(c.Nodes.Err, c.Pods.Err) {
		scaleDown, kept := c.ScaleDown(), map[keptKey]*keptNodes{}
		for _, node := range c.Nodes.Value {
			if c.isScaledAccelerator(node) && scaleDown.IsIdle(node) {
				c.canRead(c.Budgets.Err)
				idle[c.groupOf(node)]++
				c.collectKeepers(kept, node, scaleDown.Of(node))
			}
		}
		for key, found := range kept {
			reportKept(c, key, found)
		}
	}
	for _, g := range groups {
		if g.Device() != "" && g.minSize() > 0 {
			reportMinimum(c, g, len(g.Nodes)-idle[g])
		}
	}
}

// isScaledAccelerator leaves out Karpenter's nodes, which follow other rules, and nodes that are about to go.
func (f *facts) isScaledAccelerator(node *corev1.Node) bool {
	g := f.groupOf(node)
	leaving := node.DeletionTimestamp != nil || autoscaler.IsBeingRemoved(node) || g != nil && g.Deleting()
	return f.HasAccelerator(node) && node.Labels[autoscaler.LabelKarpenterPool] == "" && !leaving
}

func (f *facts) collectKeepers(kept map[keptKey]*keptNodes, node *corev1.Node, removal cluster.Removal) {
	for _, keeper := range removal.Keepers {
		// These have findings of their own.
		if keeper.Reason == cluster.AtMinimum || keeper.Reason == cluster.NotScaled || keeper.Reason == cluster.ScaleDownOff {
			continue
		}
		temporary := !keeper.Block.Until.IsZero() || keeper.Block.Reason == autoscaler.AwaitsCompletion
		key := keptKey{group: f.groupOf(node), cause: keeper.Message, temporary: temporary}
		if key.group == nil {
			key.node = node.Name
		}
		if kept[key] == nil {
			kept[key] = &keptNodes{first: keeper}
		}
		kept[key].nodes = append(kept[key].nodes, node.Name)
		if keeper.Pod != nil {
			kept[key].pods = append(kept[key].pods, nameOf(keeper.Pod))
		}
	}
}

func reportKept(c *check, key keptKey, kept *keptNodes) {
	severity, message := Warning, fmt.Sprintf("No pod uses an accelerator on %s, kept up by %s", listNames(kept.nodes), key.cause)
	if len(kept.pods) > 0 {
		message += ": " + listNames(kept.pods)
	}
	if key.temporary {
		severity, message = Info, message+". That ends by itself"
	}
	if key.group != nil {
		c.reportOn(key.group, severity, message+".", c.releaseFix(kept))
	} else {
		c.report(severity, key.node, message+".", c.releaseFix(kept))
	}
}

func (c *check) releaseFix(kept *keptNodes) fix {
	switch keeper := kept.first; {
	case keeper.Reason == cluster.NodeAnnotated:
		annotate := slices.Concat([]string{"annotate", "node"}, kept.nodes, []string{autoscaler.ScaleDownDisabled + "-"})
		return advise("Remove the annotation").run(c.kubectl("", annotate...)...)
	case keeper.Reason == cluster.Utilized:
		return advise("The autoscaler does not count this kind of device. Keep other pods off the nodes with a taint, or raise the tag %s",
			autoscaler.UtilizationThreshold.Tag())
	case keeper.Reason == cluster.PodCannotMove:
		return advise("Change their nodeSelector, affinity or tolerations so that a running node can take them. " +
			"The autoscaler starts no node in order to empty another")
	case keeper.Block.Reason == autoscaler.NoDisruptionsLeft:
		return advise("Add a replica, or loosen the budget").
			run(c.kubectl(keeper.Block.Budget.Namespace, "edit", "poddisruptionbudget", keeper.Block.Budget.Name)...)
	default:
		return advise("Keep such pods off the group with a taint that they do not tolerate. If one may be evicted, annotate it").
			run(c.kubectl(keeper.Pod.Namespace, "annotate", "pod", keeper.Pod.Name, "--overwrite", autoscaler.SafeToEvict+"=true")...)
	}
}

func reportMinimum(c *check, g *group, busy int) {
	severity := Warning
	message := fmt.Sprintf("The minimum size keeps %s up, busy or not.", text.Count(int(g.minSize()), g.Type().Name+" node"))
	if c.Pods.Err == nil && busy >= int(g.minSize()) {
		severity, message = Info, message+" None of them is idle now."
	}
	c.reportOn(g, severity, message,
		c.resizeGroup(advise("Unless the nodes are reserved or must be warm, let the group rest at zero"), g, minSize, 0))
}
