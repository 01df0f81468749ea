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

// pool is one ladder laid over the groups that exist.
type pool struct {
	*planner

	config *config.Pool
	memory *PoolState
	rungs  []*rung
	// strays are the pool's groups that the ladder no longer has.
	strays   []*group
	up, down pace.Rules
}

// rung is a size of a pool.
type rung struct {
	*catalog.Size

	slots []*slot
	// offered is what real nodes of this size have shown, if any have.
	offered corev1.ResourceList
	// kept is set if the pool is to have the size after this pass, and reason says why it is, or why not.
	kept   bool
	reason string
	// needed is set if a pod has use for the size, though it may have no nodes.
	needed bool
}

// slot is the place of one group of a size.
type slot struct {
	spec *catalog.Spec
	// group is nil if none has the name.
	group *group
	// outdated says how the provisioner's group differs from the spec for good.
	outdated string
	// node is what a node would offer once the group is as it should be. It is nil if there can be none.
	node *fit.Node
	// awaited is set if a pending pod is to get its node here.
	awaited bool
	// inDemand is set if that pod would run on the group as it is now.
	inDemand bool
}

func (s *slot) ours() bool { return s.group != nil && s.group.pool != "" }

// full reports whether the autoscaler could not add a node.
func (s *slot) full() bool {
	if s.ours() {
		return s.group.busy() && s.group.desired() >= *s.spec.Nodegroup.ScalingConfig.MaxSize
	}
	return s.group != nil && s.group.AtMaximum()
}

func (r *rung) has(such func(*group) bool) bool {
	return slices.ContainsFunc(r.slots, func(s *slot) bool { return s.ours() && such(s.group) })
}

// isOpen reports whether a group is staying, as far as its own marks tell.
func isOpen(g *group) bool { return !g.Deleting() && g.closing == "" }

func (p *planner) decidePool(l *catalog.Pool, memory *PoolState, waiting []*waitingPod) PoolReport {
	if l.Err != nil {
		return PoolReport{Name: l.Config.Name, Sizes: []SizeReport{}, Error: l.Err.Error()}
	}
	pl := &pool{planner: p, config: l.Config, memory: memory}
	pl.up, pl.down = pace.From(l.Config.Provision.Behavior)
	if err := pl.lay(l); err != nil {
		return PoolReport{Name: l.Config.Name, Sizes: []SizeReport{}, Error: err.Error()}
	}
	wish := pl.serve(waiting)
	if p.Paced {
		pl.grow(cmp.Or(wish, pl.repack(waiting)))
		pl.shrink()
	} else if wish != nil {
		p.note(l.Config.Name, wish.rung.Name, "would be added with --namespace: %s", wish.reason)
	}
	pl.settle()
	return pl.report(l)
}

// lay finds each spec's group. It fails if one cannot be read: nothing is decided on half of the facts.
func (pl *pool) lay(l *catalog.Pool) error {
	placed := map[*group]bool{}
	for _, size := range l.Sizes {
		r := &rung{Size: size, offered: pl.memory.Offered[size.Name]}
		for _, spec := range size.Groups {
			s := &slot{spec: spec, group: pl.groups[spec.Name]}
			if s.ours() && s.group.pool != l.Config.Name {
				return fmt.Errorf("node group %q belongs to pool %q: rename one of the pools", spec.Name, s.group.pool)
			}
			placed[s.group], r.slots = true, append(r.slots, s)
		}
		pl.rungs = append(pl.rungs, r)
	}
	for _, tags := range pl.Groups {
		switch g := pl.groups[tags.Group.Name]; {
		case !placed[g] && g.pool != l.Config.Name:
		case g.Unread() != nil:
			return fmt.Errorf("node group %q cannot be read: %w", g.Name, g.Unread())
		case !placed[g]:
			pl.strays = append(pl.strays, g)
		}
	}
	for i, r := range pl.rungs {
		pl.model(r)
		r.kept, r.reason = pl.standing(r, i == 0)
	}
	return nil
}

// standing says whether the pool has a size as the pass begins. A group that is closed as idle
// speaks for all of its size, so that a removal that was cut short goes on.
func (pl *pool) standing(r *rung, smallest bool) (kept bool, reason string) {
	_, remembered := pl.memory.Sizes[r.Name]
	switch {
	case smallest:
		return true, "it is the pool's smallest size"
	case r.has((*group).busy):
		return true, r.Name + " has nodes"
	case remembered, r.has(isOpen) && !r.has(func(g *group) bool { return g.closing == closedIdle }):
		return true, "the pool has " + r.Name
	default:
		return false, r.Name + " is no longer used"
	}
}

// model works out each slot's node. What one zone's nodes have shown holds for the others until they show their own.
func (pl *pool) model(r *rung) {
	for _, s := range r.slots {
		if s.ours() {
			if s.outdated = s.group.outdated(s.spec); s.outdated == "" && s.group.learned != nil {
				r.offered = s.group.learned
			}
		}
	}
	for _, s := range r.slots {
		if s.group != nil && !s.ours() {
			s.node = s.group.node
			continue
		}
		node := s.spec.Node()
		maps.Copy(node.Allocatable, r.offered)
		if g := s.group; g != nil && g.node != nil && (s.outdated == "" || g.busy()) {
			labels := maps.Clone(g.node.Labels)
			maps.DeleteFunc(labels, func(key, _ string) bool { return g.Nodegroup.Labels[key] != "" })
			maps.Copy(labels, node.Labels)
			node.Labels, node.Allocatable = labels, maps.Clone(g.node.Allocatable)
			if g.learned == nil && s.outdated == "" {
				maps.Copy(node.Allocatable, r.offered)
			}
		}
		s.node = new(node.WithDaemons(pl.Daemons))
	}
}

// largest returns the vCPUs of the largest size that is kept, one aside.
func (pl *pool) largest(except *rung) (vCPUs int64) {
	for _, r := range pl.rungs {
		if r.kept && r != except {
			vCPUs = max(vCPUs, r.VCPUs)
		}
	}
	return vCPUs
}
