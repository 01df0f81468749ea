package provision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/provision/pace"
)

// pool compares a pool's catalog with the groups that exist.
type pool struct {
	*planner

	config *config.Pool
	stored *PoolState
	sizes  []*poolSize
	// leftovers are the pool's groups that its catalog no longer has.
	leftovers []*group
	up, down  pace.Rules
}

// poolSize is one instance type of a pool.
type poolSize struct {
	*catalog.Size

	groups []*desiredGroup
	// offered is what real nodes of this size have shown, if any have.
	offered corev1.ResourceList
	// kept is set if the pool is to have the size after this pass, and reason says why it is, or why not.
	kept   bool
	reason string
	// needed is set if a pod has use for the size, though it may have no nodes.
	needed bool
}

// desiredGroup is a group that a size should have, and the group that exists for it.
type desiredGroup struct {
	spec *catalog.Spec
	// current is nil if no group has the name.
	current *group
	// outdated says how the provisioner's group differs from the spec for good.
	outdated string
	// node is what a node would offer once the group is as it should be. It is nil if there can be none.
	node *fit.Node
	// awaited is set if a pending pod is to get its node here.
	awaited bool
	// inDemand is set if that pod would run on the group as it is now.
	inDemand bool
}

func (d *desiredGroup) ours() bool { return d.current != nil && d.current.pool != "" }

// full reports whether the autoscaler could not add a node.
func (d *desiredGroup) full() bool {
	if d.ours() {
		return d.current.busy() && d.current.desired() >= *d.spec.Nodegroup.ScalingConfig.MaxSize
	}
	return d.current != nil && d.current.AtMaximum()
}

func (size *poolSize) has(such func(*group) bool) bool {
	return slices.ContainsFunc(size.groups, func(d *desiredGroup) bool { return d.ours() && such(d.current) })
}

// isOpen reports whether a group is staying, as far as its own marks tell.
func isOpen(g *group) bool { return !g.Deleting() && g.closing == "" }

func (p *planner) decidePool(l *catalog.Pool, stored *PoolState, waiting []*waitingPod) PoolReport {
	if l.Err != nil {
		return PoolReport{Name: l.Config.Name, Sizes: []SizeReport{}, Error: l.Err.Error()}
	}
	pl := &pool{planner: p, config: l.Config, stored: stored}
	pl.up, pl.down = pace.From(l.Config.Provision.Behavior)
	if err := pl.matchGroups(l); err != nil {
		return PoolReport{Name: l.Config.Name, Sizes: []SizeReport{}, Error: err.Error()}
	}
	request := pl.addSizesFor(waiting)
	if p.Paced {
		pl.grow(cmp.Or(request, pl.repack(waiting)))
		pl.shrink()
	} else if request != nil {
		p.note(l.Config.Name, request.size.Name, "would be added with --namespace: %s", request.reason)
	}
	pl.reconcile()
	return pl.report(l)
}

// matchGroups finds each spec's group. It fails if one cannot be read, so that nothing is decided on partial facts.
func (pl *pool) matchGroups(l *catalog.Pool) error {
	placed := map[*group]bool{}
	for _, listed := range l.Sizes {
		size := &poolSize{Size: listed, offered: pl.stored.Offered[listed.Name]}
		for _, spec := range size.Groups {
			d := &desiredGroup{spec: spec, current: pl.groups[spec.Name]}
			if d.ours() && d.current.pool != l.Config.Name {
				return fmt.Errorf("node group %q belongs to pool %q: rename one of the pools", spec.Name, d.current.pool)
			}
			placed[d.current], size.groups = true, append(size.groups, d)
		}
		pl.sizes = append(pl.sizes, size)
	}
	for _, existing := range pl.Groups {
		switch g := pl.groups[existing.Name]; {
		case !placed[g] && g.pool != l.Config.Name:
		case g.Unread() != nil:
			return fmt.Errorf("node group %q cannot be read: %w", g.Name, g.Unread())
		case !placed[g]:
			pl.leftovers = append(pl.leftovers, g)
		}
	}
	for i, size := range pl.sizes {
		pl.model(size)
		size.kept, size.reason = pl.keptAtStart(size, i == 0)
	}
	return nil
}

// keptAtStart says whether the pool has a size as the pass begins. A group that is closed as idle
// counts for its whole size, so that a removal that was cut short goes on.
func (pl *pool) keptAtStart(size *poolSize, smallest bool) (kept bool, reason string) {
	_, remembered := pl.stored.Sizes[size.Name]
	switch {
	case smallest:
		return true, "it is the pool's smallest size"
	case size.has((*group).busy):
		return true, size.Name + " has nodes"
	case remembered, size.has(isOpen) && !size.has(func(g *group) bool { return g.closing == closedIdle }):
		return true, "the pool has " + size.Name
	default:
		return false, size.Name + " is no longer used"
	}
}

// model works out each group's node. What one zone's nodes have shown holds for the others until they show their own.
func (pl *pool) model(size *poolSize) {
	for _, d := range size.groups {
		if d.ours() {
			if d.outdated = d.current.outdated(d.spec); d.outdated == "" && d.current.learned != nil {
				size.offered = d.current.learned
			}
		}
	}
	for _, d := range size.groups {
		if d.current != nil && !d.ours() {
			d.node = d.current.node
			continue
		}
		node := d.spec.Node()
		maps.Copy(node.Allocatable, size.offered)
		if g := d.current; g != nil && g.node != nil && (d.outdated == "" || g.busy()) {
			labels := maps.Clone(g.node.Labels)
			maps.DeleteFunc(labels, func(key, _ string) bool { return g.Nodegroup.Labels[key] != "" })
			maps.Copy(labels, node.Labels)
			node.Labels, node.Allocatable = labels, maps.Clone(g.node.Allocatable)
			if g.learned == nil && d.outdated == "" {
				maps.Copy(node.Allocatable, size.offered)
			}
		}
		d.node = new(node.WithDaemons(pl.Daemons))
	}
}

// largest returns the vCPUs of the largest size that is kept, one aside.
func (pl *pool) largest(except *poolSize) (vCPUs int64) {
	for _, size := range pl.sizes {
		if size.kept && size != except {
			vCPUs = max(vCPUs, size.VCPUs)
		}
	}
	return vCPUs
}
