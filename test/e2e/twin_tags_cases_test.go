package e2e

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/test/rig"
)

// tagCase is a group, its past, some identical pods, and the nodes that should then start.
type tagCase struct {
	name  string
	group rig.NodeGroup
	// asgTags were put on the ASG by someone else.
	asgTags map[string]string
	// history is what happened to the group while nodewake ran. It leaves the group at zero.
	history []groupEvent
	// live is a node that the group has now. It is full.
	live *rig.Node
	// rival is a second group that the pods could run on. It has one node, which is full.
	rival *rig.NodeGroup

	asks      rig.Resources
	selects   map[string]string
	tolerates string
	// pods is 1 by default.
	pods int

	// want and wantOnRival count new nodes.
	want, wantOnRival int32
}

// groupEvent is one thing that happens to a group. A pass of the syncer follows it.
type groupEvent struct {
	// node comes and goes. Its values are laid over those of an ordinary node of the group, which has no devices.
	node *rig.Node
	// sheds is a declared taint that the node no longer has.
	sheds     string
	setLabels map[string]string
	// editTags changes nodewake's tags by hand.
	editTags map[string]string
}

func had(nodes ...rig.Node) []groupEvent {
	var events []groupEvent
	for _, node := range nodes {
		events = append(events, groupEvent{node: &node})
	}
	return events
}

func tagCases() []tagCase { return slices.Concat(basicTagCases(), harmfulTagCases()) }

// harmfulTagCases are those in which a tag that only repeats what a node showed, or what the group declares, does harm.
func harmfulTagCases() []tagCase {
	const gpu, slice, neuron, migConfig = "nvidia.com/gpu", "nvidia.com/mig-1g.5gb", "aws.amazon.com/neuron", "nvidia.com/mig.config"
	labelled := func(g rig.NodeGroup, key, value string) rig.NodeGroup {
		g.Labels = map[string]string{key: value}
		return g
	}
	tainted := func(key string) rig.NodeGroup {
		return rig.NodeGroup{Taints: []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}}
	}
	offering := func(capacity rig.Resources) rig.Node { return rig.Node{Capacity: capacity} }
	var (
		p4d, inf2     = groupOfType("p4d.24xlarge", nvidiaAMI), groupOfType("inf2.8xlarge", neuronAMI)
		m5, smallM5   = groupOfType("m5.2xlarge", standardAMI), groupOfType("m5.xlarge", standardAMI)
		g4dn, c5      = groupOfType("g4dn.xlarge", nvidiaAMI), groupOfType("c5.xlarge", standardAMI)
		migGroup      = labelled(p4d, migConfig, "all-1g.5gb")
		spot          = rig.NodeGroup{InstanceTypes: c5.InstanceTypes, CapacityType: "SPOT"}
		whole, sliced = offering(rig.Resources{gpu: "8"}), offering(rig.Resources{gpu: "0", slice: "56"})
		hugePages     = rig.Node{Capacity: rig.Resources{"hugepages-2Mi": "10Gi"}, Allocatable: rig.Resources{"memory": "20Gi"}}
		dongle        = rig.Resources{"example.com/dongle": "1"}
		withProduct   = rig.Node{Capacity: sliced.Capacity, Labels: map[string]string{"nvidia.com/gpu.product": "A100-SXM4-40GB"}}
		cpuPod        = rig.Resources{"cpu": "1", "memory": "2Gi"}
		eksctl        = launchedFrom(groupOfType("m5.xlarge", "BOTTLEROCKET_x86_64"), rig.LaunchTemplate{UserData: rig.UserData(
			"[settings]\n[settings.host-containers]\n[settings.host-containers.admin]\nenabled = false\n[settings.kubernetes]\n")})
	)
	return []tagCase{
		{name: "mig-with-gpu-label", group: labelled(p4d, autoscaler.LabelAccelerator, "a100"), history: had(sliced),
			asks: rig.Resources{slice: "1"}, want: 1},
		{name: "amd-with-gpu-label", group: labelled(groupOfType("g4ad.xlarge", standardAMI), autoscaler.LabelAccelerator, "v520"),
			asks: rig.Resources{"amd.com/gpu": "1"}, want: 1},
		{name: "gaudi-with-gpu-label", group: labelled(groupOfType("dl1.24xlarge", standardAMI), autoscaler.LabelAccelerator, "gaudi"),
			asks: cpuPod, want: 1},

		{name: "cpu-beside-daemons", group: m5, asks: rig.Resources{"cpu": "7700m"}, want: 1},
		{name: "learned-cpu-beside-daemons", group: m5, history: had(rig.Node{}), asks: rig.Resources{"cpu": "7700m"}, want: 1},
		{name: "all-the-cpu", group: m5, asks: rig.Resources{"cpu": "7760m"}, want: 1},
		{name: "more-than-all-the-cpu", group: m5, asks: rig.Resources{"cpu": "7761m"}},
		{name: "all-the-pod-slots", group: groupOfType("t2.small", standardAMI), pods: 9, want: 1},

		{name: "mig-tried-by-hand", group: p4d, history: had(whole, sliced), asks: rig.Resources{gpu: "8"}, want: 1},
		{name: "huge-pages-tried-by-hand", group: m5, history: had(rig.Node{}, hugePages), asks: rig.Resources{"memory": "25Gi"}, want: 1},
		{name: "mig-disabled", group: migGroup, asks: rig.Resources{gpu: "1"}, want: 1,
			history: append(had(sliced), groupEvent{setLabels: map[string]string{migConfig: "all-disabled"}})},
		{name: "slice-after-mig-disabled", group: migGroup, asks: rig.Resources{slice: "1"},
			history: append(had(sliced), groupEvent{setLabels: map[string]string{migConfig: "all-disabled"}})},
		{name: "mig-by-label", group: migGroup, history: had(withProduct), asks: rig.Resources{gpu: "1"}},
		{name: "mig-failed-once", group: migGroup, history: had(sliced, whole), asks: rig.Resources{slice: "1"}, want: 1},
		{name: "tag-edited-by-hand", group: m5, asks: rig.Resources{"memory": "25Gi"}, want: 1,
			history: append(had(rig.Node{}), groupEvent{editTags: map[string]string{autoscaler.ResourceKey("memory").Tag(): "1Gi"}})},

		{name: "istio-taint", group: tainted("cni.istio.io/not-ready"), want: 1},
		{name: "shed-taint", group: tainted("example.com/warming"), want: 1,
			history: []groupEvent{{node: &rig.Node{}, sheds: "example.com/warming"}, {node: &rig.Node{}}}},
		{name: "kept-taint", group: tainted("example.com/dedicated"), history: had(rig.Node{})},

		{name: "plugin-cannot-run", group: groupOfType("inf1.xlarge", neuronAMI), asks: rig.Resources{neuron: "1"}},
		{name: "plugin-does-not-register", group: inf2, live: &rig.Node{}, asks: rig.Resources{neuron: "1"}},
		{name: "plugin-failed-once", group: inf2, history: had(rig.Node{}), asks: rig.Resources{neuron: "1"}, want: 1},
		{name: "mig-plugin-failed-once", group: p4d, history: had(sliced, rig.Node{}), asks: rig.Resources{slice: "1"}, want: 1},
		{name: "patched-resource", group: m5, history: had(offering(dongle), rig.Node{}), asks: dongle},

		{name: "gpu-group-with-rival", group: g4dn, rival: &smallM5, asks: cpuPod, wantOnRival: 1},
		{name: "on-demand-with-spot-rival", group: c5, rival: &spot, asks: cpuPod, wantOnRival: 1},
		{name: "too-big-with-rival", group: g4dn, rival: &smallM5, asks: rig.Resources{"memory": "15900Mi"}},

		{name: "nccl-test", group: launchedFrom(groupOfType("p5.48xlarge", nvidiaAMI), withEFA(32)), want: 1,
			asks: rig.Resources{gpu: "8", "vpc.amazonaws.com/efa": "32", "hugepages-2Mi": "5Gi", "memory": "32000Mi"}},
		{name: "huge-pages-without-efa", group: p4d, asks: rig.Resources{"hugepages-2Mi": "5Gi", "memory": "1Gi"}},
		{name: "eksctl-bottlerocket", group: eksctl, asks: rig.Resources{"memory": "15700Mi"}},
	}
}
