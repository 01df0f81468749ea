package verdict

import (
	"cmp"
	"slices"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/text"
)

// concludeNoNode gives the most telling cause for a pod that has no room and wakes no group.
func (q *inquiry) concludeNoNode() Verdict {
	fitting := q.groupsWhere(func(c *candidate) bool { return c.fits && c.problem != nil })
	switch uncertain := slices.IndexFunc(fitting, func(c *candidate) bool { return c.uncertain }); {
	case q.karpenterFits() && !q.awaitsMark():
		return found(OtherAutoscaler, "no node group wakes for the pod, but it fits nodes that Karpenter starts").
			withFix("see the events of the pod and of Karpenter's node pools").verdict(Unknown)
	case q.passedOver != nil:
		return q.passedOver.verdict(Blocked)
	case uncertain >= 0:
		return q.quote(fitting[uncertain], "the pod fits ", ", but ").verdict(Unknown)
	}
	for _, entry := range q.Inventory.Entries {
		if entry.Closed == inventory.Unreadable {
			return found(GroupsUnread, "no known group wakes for the pod, and for %s, %s", entry.Name, entry.ClosedMessage).verdict(Unknown)
		}
	}
	switch published := q.Inventory.Autoscaler; {
	case len(fitting) > 0:
		return q.whyNoneWakes(fitting).verdict(Blocked)
	case len(q.result.OtherNodes) > 0 && !slices.ContainsFunc(q.groups, func(c *candidate) bool { return c.nearMiss }):
		return found(OtherAutoscaler, "the pod fits only %s, which have no room for it, and it is not known whether anything adds more",
			text.Some(q.result.OtherNodes, 3)).
			withFix("add such a node, or set sync.selfManaged if an Auto Scaling group starts them").verdict(Unknown)
	case published != nil && published.OtherGroups > 0:
		f := q.whyNoFit()
		return found(GroupsUnread, "the autoscaler has %s that nodewake does not read, and of the others, %s",
			text.Count(published.OtherGroups, "group"), f.message).withFix("%s; or set sync.selfManaged", f.fix).verdict(Unknown)
	default:
		return q.whyNoFit().verdict(Blocked)
	}
}

func (q *inquiry) karpenterFits() bool {
	return slices.ContainsFunc(q.Inventory.Entries, func(e inventory.Entry) bool {
		return e.Kind == inventory.Ungrouped && e.ByKarpenter() && q.pod.Fits(&e.Node)
	})
}

// quote returns a group's problem, after the names of all groups that have the same one.
func (q *inquiry) quote(c *candidate, before, between string) *finding {
	same := q.groupsWhere(func(other *candidate) bool { return other.problem != nil && *other.problem == *c.problem })
	return c.problem.after(before + q.nameGroups(same) + between)
}

// whyNoneWakes puts a failed launch first and a full group last, since a full group works as it should.
func (q *inquiry) whyNoneWakes(fitting []*candidate) *finding {
	rank := func(c *candidate) int {
		switch c.problem.reason {
		case NoCapacity, QuotaExceeded, SubnetFull, LaunchFailed, NodeNotJoined, NodeNotReady, DeviceMissing, BackedOff:
			return 0
		case AtMaximum:
			return 2
		default:
			return 1
		}
	}
	first := slices.MinFunc(fitting, func(a, b *candidate) int { return cmp.Compare(rank(a), rank(b)) })
	switch {
	case first.entry.Kind == inventory.Planned:
		return found(NoProvisioner, "no group fits the pod, and size %s %s", first.entry.Name, first.problem.message).
			withFix("run nodewake provision")
	case first.problem.reason == AtMaximum && len(fitting) > 1:
		return found(AtMaximum, "the pod fits only %s, which are at their maximum size and full", q.nameGroups(fitting)).
			withFix("raise the maximum size of one of them, or wait until other pods end")
	case first.problem.reason == AtMaximum:
		f := q.quote(first, "the pod fits only ", ", but ")
		f.message += " and is full"
		return f
	}
	return q.quote(first, "the pod fits ", ", but ")
}

func (q *inquiry) whyNoFit() *finding {
	// A group that lacks only what a node could show comes after one with a proven fault.
	if near := q.groupsWhere(func(c *candidate) bool { return c.nearMiss }); len(near) > 0 {
		if proven := slices.IndexFunc(near, func(c *candidate) bool { return c.problem.reason != NotSeenYet }); proven >= 0 {
			return q.quote(near[proven], "no group can run the pod: on ", " it ")
		}
		return q.quote(near[0], "no group wakes for the pod: on ", " it ")
	}
	var closest fit.Closest[*candidate]
	for _, c := range q.groups {
		closest.Consider(c, c.misfits)
	}
	// A group that lacks only DRA devices has no misfits, and is closer than any that has.
	if short := q.groupsWhere(func(c *candidate) bool { return c.problem.reason == NoGroupFits && len(c.misfits) == 0 }); len(short) > 0 {
		closest.Candidate = slices.MaxFunc(short, func(a, b *candidate) int {
			return cmp.Compare(q.devices.offeredBy(a.entry), q.devices.offeredBy(b.entry))
		})
	}
	if closest.Candidate == nil {
		if len(q.groups) == 0 {
			return found(NoGroupFits, "the cluster has no node group that nodewake knows of").
				withFix("add a managed node group, or set sync.selfManaged for Auto Scaling groups of your own")
		}
		return q.quote(q.groups[0], "no group can get nodes: for ", ", ").withFix("add a group, or raise a maximum size of 0")
	}
	cause := fit.Resource
	if len(closest.Candidate.misfits) > 0 {
		cause = closest.Candidate.misfits[0].Cause
	}
	return q.quote(closest.Candidate, "no group can run the pod: on ", " it ").withFix("%s", misfitFixes[cause])
}

var misfitFixes = map[fit.Cause]string{
	fit.Label:      "correct the pod's nodeSelector, or give a group that label",
	fit.Affinity:   "correct the pod's node affinity, or add a group that meets it",
	fit.Spread:     "correct the constraint's topologyKey, or give a group that label",
	fit.Taint:      "give the pod a toleration for that taint, or match it with a pool that adds one",
	fit.VolumeZone: "add a group where the volume is, or move the volume by a snapshot",
	fit.Port:       "use another host port, or keep that DaemonSet off the group",
	fit.Resource:   "ask for less, or add a group whose nodes have that much",
}
