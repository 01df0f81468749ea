package provision

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/provision/pace"
)

// pool compares a pool's catalog with the groups that exist.
type pool struct {
	*planner

	name    string
	config  *config.Pool
	catalog *catalog.Pool
	// err says why the pool is left as it is.
	err    error
	stored *PoolState
	// sizes is ordered by choice, and then from the smallest.
	sizes []*poolSize
	// desired holds the groups of all sizes, in the same order.
	desired []*desiredGroup
	// leftovers are the pool's groups that its catalog no longer has.
	leftovers []*group
	up, down  pace.Rules
	// working counts the groups that can give the pool's pods a node, less those that this pass closes.
	working int
}

func (p *planner) newPool(listed *catalog.Pool, stored *PoolState) *pool {
	pl := &pool{planner: p, name: listed.Config.Name, config: listed.Config, catalog: listed, err: listed.Err, stored: stored}
	pl.up, pl.down = pace.From(pl.config.Provision.Behavior)
	if pl.err == nil {
		pl.err = pl.matchGroups()
	}
	return pl
}

// chooseSizes decides which sizes the pool is to have.
func (pl *pool) chooseSizes(waiting []*waitingPod) {
	for _, family := range pl.catalog.NotOffered {
		pl.note(pl.name, family, "is left out: no zone of from's subnets offers a size of it within resources")
	}
	request := pl.addSizesFor(waiting)
	if pl.Paced {
		pl.grow(cmp.Or(request, pl.repack(waiting)))
		pl.shrink()
	} else if request != nil {
		pl.note(pl.name, request.size.title(), "would be added with --namespace: %s", request.reason)
	}
}

// matchGroups finds each spec's groups. It fails if one cannot be read, so that nothing is decided on partial facts.
func (pl *pool) matchGroups() error {
	matched := sets.New[*group]()
	for _, listed := range pl.catalog.Sizes {
		size := &poolSize{Size: listed, offered: pl.stored.Offered[listed.Key]}
		for _, spec := range listed.Groups {
			d := &desiredGroup{spec: spec, size: size, current: pl.groups[spec.Name]}
			if d.ours() && d.current.pool != pl.name {
				return fmt.Errorf("node group %q belongs to pool %q: rename one of the pools", spec.Name, d.current.pool)
			}
			for _, old := range spec.Predecessors {
				d.predecessors = append(d.predecessors, pl.groups[old.Name])
			}
			matched.Insert(d.existing()...)
			size.groups = append(size.groups, d)
		}
		pl.sizes = append(pl.sizes, size)
		pl.desired = append(pl.desired, size.groups...)
	}
	for _, existing := range pl.Groups {
		// A group that EKS would not describe has no tags to go by, and may be a successor of any name.
		switch g := pl.groups[existing.Name]; {
		case !matched.Has(g) && g.pool != pl.name && (g.Nodegroup != nil || !catalog.MayBelongTo(g.Name, pl.name)):
		case g.Unread() != nil:
			return fmt.Errorf("node group %q cannot be read: %w", g.Name, g.Unread())
		case !matched.Has(g):
			pl.leftovers = append(pl.leftovers, g)
		}
	}
	for _, size := range pl.sizes {
		pl.model(size)
		size.kept, size.reason = pl.keptAtStart(size)
	}
	return nil
}

// keptAtStart says whether the pool has a size as the pass begins. A group that is closed as idle
// counts for its whole size, so that a removal that was cut short goes on.
func (pl *pool) keptAtStart(size *poolSize) (kept bool, reason string) {
	_, remembered := pl.stored.Sizes[size.Key]
	switch {
	case size.Smallest && size.Choice == 0:
		return true, "it is the pool's smallest size"
	case size.Smallest:
		return true, fmt.Sprintf("it is the smallest size of the pool's choice %d", size.Choice+1)
	case size.has((*group).busy):
		return true, size.title() + " has nodes"
	case remembered, size.has((*group).open) && !size.has(func(g *group) bool { return g.closing == closedIdle }):
		return true, "the pool has " + size.title()
	default:
		return false, size.title() + " is no longer used"
	}
}

// choice returns the sizes of one family and capacity type.
func (pl *pool) choice(rank int) []*poolSize {
	return slices.DeleteFunc(slices.Clone(pl.sizes), func(size *poolSize) bool { return size.Choice != rank })
}

// largest returns the vCPUs of the largest size that is kept, other than the one given.
func (pl *pool) largest(except *poolSize) (vCPUs int64) {
	for _, size := range pl.sizes {
		if size.kept && size != except {
			vCPUs = max(vCPUs, size.VCPUs)
		}
	}
	return vCPUs
}
