package provision

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/health"
)

// poolSize is one instance type and capacity type of a pool.
type poolSize struct {
	*catalog.Size

	groups []*desiredGroup
	// nodes holds the node of each group that can have one.
	nodes []*fit.Node
	// offered is what real nodes of this size have shown, if any have.
	offered corev1.ResourceList
	// kept is set if the pool is to have the size after this pass, and reason says why it is, or why not.
	kept   bool
	reason string
	// needed is set if a pod has use for the size, though it may have no nodes.
	needed bool
	// addedForPod is set if this pass keeps the size for a pod that fits no other.
	addedForPod bool
}

// desiredGroup is a group that a size should have, with the groups that exist for it.
type desiredGroup struct {
	spec *catalog.Spec
	size *poolSize
	// current has the spec's name. It may be nil, or a group that the provisioner did not create.
	current *group
	// predecessors are the groups that current replaces, or will replace.
	predecessors []*group
	// node is what a node would offer once the group is as it should be. It is nil if there can be none.
	node *fit.Node
	// awaited is set if a pending pod is to get its node here.
	awaited bool
	// givesWay is set if the group's place in the quota goes to a better choice.
	givesWay bool
}

func (d *desiredGroup) ours() bool { return d.current != nil && d.current.pool != "" }

// wanted reports whether the group is to exist after this pass.
func (d *desiredGroup) wanted() bool { return d.size.kept && !d.givesWay }

// existing lists the groups that exist for the spec, the current one first.
func (d *desiredGroup) existing() []*group {
	if d.current != nil {
		return append([]*group{d.current}, d.predecessors...)
	}
	return d.predecessors
}

// owned lists the provisioner's groups for the spec, the current one first.
func (d *desiredGroup) owned() []*group {
	if d.ours() {
		return d.existing()
	}
	return d.predecessors
}

// serving returns the group that can give pods a node now. It may be nil.
func (d *desiredGroup) serving() *group {
	for _, g := range d.existing() {
		if g.node != nil {
			return g
		}
	}
	return nil
}

// unavailable reports whether the autoscaler could not get the pod a node here: the group is at its maximum, or unhealthy.
func (pl *pool) unavailable(d *desiredGroup, pod *waitingPod) bool {
	switch g := d.serving(); {
	case g == nil:
		return slices.ContainsFunc(pl.owned[pl.name], func(other *group) bool { return other.rulesOut(d.spec, pod) })
	case g.pool == "":
		return g.AtMaximum() || g.problemFor(pod) != nil
	default:
		return g.desired() >= *d.spec.Nodegroup.ScalingConfig.MaxSize || g.problemFor(pod) != nil
	}
}

func (size *poolSize) owned() (groups []*group) {
	for _, d := range size.groups {
		groups = append(groups, d.owned()...)
	}
	return groups
}

func (size *poolSize) has(such func(*group) bool) bool {
	return slices.ContainsFunc(size.owned(), such)
}

func (size *poolSize) fits(pod *fit.Pod) bool { return slices.ContainsFunc(size.nodes, pod.Fits) }

// title names the size for people.
func (size *poolSize) title() string { return strings.Replace(size.Key, "/", " ", 1) }

// model works out each group's node. What one zone's nodes have shown holds for the others until they show their own.
func (pl *pool) model(size *poolSize) {
	for _, d := range size.groups {
		if d.ours() && d.current.learned != nil {
			size.offered = d.current.learned
		}
	}
	for _, d := range size.groups {
		d.node = pl.nextNode(d)
		if d.node != nil {
			size.nodes = append(size.nodes, d.node)
		}
	}
}

// nextNode combines what the spec promises with what is known of the group that serves it now.
func (pl *pool) nextNode(d *desiredGroup) *fit.Node {
	if d.current != nil && !d.ours() {
		return d.current.node
	}
	node := d.spec.Node()
	maps.Copy(node.Allocatable, d.size.offered)
	if g := d.serving(); g != nil {
		labels := maps.Clone(g.node.Labels)
		maps.DeleteFunc(labels, func(key, _ string) bool { return g.Nodegroup.Labels[key] != "" })
		maps.Copy(labels, node.Labels)
		offers := maps.Clone(g.node.Allocatable)
		if g == d.current && g.learned == nil {
			maps.Copy(offers, d.size.offered)
		} else if g != d.current && !g.busy() {
			// An empty predecessor is about to be replaced, so only its devices tell of the next node.
			maps.DeleteFunc(node.Allocatable, func(name corev1.ResourceName, _ resource.Quantity) bool { return fit.IsExtended(name) })
			maps.Copy(offers, node.Allocatable)
		}
		node.Labels, node.Allocatable = labels, offers
	}
	return new(node.WithDaemons(pl.Daemons))
}

// rulesOut reports whether the group has failed to launch for a cause that a new group like the spec would meet too.
func (g *group) rulesOut(spec *catalog.Spec, pod *waitingPod) bool {
	problem, failed, t := g.problemFor(pod), g.Type(), spec.Type()
	switch {
	case problem == nil || failed == nil:
		return false
	case problem.Reason == health.SubnetFull:
		return slices.Equal(g.Nodegroup.Subnets, spec.Nodegroup.Subnets)
	default:
		return problem.Reason == health.QuotaExceeded && t.VCPUs >= failed.VCPUs &&
			cloud.QuotaOf(t.Name, spec.CapacityType()) == cloud.QuotaOf(failed.Name, g.CapacityType())
	}
}
