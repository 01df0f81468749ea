package status

import (
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

func (b *builder) group(g *cluster.Group) *Group {
	row := &Group{Name: g.Name, Health: b.healthOf(g)}
	if g.ASG == nil {
		return b.withoutASG(row, g)
	}
	row.CapacityType, row.Unlaunched = config.CapacityType(g.CapacityType()), g.Health.Unlaunched
	row.Nodes, row.Desired = new(len(g.ASG.Instances)), new(int(aws.ToInt32(g.ASG.DesiredCapacity)))
	row.Min, row.Max = new(int(aws.ToInt32(g.ASG.MinSize))), new(int(aws.ToInt32(g.ASG.MaxSize)))
	row.Pools, row.Zones = poolNames(g.Pools), fit.ZoneNames(g.Zones)
	for _, t := range g.Types {
		row.InstanceTypes = append(row.InstanceTypes, t.Name)
	}
	if len(g.Types) == 0 && g.Nodegroup != nil {
		row.InstanceTypes = g.Nodegroup.InstanceTypes
	}
	starting := sets.New[*corev1.Node]()
	for _, instance := range g.Health.Starting {
		row.Starting = append(row.Starting, Starting{Instance: instance.ID, Stage: instance.Stage, Launched: instance.Launched.UTC()})
		if !instance.Overdue {
			starting.Insert(instance.Node)
		}
	}
	b.addUse(row, g.Nodes)
	b.addIdle(row, slices.DeleteFunc(slices.Clone(g.Nodes), starting.Has))
	if activities, read := b.Snapshot.Activities[g.Name]; b.period != nil && read && activities.Err == nil {
		row.History = historyOf(g.ASG, activities.Value, b.period.From, b.Snapshot.Now)
	}
	return row
}

// withoutASG completes a group that has no Auto Scaling group, or whose group could not be read.
func (b *builder) withoutASG(row *Group, g *cluster.Group) *Group {
	var labels map[string]string
	if g.Nodegroup != nil {
		row.InstanceTypes, row.CapacityType, labels = g.Nodegroup.InstanceTypes, config.CapacityType(g.CapacityType()), g.Nodegroup.Labels
	}
	if g.Err == nil {
		row.Nodes, row.Pools = new(0), poolNames(b.Snapshot.PoolsSelecting(labels))
		return row
	}
	isOther := func(node *corev1.Node) bool { return node.Labels[autoscaler.LabelNodegroup] != g.Name }
	b.addFromNodes(row, labels, slices.DeleteFunc(slices.Clone(b.Snapshot.Nodes.Value), isOther))
	return row
}

// groupsWithoutAWS finds the groups with nodes by the label that EKS gives them, and those at zero in the published inventory.
func (b *builder) groupsWithoutAWS() []*Group {
	nodes := map[string][]*corev1.Node{}
	for _, node := range b.Snapshot.Nodes.Value {
		if name := node.Labels[autoscaler.LabelNodegroup]; name != "" {
			nodes[name] = append(nodes[name], node)
		}
	}
	entries := map[string]inventory.Entry{}
	if b.Published != nil {
		for _, entry := range b.Published.Entries {
			if entry.Kind == inventory.Group {
				entries[entry.Name] = entry
			}
		}
	}
	var groups []*Group
	for _, name := range sets.List(sets.KeySet(nodes).Union(sets.KeySet(entries))) {
		entry := entries[name]
		row := &Group{Name: name, Zones: fit.ZoneNames(entry.Node.Zones), Health: b.publishedHealth(&entry), Unlaunched: entry.Health.Unlaunched}
		if entry.MaxNodes > 0 {
			row.Max = &entry.MaxNodes
		}
		b.addFromNodes(row, entry.Node.Labels, nodes[name])
		// Only AWS knows which nodes belong to a self-managed group.
		if entry.SelfManaged && entry.Ready {
			row.Nodes = nil
		}
		groups = append(groups, row)
	}
	return groups
}

// addFromNodes describes a group by its nodes, and by the labels that it is known to give them.
func (b *builder) addFromNodes(row *Group, known map[string]string, nodes []*corev1.Node) {
	labels := map[string]string{}
	types, zones := sets.New(row.InstanceTypes...), sets.New(row.Zones...)
	for _, node := range nodes {
		types.Insert(node.Labels[corev1.LabelInstanceTypeStable])
		zones.Insert(node.Labels[corev1.LabelTopologyZone])
	}
	if len(nodes) > 0 {
		maps.Copy(labels, nodes[0].Labels)
	}
	maps.Copy(labels, known)
	row.InstanceTypes = sets.List(types.Insert(labels[corev1.LabelInstanceTypeStable]).Delete(""))
	row.Zones = sets.List(zones.Insert(labels[corev1.LabelTopologyZone]).Delete(""))
	if capacityType := labels[autoscaler.LabelCapacityType]; capacityType != "" {
		row.CapacityType = config.CapacityType(capacityType)
	}
	row.Pools = poolNames(b.Snapshot.PoolsSelecting(labels))
	if b.Snapshot.Instances != nil {
		row.Nodes = new(len(nodes))
	}
	b.addUse(row, nodes)
	b.addIdle(row, nodes)
}

func poolNames(pools []*config.Pool) []string {
	var names []string
	for _, pool := range pools {
		names = append(names, pool.Name)
	}
	return names
}
