package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/test/rig"
)

// caseLabel keeps each case's pods to its own groups, so that all cases can share one autoscaler.
const caseLabel = "case"

func (c tagCase) rivalName() string { return c.name + "-rival" }

func (c tagCase) waitingPods() []*corev1.Pod {
	var pods []*corev1.Pod
	for replica := range max(c.pods, 1) {
		pod := rig.Pod("default", fmt.Sprintf("%s-%d", c.name, replica), c.asks)
		pod.Spec.NodeSelector = map[string]string{caseLabel: c.name}
		maps.Copy(pod.Spec.NodeSelector, c.selects)
		if c.tolerates != "" {
			pod.Spec.Tolerations = []corev1.Toleration{{Key: c.tolerates, Operator: corev1.TolerationOpExists}}
		}
		pods = append(pods, pod)
	}
	return pods
}

// tagTwin is a cluster with the groups, nodes and waiting pods of every tag case.
type tagTwin struct {
	site

	daemonSets []*appsv1.DaemonSet
	// live holds the node of each group that has one.
	live map[string]*corev1.Node
	// untagged holds the groups as they were created.
	untagged map[string]*cloud.Group
}

// newTagTwin creates the groups and the nodes that they have now. Nothing has synced yet.
func newTagTwin(t *testing.T, cluster *rig.Cluster) *tagTwin {
	t.Helper()
	s := &tagTwin{site: site{aws: newAWS(t), cluster: cluster}, live: map[string]*corev1.Node{}, daemonSets: append(rig.EKSDaemonSets(),
		rig.DevicePlugin("nvidia-device-plugin", "g4dn.xlarge", "g5.xlarge", "g6f.xlarge", "p4d.24xlarge", "p5.48xlarge"),
		rig.DevicePlugin("aws-efa-k8s-device-plugin", "p4d.24xlarge", "p5.48xlarge"),
		rig.DevicePlugin("neuron-device-plugin", "inf2.xlarge", "inf2.8xlarge"),
		rig.DevicePlugin("amdgpu-device-plugin", "g4ad.xlarge"),
		rig.DevicePlugin("habanalabs-device-plugin", "dl1.24xlarge"),
	)}
	cluster.AddDaemonSets(t, s.daemonSets...)
	live := map[string]rig.Node{}
	for _, c := range tagCases() {
		create := func(name string, group rig.NodeGroup) {
			labels := map[string]string{caseLabel: c.name}
			maps.Copy(labels, group.Labels)
			group.Name, group.Labels = name, labels
			require.NoError(t, s.aws.CreateNodeGroup(t.Context(), group))
		}
		create(c.name, c.group)
		if c.asgTags != nil {
			require.NoError(t, s.aws.PutTags(t.Context(), c.name, c.asgTags))
		}
		if c.live != nil {
			live[c.name] = *c.live
		}
		if c.rival != nil {
			create(c.rivalName(), *c.rival)
			live[c.rivalName()] = rig.Node{}
		}
	}
	s.untagged = s.readGroups(t)
	for group, node := range live {
		s.live[group] = s.join(t, group, ordinaryNode(s.untagged[group], node, ""))
		allocatable := s.live[group].Status.Allocatable
		busy := rig.Pod("default", "busy-"+group, rig.Resources{"cpu": allocatable.Cpu().String()})
		busy.Spec.NodeName = s.live[group].Name
		s.create(t, busy)
	}
	return s
}

// addWaitingPods creates the cases' pods, and marks them as the scheduler would.
func (s *tagTwin) addWaitingPods(t *testing.T) {
	t.Helper()
	for _, c := range tagCases() {
		for _, pod := range c.waitingPods() {
			pod = s.create(t, pod)
			pod.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
			}
			_, err := s.cluster.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
			require.NoError(t, err)
		}
	}
}

// runSyncer plays each case's history, with a pass after every event and after every return to zero.
func (s *tagTwin) runSyncer(t *testing.T) {
	t.Helper()
	s.sync(t)
	for round := 0; slices.ContainsFunc(tagCases(), func(c tagCase) bool { return round < len(c.history) }); round++ {
		visiting := map[string]*corev1.Node{}
		for _, c := range tagCases() {
			if round >= len(c.history) {
				continue
			}
			switch event := c.history[round]; {
			case event.node != nil:
				visiting[c.name] = s.join(t, c.name, ordinaryNode(s.untagged[c.name], *event.node, event.sheds))
			case event.setLabels != nil:
				require.NoError(t, s.aws.UpdateNodeGroup(t.Context(), c.name, rig.NodeGroupUpdate{SetLabels: event.setLabels}))
			default:
				require.NoError(t, s.aws.PutTags(t.Context(), c.name, event.editTags))
			}
		}
		s.sync(t)
		for group, node := range visiting {
			s.empty(t, group, node)
		}
		s.sync(t)
	}
}

func (s *tagTwin) readGroups(t *testing.T) map[string]*cloud.Group {
	t.Helper()
	clients := &cloud.Clients{Region: rig.Region, EKS: s.aws.EKS, AutoScaling: s.aws.AutoScaling, EC2: s.aws.EC2}
	read, err := cloud.NewReader(clients, s.aws.Cluster).Groups(t.Context(), false)
	require.NoError(t, err)
	groups := map[string]*cloud.Group{}
	for _, g := range read {
		groups[g.Name] = g
	}
	return groups
}

// ordinaryNode lays a node over what a kubelet of the group would register. The kernel keeps 3% of the memory.
func ordinaryNode(g *cloud.Group, node rig.Node, shedTaint string) rig.Node {
	derived, machine := nodemodel.New(g).Node().Allocatable, g.Type()
	kernelMiB := machine.MemoryMiB * 3 / 100
	capacity := rig.Resources{"cpu": fmt.Sprint(machine.VCPUs), "memory": fmt.Sprint(machine.MemoryMiB-kernelMiB, "Mi"), "hugepages-2Mi": "0"}
	allocatable := rig.Resources{"cpu": derived.Cpu().String(), "memory": fmt.Sprint(derived.Memory().Value()>>20-kernelMiB, "Mi")}
	labels := maps.Clone(g.Nodegroup.Labels)
	maps.Copy(capacity, node.Capacity)
	maps.Copy(allocatable, node.Allocatable)
	maps.Copy(labels, node.Labels)
	node.Capacity, node.Allocatable, node.Labels = capacity, allocatable, labels
	for _, declared := range g.Nodegroup.Taints {
		if taint := cloud.Taint(declared); taint.Key != shedTaint {
			node.Taints = append(node.Taints, taint)
		}
	}
	return node
}
