package provision

import (
	"cmp"
	"slices"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/fit"
)

// drained are the bounds of a group that is waiting for its nodes to go. EKS takes no maximum of 0.
var drained = bounds{Min: 0, Max: 1}

// replacing reports whether a successor exists and its predecessor has yet to go. A predecessor that got a node
// at the last moment may keep it for days, and does not hold up the others.
func (pl *pool) replacing() bool {
	return slices.ContainsFunc(pl.desired, func(d *desiredGroup) bool {
		return d.ours() && slices.ContainsFunc(d.predecessors, func(old *group) bool {
			return !old.Is(ekstypes.NodegroupStatusDeleteFailed) && (!old.busy() || !d.current.ready())
		})
	})
}

// nextReplacement returns the group that is to get its successor now, or nil. One that a pod waits for goes first.
func (pl *pool) nextReplacement() (next *desiredGroup) {
	if pl.replacing() {
		return nil
	}
	for _, d := range pl.desired {
		due := d.wanted() && d.current == nil && slices.ContainsFunc(d.predecessors, (*group).changeable) &&
			!slices.ContainsFunc(d.predecessors, (*group).busy)
		if due && (next == nil || d.awaited && !next.awaited) {
			next = d
		}
	}
	return next
}

// replace keeps an outdated group in service until its successor is active and tagged, and then retires it.
func (pl *pool) replace(old *group, d *desiredGroup) {
	why, want := cmp.Or(d.spec.Differs(old.Group.Group), "the pool has two such groups"), pl.settingsFor(d, old)
	switch {
	case d.current == nil:
		pl.note(pl.name, old.Name, "will be replaced in its turn, once it is empty: %s", why)
	case !d.ours() || !d.current.ready():
		pl.note(pl.name, old.Name, "stays until its successor %s is active and tagged: %s", d.current.Name, why)
	case old.busy():
		pl.note(pl.name, old.Name, "has a successor, and will be deleted once it is empty: %s", why)
		want.bounds = drained
	default:
		pl.retireUnlessLast(old, closedOutdated, d.current.Name+" replaces it: "+why)
		return
	}
	pl.keep(old, want, "it has nodes or no working successor")
}

// reconcileLeftovers retires the groups that the catalog no longer has, once groups that it does have can take over.
func (pl *pool) reconcileLeftovers() {
	const reason = "the pool no longer has its size, capacity type or zone"
	left, _ := pl.quotaLeft()
	// At the quota, one at a time makes room for the new groups.
	mustMakeRoom := left <= 0 && !slices.ContainsFunc(pl.leftovers, (*group).leaving)
	for _, g := range pl.leftovers {
		if pl.isStuck(g, false) {
			continue
		}
		covered := pl.covers(g.Zones)
		if !g.busy() && (covered || left <= 0 && g.closing != "" || mustMakeRoom) {
			mustMakeRoom = false
			pl.retireUnlessLast(g, closedUnwanted, reason)
			continue
		}
		pl.note(pl.name, g.Name, "will be deleted once it is empty and has a successor: %s", reason)
		want := settingsOf(g.Nodegroup)
		want.taints = pl.catalog.Taints
		if g.Type() != nil {
			want.labels = pl.catalog.Labels(g.Type(), g.CapacityType())
		}
		if covered {
			want.bounds = drained
		}
		pl.keep(g, want, "it has nodes or no successor")
	}
}

// covers reports whether a smallest size is ready in each of the zones, as far as the pool still has those.
func (pl *pool) covers(zones []fit.Zone) bool {
	wanted, ready := map[string]bool{}, map[string]bool{}
	for _, d := range pl.desired {
		if !d.size.Smallest {
			continue
		}
		for _, zone := range d.spec.Zones {
			wanted[zone.Name] = true
			if slices.ContainsFunc(d.owned(), (*group).ready) {
				ready[zone.Name] = true
			}
		}
	}
	return len(ready) > 0 && !slices.ContainsFunc(zones, func(zone fit.Zone) bool { return wanted[zone.Name] && !ready[zone.Name] })
}
