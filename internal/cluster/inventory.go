package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/tagplan"
)

// Entries lists the groups, then the planned sizes, then the shapes of the other live nodes from the commonest.
// Templates go by the tags that the groups have now. Where nodes could not be read, an instance counts as a ready one.
func Entries(plans []*tagplan.Plan, planned []inventory.Entry, nodes nodemodel.Nodes, daemons []*fit.Pod) []inventory.Entry {
	var entries []inventory.Entry
	grouped := map[*corev1.Node]bool{}
	for _, plan := range plans {
		entry := groupEntry(plan, daemons)
		if entry.Closed == "" || plan.Group.Deleting() {
			for _, node := range nodes.Of(plan.Group) {
				grouped[node] = true
				entry.Ready = entry.Ready || nodemodel.IsOpen(node)
			}
		}
		if nodes == nil && entry.Closed == "" {
			entry.Ready = len(plan.Group.ASG.Instances) > 0
		}
		entries = append(entries, entry)
	}
	var others []*corev1.Node
	for _, node := range nodes {
		// A Fargate node runs the one pod that it was made for.
		if !grouped[node] && nodemodel.IsOpen(node) && node.Labels["eks.amazonaws.com/compute-type"] != "fargate" {
			others = append(others, node)
		}
	}
	for _, entry := range slices.Concat(planned, shapes(others)) {
		entry.Node = entry.Node.WithDaemons(daemons)
		entries = append(entries, entry)
	}
	return entries
}

func groupEntry(p *tagplan.Plan, daemons []*fit.Pod) inventory.Entry {
	g := p.Group
	entry := inventory.Entry{Name: g.Name, Kind: inventory.Group, Closed: g.Closed()}
	if err := g.Unread(); err != nil {
		entry.Closed, entry.Unread = "the group could not be read: "+err.Error(), true
	}
	if entry.Closed != "" {
		return entry
	}
	entry.Node, entry.Template = p.Model.Node().WithDaemons(daemons), template(p, p.Tags(), daemons)
	if p.Changes() > 0 && !p.Applied {
		entry.Synced = template(p, p.After(), daemons)
	}
	if missing := g.MissingDiscoveryTags(); len(missing) > 0 {
		entry.Stuck = "the autoscaler cannot find the group: tag its Auto Scaling group with " + strings.Join(missing, " and ")
	} else if g.AtMaximum() {
		entry.Stuck = fmt.Sprintf("the group is at its maximum size of %d: raise that to get more nodes", aws.ToInt32(g.ASG.MaxSize))
	}
	return entry
}

func template(p *tagplan.Plan, tags map[string]string, daemons []*fit.Pod) *fit.Node {
	node := p.Group.AsAutoscalerSees(tags).Template().WithDaemons(daemons)
	return &node
}

func shapes(nodes []*corev1.Node) []inventory.Entry {
	byText, count := map[string]fit.Node{}, map[string]int{}
	for _, node := range nodes {
		shape := nodemodel.Shape(node)
		// A node always encodes, and does so with its keys in order.
		text, _ := json.Marshal(shape)
		byText[string(text)] = shape
		count[string(text)]++
	}
	// Ranking by magnitude keeps the order, and so the ConfigMap, still as nodes come and go.
	magnitude := func(text string) int { return bits.Len(uint(count[text])) }
	var entries []inventory.Entry
	for _, text := range slices.SortedFunc(maps.Keys(byText), func(a, b string) int {
		return cmp.Or(cmp.Compare(magnitude(b), magnitude(a)), cmp.Compare(a, b))
	}) {
		shape := byText[text]
		name := "other nodes"
		if instanceType := shape.Labels[corev1.LabelInstanceTypeStable]; instanceType != "" {
			name = "other " + instanceType + " nodes"
		}
		entries = append(entries, inventory.Entry{Name: name, Kind: inventory.Ungrouped, Node: shape, Ready: true})
	}
	return entries
}
