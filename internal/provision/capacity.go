package provision

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// freeCapacity is the room that waiting pods could use without any group growing.
type freeCapacity struct {
	// live holds the pool's nodes, and coming those that have been asked for.
	live, coming fit.Packer
}

func (pl *pool) freeCapacity() *freeCapacity {
	free := &freeCapacity{}
	for _, d := range pl.desired {
		for _, g := range d.existing() {
			if g.node != nil && g.busy() {
				free.add(pl, g)
			}
		}
	}
	return free
}

func (f *freeCapacity) add(pl *pool, g *group) {
	arrived := 0
	for _, node := range g.Nodes {
		if isStarting(node, g.node) {
			continue
		}
		arrived++
		// Without the running pods, a node's room is unknown. With more taints than its group, it may be of no use.
		if pl.Paced && nodemodel.IsOpen(node) && len(node.Spec.Taints) <= len(g.node.Taints) {
			var used corev1.ResourceList
			for _, pod := range pl.PodsOn(node) {
				used = fit.RequestsOf(pod).AddTo(used)
			}
			f.live.AddInUse(g.node, node.Status.Allocatable, used)
		}
	}
	// An unhealthy group will not deliver what it has been asked for, other than instances that are still starting.
	coming := int(g.desired()) - arrived
	if len(g.Health.Problems) > 0 && g.Health.Problems[0].Reason != health.AtMaximum {
		coming -= g.Health.Unlaunched
	}
	f.coming.Add(g.node, coming)
}

// isStarting reports whether a node has yet to become Ready, or to offer its devices.
func isStarting(node *corev1.Node, model *fit.Node) bool {
	return fit.LacksExtendedResource(node, model) || !nodemodel.IsOpen(node) && !node.Spec.Unschedulable
}
