package e2e

import (
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/test/rig"
)

const (
	standardAMI = ekstypes.AMITypesAl2023X8664Standard
	nvidiaAMI   = ekstypes.AMITypesAl2023X8664Nvidia
	neuronAMI   = ekstypes.AMITypesAl2023X8664Neuron
)

func groupOfType(instanceType string, ami ekstypes.AMITypes) rig.NodeGroup {
	return rig.NodeGroup{InstanceTypes: []string{instanceType}, AMIType: ami}
}

func launchedFrom(g rig.NodeGroup, template rig.LaunchTemplate) rig.NodeGroup {
	g.LaunchTemplate = &template
	return g
}

func withEFA(interfaces int32) rig.LaunchTemplate {
	var template rig.LaunchTemplate
	for card := range interfaces {
		kind := "efa-only"
		if card == 0 {
			kind = "efa"
		}
		template.NetworkInterfaces = append(template.NetworkInterfaces, ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{
			InterfaceType: &kind, DeviceIndex: new(min(card, 1)), NetworkCardIndex: &card,
		})
	}
	return template
}

// basicTagCases are those in which an autoscaler that knows too little about an empty group decides wrongly, and their opposites.
func basicTagCases() []tagCase {
	disks := func(mappings ...ec2types.LaunchTemplateBlockDeviceMappingRequest) rig.LaunchTemplate {
		return rig.LaunchTemplate{BlockDeviceMappings: mappings}
	}
	tainted := func(value string) rig.NodeGroup {
		return rig.NodeGroup{Taints: []corev1.Taint{{Key: "dedicated", Value: value, Effect: corev1.TaintEffectNoSchedule}}}
	}
	var (
		m5           = groupOfType("m5.xlarge", standardAMI)
		g5           = groupOfType("g5.xlarge", nvidiaAMI)
		p4d          = groupOfType("p4d.24xlarge", nvidiaAMI)
		inf2         = groupOfType("inf2.xlarge", neuronAMI)
		g4ad         = groupOfType("g4ad.xlarge", standardAMI)
		dl1          = groupOfType("dl1.24xlarge", standardAMI)
		windows      = groupOfType("m5.xlarge", "WINDOWS_CORE_2022_x86_64")
		bottlerocket = launchedFrom(groupOfType("m5.xlarge", "BOTTLEROCKET_x86_64"), disks(rig.Disk("/dev/xvda", 300),
			rig.Disk("/dev/xvdb", 100)))
		sliced = rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "0", "nvidia.com/mig-1g.5gb": "56"}}
		a10g   = rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "1"},
			Labels: map[string]string{"nvidia.com/gpu.product": "NVIDIA-A10G"}}
		oneGPU = rig.Resources{"nvidia.com/gpu": "1"}
	)
	return []tagCase{
		{name: "label", group: rig.NodeGroup{Labels: map[string]string{"team": "ml"}}, selects: map[string]string{"team": "ml"}, want: 1},
		{name: "other-label", group: rig.NodeGroup{Labels: map[string]string{"team": "ml"}}, selects: map[string]string{"team": "web"}},
		{name: "taint", group: tainted("gpu")},
		{name: "tolerated-taint", group: tainted("gpu"), tolerates: "dedicated", want: 1},
		{name: "taint-without-value", group: tainted("")},
		{name: "taint-tag-without-effect", group: tainted(""),
			asgTags: map[string]string{autoscaler.TemplatePrefix + "taint/dedicated": "true"}},
		{name: "group-name", selects: map[string]string{"eks.amazonaws.com/nodegroup": "group-name"}, want: 1},
		{name: "spot", group: rig.NodeGroup{CapacityType: "SPOT"},
			selects: map[string]string{"eks.amazonaws.com/capacityType": "SPOT"}, want: 1},
		{name: "not-spot", selects: map[string]string{"eks.amazonaws.com/capacityType": "SPOT"}},
		{name: "zone-id", selects: map[string]string{"topology.k8s.aws/zone-id": "use1-az6"}, want: 1},
		{name: "arm64", group: groupOfType("m7g.large", "AL2023_ARM_64_STANDARD"),
			selects: map[string]string{"kubernetes.io/arch": "arm64"}, want: 1},
		{name: "amd64-pod-on-arm64", group: groupOfType("m7g.large", "AL2023_ARM_64_STANDARD"),
			selects: map[string]string{"kubernetes.io/arch": "amd64"}},

		{name: "disk", group: rig.NodeGroup{DiskGiB: 100}, asks: rig.Resources{"ephemeral-storage": "10Gi"}, want: 1},
		{name: "disk-reserved", group: rig.NodeGroup{DiskGiB: 20}, asks: rig.Resources{"ephemeral-storage": "19.5Gi"}},
		{name: "disk-in-template", group: launchedFrom(m5, disks(rig.Disk("/dev/xvda", 200))),
			asks: rig.Resources{"ephemeral-storage": "150Gi"}, want: 1},
		{name: "bottlerocket-data-volume", group: bottlerocket, asks: rig.Resources{"ephemeral-storage": "80Gi"}, want: 1},
		{name: "bottlerocket-root-volume", group: bottlerocket, asks: rig.Resources{"ephemeral-storage": "150Gi"}},
		{name: "memory", group: m5, asks: rig.Resources{"memory": "13Gi"}, want: 1},
		{name: "memory-reserved", group: m5, asks: rig.Resources{"memory": "15700Mi"}},
		{name: "memory-for-two", group: m5, asks: rig.Resources{"memory": "7800Mi"}, pods: 2, want: 2},
		{name: "cpu-reserved", group: groupOfType("m5.24xlarge", standardAMI), asks: rig.Resources{"cpu": "95800m"}},
		{name: "own-kubelet-settings", group: launchedFrom(m5, rig.LaunchTemplate{UserData: rig.UserData("#!/bin/sh\n")}),
			asks: rig.Resources{"memory": "15700Mi"}, want: 1},
		{name: "pods-without-nitro", group: groupOfType("t2.small", standardAMI), pods: 15, want: 2},

		{name: "windows", group: windows, asks: rig.Resources{"vpc.amazonaws.com/PrivateIPv4Address": "1"}, want: 1,
			selects: map[string]string{"kubernetes.io/os": "windows", "node.kubernetes.io/windows-build": "10.0.20348"}},
		{name: "linux-pod-on-windows", group: windows, selects: map[string]string{"kubernetes.io/os": "linux"}},

		{name: "nvidia", group: g5, asks: oneGPU, pods: 3, want: 3},
		{name: "too-few-gpus", group: g5, asks: rig.Resources{"nvidia.com/gpu": "4"}},
		{name: "fractional-gpu", group: groupOfType("g6f.xlarge", nvidiaAMI), asks: oneGPU, want: 1},
		{name: "amd", group: g4ad, asks: rig.Resources{"amd.com/gpu": "1"}, want: 1},
		{name: "nvidia-pod-on-amd", group: g4ad, asks: oneGPU},
		{name: "gaudi", group: dl1, asks: rig.Resources{"habana.ai/gaudi": "8"}, want: 1},
		{name: "nvidia-pod-on-gaudi", group: dl1, asks: oneGPU},
		{name: "neuron", group: inf2, asks: rig.Resources{"aws.amazon.com/neuron": "1"}, want: 1},
		{name: "neuron-cores", group: inf2, asks: rig.Resources{"aws.amazon.com/neuroncore": "1"}, pods: 4, want: 2},
		{name: "efa", group: launchedFrom(p4d, withEFA(2)), asks: rig.Resources{"vpc.amazonaws.com/efa": "2"}, want: 1},
		{name: "more-efa-than-attached", group: launchedFrom(p4d, withEFA(2)), asks: rig.Resources{"vpc.amazonaws.com/efa": "4"}},

		{name: "mig", group: p4d, history: had(sliced), asks: rig.Resources{"nvidia.com/mig-1g.5gb": "1"}, want: 1},
		{name: "whole-gpu-on-mig", group: p4d, history: had(sliced), asks: oneGPU},
		{name: "time-sliced", group: g5, history: had(rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "4"}}),
			asks: oneGPU, pods: 4, want: 1},
		{name: "gpu-product", group: g5, history: had(a10g), selects: map[string]string{"nvidia.com/gpu.product": "NVIDIA-A10G"}, want: 1},
		{name: "plugin-never-came-up", group: g5, history: had(rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "0"}}),
			asks: oneGPU, want: 1},
		{name: "sick-gpu", group: p4d, asks: rig.Resources{"nvidia.com/gpu": "8"}, want: 1,
			history: had(rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "8"}, Allocatable: rig.Resources{"nvidia.com/gpu": "7"}})},
		{name: "huge-pages", group: m5, history: had(rig.Node{Capacity: rig.Resources{"hugepages-2Mi": "2Gi"}}),
			asks: rig.Resources{"hugepages-2Mi": "1Gi", "memory": "1Gi"}, want: 1},
		{name: "pod-eni", group: m5, history: had(rig.Node{Capacity: rig.Resources{"vpc.amazonaws.com/pod-eni": "18"}}),
			asks: rig.Resources{"vpc.amazonaws.com/pod-eni": "1"}, want: 1},
		{name: "true-memory", group: m5, history: had(rig.Node{Allocatable: rig.Resources{"memory": "14800000Ki"}}),
			asks: rig.Resources{"memory": "14900Mi"}},
		{name: "true-max-pods", history: had(rig.Node{Capacity: rig.Resources{"pods": "29"}}), pods: 35, want: 2},
		{name: "passing-taint", want: 1, history: had(rig.Node{Taints: []corev1.Taint{{Key: "maintenance", Effect: "NoSchedule"}}})},
	}
}
