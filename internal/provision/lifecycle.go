package provision

import (
	"cmp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
)

// reconcileOrphans deals with the groups of a pool that has left the config.
func (p *planner) reconcileOrphans(groups []*group) {
	const reason = "its pool is no longer provisioned"
	for _, g := range groups {
		switch want := settingsOf(g.Nodegroup); {
		case g.Unread() != nil:
			p.problem(g.pool, g.Name, "cannot be read: %v", g.Unread())
		case !p.Prune && !g.Deleting():
			p.note(g.pool, g.Name, "%s: --prune deletes it once it is empty", reason)
			if g.changeable() && g.busy() {
				p.keep(g, want, "it has nodes")
			}
		case p.isStuck(g, false):
		case g.busy():
			p.note(g.pool, g.Name, "will be deleted once it is empty: %s", reason)
			want.bounds.Min = 0
			p.keep(g, want, "it has nodes")
		default:
			p.retire(g, closedUnwanted, reason)
		}
	}
}

// isStuck reports whether EKS would take no change to the group, and deals with one that it has given up on.
// A failed group that is wanted as it is stays through its back-off, to show its cause.
func (p *planner) isStuck(g *group, wanted bool) bool {
	switch {
	case g.Is(ekstypes.NodegroupStatusDeleteFailed):
		p.problem(g.pool, g.Name, "EKS could not delete it: %s", g.issues())
	case g.failed() && (len(g.Nodes) > 0 || g.busy() && p.Instances == nil):
		p.problem(g.pool, g.Name, "EKS could not create it, but it has nodes: %s", g.issues())
	case g.failed():
		action := &Action{Verb: Delete, Reason: "EKS could not create it: " + g.issues(), target: g}
		if wanted {
			action.request = "created " + aws.ToTime(g.Nodegroup.CreatedAt).UTC().Format(time.RFC3339Nano)
			if p.state.Failures[g.Name].Request != action.request {
				failedAt := aws.ToTime(cmp.Or(g.Nodegroup.ModifiedAt, g.Nodegroup.CreatedAt))
				p.state.fail(g.Name, action.request, action.Reason, failedAt.UTC().Truncate(time.Second))
			}
		}
		p.act(action)
	}
	return !g.changeable()
}

// retire takes an empty group one step towards deletion. The closing taint only discourages a scale-up:
// the guard is the last look at the Auto Scaling group, just before the deletion.
func (p *planner) retire(g *group, why closingReason, reason string) {
	if g.closing != "" {
		p.act(&Action{Verb: Delete, Reason: reason, target: g})
		return
	}
	have := settingsOf(g.Nodegroup)
	p.act(&Action{Verb: Close, Reason: reason, target: g, change: change{SetTaints: have.closed(why).taints[len(have.taints):]}})
}

// keep brings a group's settings in line, and reopens it for the reason given if it is closed.
func (p *planner) keep(g *group, want settings, reason string) {
	have := settingsOf(g.Nodegroup)
	want.taints = slices.Clone(want.taints)
	for i, t := range want.taints {
		if g.busy() && t.Effect == corev1.TaintEffectNoExecute && !slices.Contains(have.taints, t) {
			p.note(g.pool, g.Name, "gets taint %s once it is empty, since that would evict pods", t.ToString())
			// NoSchedule would keep other pods off for sure, and the pool's own too.
			want.taints[i].Effect = corev1.TaintEffectPreferNoSchedule
		}
	}
	switch c := have.closed(g.closing).changeTo(want, g.desired()); {
	case g.closing != "":
		p.act(&Action{Verb: Reopen, Reason: reason, target: g, change: c})
	case c.String() != "":
		p.act(&Action{Verb: Update, Reason: "to match the config: " + c.String(), target: g, change: c})
	}
}
