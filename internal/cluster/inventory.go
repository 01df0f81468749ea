package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// Inventory lists the groups, then the planned sizes, then the shapes of the other live nodes from the commonest.
// It has the free room on nodes, and the anti-affinity of running pods, only if the snapshot has the part AllPods.
func (s *Snapshot) Inventory() *inventory.Inventory {
	inv := &inventory.Inventory{Time: s.Now, DaemonPods: s.daemonIdentities(), AntiAffinities: s.antiAffinities()}
	inv.PriorityCutoff = new(s.Autoscaler.Flags.PriorityCutoff())
	inv.Autoscaler = new(s.AutoscalerSummary())
	plugins, totals := nodemodel.NewPlugins(s.DaemonSets.Value), s.totals()
	for _, g := range s.Groups {
		entry := s.groupEntry(g)
		if entry.Closed == "" {
			entry.Health = s.entryHealth(g, plugins, totals)
		}
		inv.Entries = append(inv.Entries, entry)
	}
	for _, entry := range slices.Concat(s.Planned.Value, s.ungroupedEntries()) {
		entry.Node = entry.Node.WithDaemons(s.Daemons)
		inv.Entries = append(inv.Entries, entry)
	}
	for _, pool := range s.Provisioned {
		if _, unread := errors.AsType[*cloud.CallError](pool.Err); unread {
			inv.Entries = append(inv.Entries, inventory.UnreadSizes(pool.Config.Name, pool.Err))
		}
	}
	return inv
}

func (s *Snapshot) groupEntry(g *Group) inventory.Entry {
	entry := inventory.Entry{Name: g.Name, Kind: inventory.Group}
	switch err := g.Unread(); {
	case g.Name == cloud.UnlistedSelfManaged:
		return inventory.UnreadSelfManaged(err)
	case err != nil:
		entry.Closed, entry.ClosedMessage = inventory.Unreadable, "the group could not be read: "+err.Error()
		return entry
	case !g.IsOpen():
		entry.Closed, entry.ClosedMessage = inventory.Unavailable, g.Closed()
		return entry
	}
	entry.SelfManaged, entry.MaxNodes = g.Nodegroup == nil, int(aws.ToInt32(g.ASG.MaxSize))
	entry.Node, entry.Template = g.Node, g.Template(g.Plan.Tags())
	if g.Plan.Changes() > 0 && !g.Plan.Applied {
		entry.Synced = g.Template(g.Plan.After())
	}
	ready := slices.DeleteFunc(slices.Clone(g.Nodes), func(node *corev1.Node) bool { return !nodemodel.IsOpen(node) })
	if !g.Discovery.Found {
		entry.Stuck, entry.StuckMessage = inventory.NotDiscovered, g.Discovery.Problem()
	} else if g.AtMaximum() {
		entry.Stuck, entry.Starting = inventory.AtMaximum, len(ready) < entry.MaxNodes
		entry.StuckMessage = fmt.Sprintf("the group is at its maximum size of %d: raise that to get more nodes", entry.MaxNodes)
	}
	// Where nodes could not be read, an instance counts as a ready one.
	entry.Ready = len(ready) > 0 || s.Instances == nil && len(g.ASG.Instances) > 0
	entry.Running = s.running(&entry, ready)
	return entry
}

// ungroupedEntries has one entry for each distinct shape of the ready nodes that no other entry stands for.
func (s *Snapshot) ungroupedEntries() []inventory.Entry {
	shapes, nodes := map[string]fit.Node{}, map[string][]*corev1.Node{}
	for _, node := range s.Nodes.Value {
		g := s.GroupOf(node)
		grouped := g != nil && (g.Deleting() || g.Unread() == nil && g.IsOpen())
		if grouped || !nodemodel.IsOpen(node) || nodemodel.IsFargate(node) {
			continue
		}
		shape := nodemodel.Shape(node)
		// A node always encodes, and does so with its keys in order.
		encoded, _ := json.Marshal(shape)
		key := string(encoded)
		shapes[key], nodes[key] = shape, append(nodes[key], node)
	}
	// Sorting by the order of magnitude of the count keeps the ConfigMap the same while a few nodes come and go.
	magnitude := func(key string) int { return bits.Len(uint(len(nodes[key]))) }
	var entries []inventory.Entry
	for _, key := range slices.SortedFunc(maps.Keys(shapes), func(a, b string) int {
		return cmp.Or(cmp.Compare(magnitude(b), magnitude(a)), cmp.Compare(a, b))
	}) {
		entry := inventory.Entry{Name: "other nodes", Kind: inventory.Ungrouped, Node: shapes[key], Ready: true}
		if instanceType := entry.Node.Labels[corev1.LabelInstanceTypeStable]; instanceType != "" {
			entry.Name = "other " + instanceType + " nodes"
		}
		entry.Running = s.running(&entry, nodes[key])
		entries = append(entries, entry)
	}
	return entries
}
