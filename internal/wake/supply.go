package wake

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// settleTime is how long a node that has become Ready may still lose taints and gain labels.
const settleTime = 10 * time.Second

// supply is the room for some waiting pods.
type supply struct {
	// free and emptying are nodes that run: those with room now, and those with terminating pods.
	free, emptying []*room
	// coming holds instances that are starting, and then open requests. stalled holds the requests that have had no answer for long.
	coming, stalled []*room
}

func (d *decision) readSupply(pods []*pod) supply {
	var s supply
	var shapes []*shape
	wanted := map[*group]bool{}
	for _, p := range pods {
		if !slices.Contains(shapes, p.shape) {
			shapes = append(shapes, p.shape)
			for _, g := range p.groups {
				wanted[g] = true
			}
		}
	}
	groupOf, starting := map[*corev1.Node]*group{}, map[*corev1.Node]*health.Instance{}
	for _, g := range d.groups {
		for _, node := range g.Nodes {
			groupOf[node] = g
		}
		for i, instance := range g.Health.Starting {
			if instance.Node != nil {
				starting[instance.Node] = &g.Health.Starting[i]
			} else if wanted[g] && !instance.Overdue {
				s.coming = append(s.coming, d.comingRoom(g, AwaitingNode, 1))
			}
		}
	}
	for _, node := range d.Snapshot.Nodes.Value {
		g, instance := groupOf[node], starting[node]
		arriving := wanted[g] && d.addArriving(&s, g, node, instance)
		if !arriving && !node.Spec.Unschedulable && nodemodel.IsReady(node) {
			d.addRunning(&s, g, node, shapes)
		}
		if wanted[g] && instance == nil && !arriving {
			d.checkNewNode(g, node, pods)
		}
	}
	for _, g := range d.groups {
		switch {
		case !wanted[g]:
		case g.request == requestOpen:
			s.coming = append(s.coming, d.comingRoom(g, AwaitingLaunch, g.Health.Unlaunched))
		case g.request == requestFailed:
			s.coming = append(s.coming, d.comingRoom(g, AwaitingLaunch, min(d.unlistedInstances(g), g.Health.Unlaunched)))
		case g.request == requestStalled:
			s.stalled = append(s.stalled, d.comingRoom(g, LaunchStalled, g.Health.Unlaunched))
		}
	}
	return s
}

func (d *decision) comingRoom(g *group, step Step, nodes int) *room {
	// From 1.36 the autoscaler overlooks the starting nodes of a group that it has backed off from.
	backedOff := g.Health.Has(health.BackedOff)
	r := &room{step: step, group: g, counted: !backedOff, unseen: backedOff}
	for range min(nodes, MaxPods) {
		r.packer.AddInUse(&g.Node, g.withDevices(g.Node.Allocatable), g.Node.Daemons)
	}
	return r
}

// addArriving adds a node that is not yet what it will be. It reports whether the node should count for nothing else.
func (d *decision) addArriving(s *supply, g *group, node *corev1.Node, instance *health.Instance) bool {
	ready, since := nodemodel.Readiness(node)
	notReady := instance != nil && instance.Stage == health.NotReady
	settling := ready && d.now.Sub(cmp.Or(since, node.CreationTimestamp.Time)) < settleTime
	lacksDevice := ready && d.lacksDevice(g, node, instance)
	if node.Spec.Unschedulable || instance != nil && instance.Overdue || !notReady && !settling && !lacksDevice {
		return false
	}
	r := d.comingRoom(g, AwaitingNode, 0)
	r.node, r.forDevices = node, !notReady && !settling
	// The autoscaler waits for a GPU only on a node that has its label.
	if _, labelled := node.Labels[autoscaler.LabelAccelerator]; !notReady && (!labelled || instance == nil) {
		r.counted, r.unseen = false, lacksDevice
	}
	used := d.usedOn(node, g, func(pod *corev1.Pod) bool { return !fit.IsDaemon(pod) })
	r.packer.AddInUse(&g.Node, g.withDevices(g.Node.Allocatable), fit.Requests(g.Node.Daemons).AddTo(used))
	s.coming = append(s.coming, r)
	return !r.forDevices
}

// lacksDevice reports whether a new node does not yet offer a resource, such as an accelerator or EFA, that its plugins will add.
func (d *decision) lacksDevice(g *group, node *corev1.Node, instance *health.Instance) bool {
	if instance != nil {
		return instance.Stage == health.AwaitingDevice
	}
	return d.now.Sub(node.CreationTimestamp.Time) <= g.StartTimeout() && fit.LacksExtendedResource(node, &g.Node)
}

func (d *decision) addRunning(s *supply, g *group, node *corev1.Node, shapes []*shape) {
	// Adding up a node's pods is the costly part, so look first at what the node could take if it were empty.
	fits := func(n *fit.Node) bool {
		return slices.ContainsFunc(shapes, func(s *shape) bool { return s.needs.Fits(n) })
	}
	offer := realNode(node, g, nil)
	if !fits(offer) {
		return
	}
	r := &room{step: AwaitingScheduler, group: g, node: node}
	offer.Daemons = d.usedOn(node, g, func(*corev1.Pod) bool { return true })
	if fits(offer) {
		r.packer.Add(offer, 1)
		s.free = append(s.free, r)
	}
	if slices.ContainsFunc(d.Snapshot.PodsOn(node), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }) {
		s.emptying = append(s.emptying, r)
	}
}

// checkNewNode marks the pods that were waiting when the node came, and that it could not take even with no other pod on it.
// The group's model is then wrong for them, and asking again would start node after node.
func (d *decision) checkNewNode(g *group, node *corev1.Node, pods []*pod) {
	var empty *fit.Node
	for _, p := range pods {
		if p.notTaken || node.CreationTimestamp.Before(&p.Object.CreationTimestamp) || !slices.Contains(p.groups, g) {
			continue
		}
		if asksForExtendedResource(p.needs) && d.lacksDevice(g, node, nil) {
			continue
		}
		if empty == nil {
			empty = realNode(node, g, d.usedOn(node, g, fit.IsDaemon))
			empty.Taints = slices.DeleteFunc(slices.Clone(empty.Taints), func(t corev1.Taint) bool { return autoscaler.IsPassingTaint(t.Key) })
		}
		p.notTaken = !p.needs.Fits(empty)
	}
}

// usedOn adds up the requests of those pods on a node that pass the test.
func (d *decision) usedOn(node *corev1.Node, g *group, counts func(*corev1.Pod) bool) (used corev1.ResourceList) {
	for _, pod := range d.Snapshot.PodsOn(node) {
		if !counts(pod) {
			continue
		}
		requests := fit.RequestsOf(pod)
		if len(pod.Spec.ResourceClaims) > 0 {
			// A claim that cannot be counted may have taken all the devices.
			requests[draResource] = g.withDevices(nil)[draResource]
			if claimed, obstacle := d.claimedDevices(pod, nil); obstacle == "" {
				requests[draResource] = quantity(claimed.count)
			}
		}
		used = requests.AddTo(used)
	}
	return used
}

func realNode(node *corev1.Node, g *group, used corev1.ResourceList) *fit.Node {
	return &fit.Node{Labels: node.Labels, Taints: node.Spec.Taints, Allocatable: g.withDevices(node.Status.Allocatable), Daemons: used}
}
