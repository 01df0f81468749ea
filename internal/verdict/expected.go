package verdict

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

// checkExpected says why the pod does not fit the node that the autoscaler expects from the group.
func (q *inquiry) checkExpected(c *candidate) *finding {
	var problem *finding
	for _, node := range q.expectedNodes(c.entry) {
		if !c.fits && !q.pod.Fits(&node) {
			// The real node's misfit will be shown, so this one needs no words.
			problem = &finding{reason: NoGroupFits}
			continue
		}
		misfits, neighbours := q.pod.Misfits(&node), q.checkNeighbours(&node)
		switch multiZone := len(c.entry.Node.Zones) > 0; {
		case len(misfits) > 0 && multiZone && fit.IsZoneLabel(misfits[0].Label()):
			problem = wrongZone(&node, misfits.String())
		case len(misfits) > 0:
			problem = found(WrongTags, "as the autoscaler sees it, the pod %s", misfits).withFix("%s", q.tagFix(c.entry, misfits[0], true))
		case neighbours != nil && multiZone:
			problem = wrongZone(&node, neighbours.message)
		case neighbours != nil:
			problem = neighbours.after("as the autoscaler sees it, the pod ")
		default:
			return q.devices.shortfall(&c.entry.Node)
		}
	}
	return problem
}

func wrongZone(expected *fit.Node, misfit string) *finding {
	return found(WrongZone, "the autoscaler expects its next node in %s, where the pod %s", expected.Labels[corev1.LabelTopologyZone], misfit).
		withFix(onePerZone + ", since the autoscaler goes by a group's first zone or by one of its nodes")
}

// expectedNodes returns what the autoscaler may take for a new node: a copy of any live node, or else the group's template.
func (q *inquiry) expectedNodes(entry *inventory.Entry) []fit.Node {
	flags, template := q.autoscaler.Flags, *cmp.Or(entry.Actual, entry.Template)
	if !entry.Ready {
		template.Taints = slices.DeleteFunc(slices.Clone(template.Taints), func(t corev1.Taint) bool { return flags.IgnoresTaint(t.Key) })
		return []fit.Node{template}
	}
	offered := maps.Clone(entry.Node.Allocatable)
	for _, gap := range entry.Health.Gaps {
		if gap.Reason == inventory.NotOffered && !awaitsDevice(&entry.Health) {
			delete(offered, gap.Resource)
		}
	}
	// Up to 1.35 it adds the template's resources that the node lacks, unless it balances by label.
	if minor := q.autoscaler.Minor; minor > 0 && minor <= 35 && len(flags["balancing-label"]) == 0 {
		own := offered
		offered = maps.Clone(template.Allocatable)
		maps.Copy(offered, own)
	}
	nodes := entry.Reach()
	for i := range nodes {
		nodes[i].Allocatable = offered
	}
	return nodes
}

// checkSettings finds a flag that keeps the autoscaler from growing the group.
func (q *inquiry) checkSettings(entry *inventory.Entry) *finding {
	switch limit := entry.Health.Limit; {
	case limit != "":
		return found(ClusterLimit, "one more node would pass the autoscaler's limit %s", limit).withFix("raise that limit")
	case !entry.Ready && q.autoscaler.Flags.NeedsLiveNode(q.autoscaler.Minor):
		return found(NeedsLiveNode, "with --enable-csi-node-aware-scheduling the autoscaler cannot grow an empty group").
			withFix("remove that flag, or keep one node in the group")
	default:
		return nil
	}
}
