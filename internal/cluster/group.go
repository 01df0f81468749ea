package cluster

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/tagplan"
)

// Group is a node group with its model and its nodes.
type Group struct {
	*cloud.Group

	Plan  *tagplan.Plan
	Nodes []*corev1.Node
	// Node is what a real node offers beside the DaemonSets. It is empty if the plan has no model.
	Node      fit.Node
	Discovery autoscaler.Discovery
	Health    health.Health
	// Pools are those whose nodeSelector finds the group, in the config's order.
	Pools []*config.Pool
	// ReadAt is a time at or before which the Auto Scaling group was read. Only a Follower sets it.
	ReadAt time.Time

	daemons []*fit.Pod
}

func (s *Snapshot) newGroup(plan *tagplan.Plan) *Group {
	g := &Group{Group: plan.Group, Plan: plan, Nodes: s.Instances.Of(plan.Group), daemons: s.Daemons}
	if plan.Model != nil {
		g.Node = plan.Model.Node().WithDaemons(s.Daemons)
	}
	g.Pools = s.PoolsSelecting(g.Node.Labels)
	if g.ASG != nil {
		g.Discovery = s.Autoscaler.Discover(g.ForDiscovery())
	}
	return g
}

// PoolsSelecting returns the pools whose nodeSelector finds a node with these labels, in the config's order.
func (s *Snapshot) PoolsSelecting(labels map[string]string) []*config.Pool {
	var pools []*config.Pool
	for i, pool := range s.Config.Pools {
		if len(pool.NodeSelector) > 0 && routing.Selects(pool.NodeSelector, labels) {
			pools = append(pools, &s.Config.Pools[i])
		}
	}
	return pools
}

// ForDiscovery returns what the autoscaler's discovery looks at. The group must have an Auto Scaling group.
func (g *Group) ForDiscovery() autoscaler.ASG {
	return autoscaler.ASG{Name: g.ASGName(), Cluster: g.Cluster, Tags: g.Tags, Created: aws.ToTime(g.ASG.CreatedTime)}
}

// Modelled reports whether all was read that Node depends on.
func (g *Group) Modelled() bool { return g.Plan.Model != nil && g.Partial == nil }

// Rank is the group's place in an order of preference. Lower is better.
func (g *Group) Rank(order config.Preferences) int {
	types := make([]string, len(g.Types))
	for i, t := range g.Types {
		types[i] = t.Name
	}
	return order.Rank(g.Name, types, config.CapacityType(g.CapacityType()))
}

// Template returns the node that the autoscaler expects from the group with these tags, beside the DaemonSets.
func (g *Group) Template(tags map[string]string) *fit.Node {
	return new(g.AsAutoscalerSees(tags).Template().WithDaemons(g.daemons))
}

// WokenBySync lists the pods for which the autoscaler would grow the group after its plan is applied, but not before.
func (g *Group) WokenBySync(pods []*WaitingPod) []string {
	if len(pods) == 0 || !g.Modelled() || g.Plan.Applied || g.Plan.Changes() == 0 || !g.Discovery.Found || g.AtMaximum() {
		return nil
	}
	before, after := g.Template(g.Tags), g.Template(g.Plan.After())
	var names []string
	for _, pod := range pods {
		if pod.Fits(after) && !pod.Fits(before) {
			names = append(names, pod.Name())
		}
	}
	return names
}
