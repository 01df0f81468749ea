package nodemodel

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
)

// settleTime is how long a node must have been Ready for its plugins to have said what it has.
const settleTime = 3 * time.Minute

// Nodes holds a cluster's live nodes by EC2 instance ID. It is nil if they could not be read.
type Nodes map[string]*corev1.Node

// IndexNodes indexes nodes. One that is no EC2 instance goes by its name.
func IndexNodes(nodes []*corev1.Node) Nodes {
	if nodes == nil {
		return nil
	}
	index := make(Nodes, len(nodes))
	for _, node := range nodes {
		index[instanceID(node)] = node
	}
	return index
}

func instanceID(node *corev1.Node) string {
	if id := node.Spec.ProviderID; strings.HasPrefix(id, "aws:") {
		return path.Base(id)
	}
	return "node/" + node.Name
}

// Of returns the nodes whose instances are in the group.
func (ns Nodes) Of(g *cloud.Group) []*corev1.Node {
	if g.ASG == nil {
		return nil
	}
	var members []*corev1.Node
	for _, instance := range g.ASG.Instances {
		if node := ns[aws.ToString(instance.InstanceId)]; node != nil {
			members = append(members, node)
		}
	}
	return members
}

// SampleNodes returns the group's nodes that are like those it would launch now, and have settled.
func (ns Nodes) SampleNodes(g *cloud.Group, now time.Time) []*corev1.Node {
	if g.ASG == nil || g.Partial != nil {
		return nil
	}
	var witnesses []*corev1.Node
	for i := range g.ASG.Instances {
		instance := &g.ASG.Instances[i]
		node := ns[aws.ToString(instance.InstanceId)]
		if node == nil || g.Launch != nil && !g.Launch.Launched(instance) || !hasCurrentOwnLaunch(g, node) {
			continue
		}
		if t := g.Type(); t != nil && cmp.Or(node.Labels[corev1.LabelInstanceTypeStable], aws.ToString(instance.InstanceType)) != t.Name {
			continue
		}
		if since, ready := readySince(node); ready && now.Sub(since) >= settleTime {
			witnesses = append(witnesses, node)
		}
	}
	return witnesses
}

const (
	labelOwnLaunchID      = "eks.amazonaws.com/sourceLaunchTemplateId"
	labelOwnLaunchVersion = "eks.amazonaws.com/sourceLaunchTemplateVersion"
)

func hasCurrentOwnLaunch(g *cloud.Group, node *corev1.Node) bool {
	version, labelled := node.Labels[labelOwnLaunchVersion]
	return g.OwnLaunch == nil || !labelled || version == strconv.FormatInt(g.OwnLaunch.Version, 10)
}

func readySince(node *corev1.Node) (time.Time, bool) {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.LastTransitionTime.Time, condition.Status == corev1.ConditionTrue
		}
	}
	return time.Time{}, false
}

// IsOpen reports whether a node is Ready and takes new pods.
func IsOpen(node *corev1.Node) bool {
	_, ready := readySince(node)
	return ready && !node.Spec.Unschedulable && node.DeletionTimestamp == nil
}

// isPerNode reports whether a label tells one node, or one roll-out, from the next.
func isPerNode(node *corev1.Node, key, value string) bool {
	switch key {
	case corev1.LabelHostname, labelOwnLaunchID, labelOwnLaunchVersion, "eks.amazonaws.com/nodegroup-image",
		"nvidia.com/gfd.timestamp", "nvidia.com/gpu.clique":
		return true
	}
	return value == node.Name || value == instanceID(node) || strings.HasPrefix(key, "topology.k8s.aws/network-node-layer-")
}

// traits returns a node's labels and taints, less those that are its alone or that pass.
func traits(node *corev1.Node) Values {
	values := Values{}
	for key, value := range node.Labels {
		if !isPerNode(node, key, value) {
			values[autoscaler.LabelKey(key)] = value
		}
	}
	for _, taint := range slices.Backward(byStrength(lasting(slices.Clone(node.Spec.Taints)))) {
		values[taintKey(taint)] = autoscaler.TaintValue(taint)
	}
	return values
}

// agreed returns the traits that the nodes agree on. A node that abstains, if that is given,
// does not count against a trait by lacking it.
func agreed(nodes []*corev1.Node, abstains func(*corev1.Node) bool) Values {
	all, shared := make([]Values, len(nodes)), Values{}
	for i, node := range nodes {
		all[i] = traits(node)
		maps.Copy(shared, all[i])
	}
	for i, node := range nodes {
		mayLack := abstains != nil && abstains(node)
		maps.DeleteFunc(shared, func(key autoscaler.Key, want string) bool {
			have, ok := all[i][key]
			return ok && have != want || !ok && !mayLack
		})
	}
	return shared
}

// Shape returns what a live node offers, in a form that its like share.
func Shape(node *corev1.Node) fit.Node {
	shape := fit.Node{Labels: maps.Clone(node.Labels), Allocatable: corev1.ResourceList{}}
	if shape.Labels == nil {
		shape.Labels = map[string]string{}
	}
	maps.DeleteFunc(shape.Labels, func(key, value string) bool { return isPerNode(node, key, value) })
	shape.Labels[corev1.LabelHostname] = fit.NewNodeName
	for _, taint := range lasting(slices.Clone(node.Spec.Taints)) {
		taint.TimeAdded = nil
		shape.Taints = append(shape.Taints, taint)
	}
	for name, quantity := range node.Status.Allocatable {
		if wobbles(name) {
			quantity = *resource.NewQuantity(quantity.Value()/wobble*wobble, resource.BinarySI)
		}
		if quantity.Sign() > 0 {
			shape.Allocatable[name] = quantity
		}
	}
	return shape
}
