package provision

import (
	"slices"

	"github.com/nodewake/nodewake/internal/routing"
)

// reconcile finds the one next action, if any, for each of the pool's groups.
func (pl *pool) reconcile() {
	pl.working = pl.countWorking()
	next := pl.nextReplacement()
	for _, d := range pl.desired {
		switch g := d.current; {
		case g == nil && d.size.kept && (d == next || !slices.ContainsFunc(d.predecessors, (*group).usable)):
			pl.create(d, d == next)
		case g == nil:
		case !d.ours():
			pl.noteTaken(g, d.size.kept)
		case pl.isStuck(g, d.wanted()):
		case d.wanted():
			pl.keep(g, pl.settingsFor(d, g), d.size.reason)
		default:
			pl.retireUnused(g, d)
		}
		for _, old := range d.predecessors {
			switch {
			case pl.isStuck(old, false):
			case d.wanted():
				pl.replace(old, d)
			default:
				pl.retireUnused(old, d)
			}
		}
	}
	pl.reconcileLeftovers()
	pl.addMissingTags()
}

func (pl *pool) countWorking() int {
	groups := slices.Clone(pl.owned[pl.name])
	for _, d := range pl.desired {
		if g := d.current; g != nil && !d.ours() && pl.hasPoolLabels(g) {
			groups = append(groups, g)
		}
	}
	return len(slices.DeleteFunc(groups, func(g *group) bool { return !g.working() }))
}

func (pl *pool) hasPoolLabels(g *group) bool {
	return routing.Selects(pl.config.GroupLabels(), g.DeclaredLabels())
}

func (pl *pool) create(d *desiredGroup, successor bool) {
	a := &Action{Verb: Create, Group: d.spec.Name, Pool: pl.name, Reason: d.size.reason, spec: d.spec, size: d.size}
	switch {
	case successor:
		old := d.predecessors[0]
		a.urgency, a.Reason = forSuccessor, "it replaces "+old.Name+": "+d.spec.Differs(old.Group.Group)
	case d.size.Smallest:
		a.urgency = forSmallest
	case d.awaited:
		a.urgency = forPod
	default:
		a.urgency = forOtherZone
	}
	pl.act(a)
}

func (pl *pool) noteTaken(g *group, wanted bool) {
	switch {
	case !wanted:
	case pl.hasPoolLabels(g):
		pl.note(pl.name, g.Name, "is left alone: it has the name and the labels of the pool's group, but the provisioner did not create it")
	default:
		pl.problem(pl.name, g.Name, "cannot be created: a group that the provisioner did not create has its name")
	}
}

// settingsFor returns the settings for one of a spec's groups.
func (pl *pool) settingsFor(d *desiredGroup, g *group) settings {
	want := settingsOf(d.spec.Nodegroup)
	want.labels = pl.catalog.Labels(d.size.InstanceType, g.CapacityType())
	// When the pool gets a new first choice, the old one holds minNodes until the new one can.
	if d.size.Choice > 0 && pl.config.Provision.MinNodes > 0 && !pl.firstChoiceIsReady() {
		want.bounds.Min = min(settingsOf(g.Nodegroup).bounds.Min, want.bounds.Max)
	}
	return want
}

func (pl *pool) firstChoiceIsReady() bool {
	return !slices.ContainsFunc(pl.sizes[0].groups, func(d *desiredGroup) bool { return !slices.ContainsFunc(d.owned(), (*group).ready) })
}

// retireUnused retires a group whose size the pool gives up, or that gives way to a better choice.
func (pl *pool) retireUnused(g *group, d *desiredGroup) {
	switch {
	case d.givesWay:
		pl.retireUnlessLast(g, closedIdle, "the quota of node groups is short, and another pool lacks a better choice")
	// While one zone is open it would count for the size, and bring back the others.
	case g.closing == "" || !d.size.has((*group).open):
		pl.retireUnlessLast(g, closedIdle, d.size.reason)
	}
}

// retireUnlessLast retires a group, unless the pool would be left with none that works.
func (pl *pool) retireUnlessLast(g *group, why closingReason, reason string) {
	others := pl.working
	if g.working() {
		others--
	}
	if others > 0 {
		pl.working = others
		pl.retire(g, why, reason)
		return
	}
	pl.working = 1
	pl.note(pl.name, g.Name, "stays until the pool has another working group, though %s", reason)
	pl.keep(g, settingsOf(g.Nodegroup), "it is the pool's last working group")
}
