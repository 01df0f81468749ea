package nodemodel

import (
	"cmp"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
)

// settleTime is how long a node must have been Ready before its plugins are expected to have registered.
const settleTime = 3 * time.Minute

// Nodes holds a cluster's live nodes by EC2 instance ID. It is nil if they could not be read.
type Nodes map[string]*corev1.Node

// IndexNodes indexes nodes. A node that is not an EC2 instance is indexed by its name.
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

// Observe sets m.SettledNodes and m.SampleNodes.
func (m *Model) Observe(nodes Nodes, now time.Time) {
	g := m.Group
	if g.ASG == nil || g.Partial != nil {
		return
	}
	for i := range g.ASG.Instances {
		instance := &g.ASG.Instances[i]
		node := nodes[aws.ToString(instance.InstanceId)]
		if node == nil || g.Launch != nil && !g.Launch.Launched(instance) || !hasCurrentOwnLaunch(g, node) || contradictsLabels(g, node) {
			continue
		}
		if ready, since := Readiness(node); !ready || now.Sub(since) < settleTime {
			continue
		}
		m.SettledNodes = append(m.SettledNodes, node)
		instanceType := cmp.Or(node.Labels[corev1.LabelInstanceTypeStable], aws.ToString(instance.InstanceType))
		if t := g.Type(); t == nil || instanceType == t.Name && !hasLostDevice(t, node) {
			m.SampleNodes = append(m.SampleNodes, node)
		}
	}
}

// contradictsLabels reports whether a node has another value for one of the group's labels. Either the group has
// changed since the node started, or someone changed the node by hand. The next node will not be like it.
func contradictsLabels(g *cloud.Group, node *corev1.Node) bool {
	for key, declared := range g.DeclaredLabels() {
		if value, ok := node.Labels[key]; ok && value != declared {
			return true
		}
	}
	return false
}

func hasCurrentOwnLaunch(g *cloud.Group, node *corev1.Node) bool {
	version, labelled := node.Labels[autoscaler.LabelLaunchTemplateVersion]
	return g.OwnLaunch == nil || !labelled || version == strconv.FormatInt(g.OwnLaunch.Version, 10)
}

// Readiness reports whether a node is Ready, and when that last changed. The time is zero if the node does not say.
func Readiness(node *corev1.Node) (ready bool, since time.Time) {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue, condition.LastTransitionTime.Time
		}
	}
	return false, time.Time{}
}

// IsReady reports whether a node is Ready.
func IsReady(node *corev1.Node) bool {
	ready, _ := Readiness(node)
	return ready
}

// IsOpen reports whether a node is Ready and takes new pods.
func IsOpen(node *corev1.Node) bool {
	return IsReady(node) && !node.Spec.Unschedulable && node.DeletionTimestamp == nil
}

const labelComputeType = "eks.amazonaws.com/compute-type"

// IsFargate reports whether Fargate made the node. Such a node runs only the pod that it was made for.
func IsFargate(node *corev1.Node) bool { return node.Labels[labelComputeType] == "fargate" }

// IsAutoMode reports whether EKS Auto Mode made the node.
func IsAutoMode(node *corev1.Node) bool { return node.Labels[labelComputeType] == "auto" }

// NewestCreation returns when the newest of the nodes was created, or the zero time if there are none.
func NewestCreation(nodes []*corev1.Node) time.Time {
	var newest time.Time
	for _, node := range nodes {
		if node.CreationTimestamp.After(newest) {
			newest = node.CreationTimestamp.Time
		}
	}
	return newest
}
