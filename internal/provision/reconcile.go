package provision

import (
	"cmp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/routing"
)

// reconcile finds the one next action, if any, for each of the pool's groups.
func (pl *pool) reconcile() {
	replacements := pl.replacementsAllowed()
	for i, size := range pl.sizes {
		for _, d := range size.groups {
			switch g := d.current; {
			case g == nil && size.kept:
				pl.create(d, size, i == 0)
			case g == nil:
			case !d.ours():
				pl.noteTaken(g, size.kept)
			case pl.isStuck(g, size.kept && d.outdated == ""):
			case !size.kept:
				// While one zone is open it would count for the size, and bring back the others.
				if g.closing == "" || !size.has(isOpen) {
					pl.retire(g, closedIdle, size.reason)
				}
			case d.outdated == "":
				pl.keep(g, settingsOf(d.spec.Nodegroup), size.reason)
			case !g.busy() && (g.closing != "" || !d.inDemand && replacements > 0):
				replacements--
				pl.retire(g, closedOutdated, "it is to be replaced: "+d.outdated)
			default:
				pl.note(g.pool, g.Name, "will be replaced in its turn, once it is empty: %s", d.outdated)
				pl.keep(g, settingsOf(d.spec.Nodegroup), size.reason)
			}
		}
	}
	pl.reconcileLeftovers()
}

func (pl *pool) create(d *desiredGroup, size *poolSize, smallest bool) {
	rank := rankOther
	if smallest {
		rank = rankSmallest
	} else if d.awaited {
		rank = rankAwaited
	}
	pl.act(&Action{Verb: Create, Group: d.spec.Name, Pool: pl.config.Name, Reason: size.reason, spec: d.spec, rank: rank})
}

func (pl *pool) noteTaken(g *group, wanted bool) {
	switch {
	case !wanted:
	case routing.Selects(pl.config.GroupLabels(), g.Nodegroup.Labels):
		pl.note(pl.config.Name, g.Name, "is left alone: it has the name and the labels of the pool's group, but the provisioner did not create it")
	default:
		pl.problem(pl.config.Name, g.Name, "cannot be created: a group that the provisioner did not create has its name")
	}
}

// replacementsAllowed lets one group go first, and the rest follow once a group of the new kind has been seen to work.
func (pl *pool) replacementsAllowed() int {
	allowed := 1
	for _, size := range pl.sizes {
		for _, d := range size.groups {
			switch {
			case d.ours() && d.outdated == "" && d.current.changeable():
				return len(pl.Groups)
			case size.kept && (d.current == nil || d.ours() && (d.current.closing != "" || !d.current.changeable())):
				allowed = 0
			}
		}
	}
	return allowed
}

// reconcileLeftovers retires the groups that the catalog no longer has, once a group that it does have can take over.
func (pl *pool) reconcileLeftovers() {
	quotaLeft, _ := pl.quotaLeft()
	succeeded := pl.sizes[0].has((*group).changeable)
	for _, g := range pl.leftovers {
		const reason = "the pool no longer has its size or zone"
		switch {
		case pl.isStuck(g, false):
		case !g.busy() && (succeeded || quotaLeft <= 0):
			pl.retire(g, closedUnwanted, reason)
		default:
			pl.note(g.pool, g.Name, "will be deleted once it is empty and has a successor: %s", reason)
			want := settingsOf(g.Nodegroup)
			if want.taints = pl.config.GroupTaints(); g.Type() != nil {
				want.labels = catalog.Labels(pl.config, g.Type())
			}
			if succeeded {
				want.bounds = bounds{Min: 0, Max: 1}
			}
			pl.keep(g, want, "it has nodes or no successor")
		}
	}
}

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

// retire takes an empty group one step towards deletion. A node that the autoscaler asks for
// after the taint has been seen starts with that taint, so no pod can be on it.
func (p *planner) retire(g *group, why, reason string) {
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
