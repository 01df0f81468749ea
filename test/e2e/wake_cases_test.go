package e2e

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/test/rig"
)

// wakeCase is a group at zero, some identical pods, and the nodes that the group should then get.
type wakeCase struct {
	name  string
	group rig.NodeGroup
	// asgTags were put on the ASG by someone else.
	asgTags map[string]string
	// hadNode is a node that the group had, and lost, while nodewake ran.
	hadNode *rig.Node

	asks      rig.Resources
	selects   map[string]string
	tolerates string
	// pods is 1 by default.
	pods int

	want int32
}

func wakeCases() []wakeCase {
	group := func(instanceType string, ami ekstypes.AMITypes) rig.NodeGroup {
		return rig.NodeGroup{InstanceTypes: []string{instanceType}, AMIType: ami}
	}
	launching := func(g rig.NodeGroup, template rig.LaunchTemplate) rig.NodeGroup {
		g.LaunchTemplate = &template
		return g
	}
	disks := func(mappings ...ec2types.LaunchTemplateBlockDeviceMappingRequest) rig.LaunchTemplate {
		return rig.LaunchTemplate{BlockDeviceMappings: mappings}
	}
	tainted := func(value string) rig.NodeGroup {
		return rig.NodeGroup{Taints: []corev1.Taint{{Key: "dedicated", Value: value, Effect: corev1.TaintEffectNoSchedule}}}
	}
	const linux, nvidia = "AL2023_x86_64_STANDARD", "AL2023_x86_64_NVIDIA"
	var (
		m5           = group("m5.xlarge", linux)
		g5           = group("g5.xlarge", nvidia)
		p4d          = group("p4d.24xlarge", nvidia)
		inf2         = group("inf2.xlarge", "AL2023_x86_64_NEURON")
		g4ad         = group("g4ad.xlarge", linux)
		dl1          = group("dl1.24xlarge", linux)
		windows      = group("m5.xlarge", "WINDOWS_CORE_2022_x86_64")
		bottlerocket = launching(group("m5.xlarge", "BOTTLEROCKET_x86_64"), disks(rig.Disk("/dev/xvda", 300), rig.Disk("/dev/xvdb", 100)))
		efa          = rig.LaunchTemplate{NetworkInterfaces: []ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{
			{InterfaceType: aws.String("efa"), DeviceIndex: aws.Int32(0), NetworkCardIndex: aws.Int32(0)},
			{InterfaceType: aws.String("efa-only"), DeviceIndex: aws.Int32(1), NetworkCardIndex: aws.Int32(1)},
		}}
		sliced = &rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "0", "nvidia.com/mig-1g.5gb": "56"}}
		a10g   = &rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "1"}, Labels: map[string]string{"nvidia.com/gpu.product": "NVIDIA-A10G"}}
		oneGPU = rig.Resources{"nvidia.com/gpu": "1"}
	)
	return []wakeCase{
		{name: "label", group: rig.NodeGroup{Labels: map[string]string{"team": "ml"}}, selects: map[string]string{"team": "ml"}, want: 1},
		{name: "other-label", group: rig.NodeGroup{Labels: map[string]string{"team": "ml"}}, selects: map[string]string{"team": "web"}},
		{name: "taint", group: tainted("gpu")},
		{name: "tolerated-taint", group: tainted("gpu"), tolerates: "dedicated", want: 1},
		{name: "taint-without-value", group: tainted("")},
		{name: "taint-tag-without-effect", group: tainted(""), asgTags: map[string]string{autoscaler.TemplatePrefix + "taint/dedicated": "true"}},
		{name: "group-name", selects: map[string]string{"eks.amazonaws.com/nodegroup": "group-name"}, want: 1},
		{name: "spot", group: rig.NodeGroup{CapacityType: "SPOT"}, selects: map[string]string{"eks.amazonaws.com/capacityType": "SPOT"}, want: 1},
		{name: "not-spot", selects: map[string]string{"eks.amazonaws.com/capacityType": "SPOT"}},
		{name: "zone-id", selects: map[string]string{"topology.k8s.aws/zone-id": "use1-az6"}, want: 1},
		{name: "arm64", group: group("m7g.large", "AL2023_ARM_64_STANDARD"), selects: map[string]string{"kubernetes.io/arch": "arm64"}, want: 1},
		{name: "amd64-pod-on-arm64", group: group("m7g.large", "AL2023_ARM_64_STANDARD"), selects: map[string]string{"kubernetes.io/arch": "amd64"}},

		{name: "disk", group: rig.NodeGroup{DiskGiB: 100}, asks: rig.Resources{"ephemeral-storage": "10Gi"}, want: 1},
		{name: "disk-reserved", group: rig.NodeGroup{DiskGiB: 20}, asks: rig.Resources{"ephemeral-storage": "19.5Gi"}},
		{name: "disk-in-template", group: launching(m5, disks(rig.Disk("/dev/xvda", 200))), asks: rig.Resources{"ephemeral-storage": "150Gi"}, want: 1},
		{name: "bottlerocket-data-volume", group: bottlerocket, asks: rig.Resources{"ephemeral-storage": "80Gi"}, want: 1},
		{name: "bottlerocket-root-volume", group: bottlerocket, asks: rig.Resources{"ephemeral-storage": "150Gi"}},
		{name: "memory", group: m5, asks: rig.Resources{"memory": "13Gi"}, want: 1},
		{name: "memory-reserved", group: m5, asks: rig.Resources{"memory": "15700Mi"}},
		{name: "memory-for-two", group: m5, asks: rig.Resources{"memory": "7800Mi"}, pods: 2, want: 2},
		{name: "cpu-reserved", group: group("m5.24xlarge", linux), asks: rig.Resources{"cpu": "95800m"}},
		{name: "own-kubelet-settings", group: launching(m5, rig.LaunchTemplate{UserData: rig.UserData("#!/bin/sh\n")}), asks: rig.Resources{"memory": "15700Mi"}, want: 1},
		{name: "pods-without-nitro", group: group("t2.small", linux), pods: 15, want: 2},

		{name: "windows", group: windows, asks: rig.Resources{"vpc.amazonaws.com/PrivateIPv4Address": "1"}, want: 1,
			selects: map[string]string{"kubernetes.io/os": "windows", "node.kubernetes.io/windows-build": "10.0.20348"}},
		{name: "linux-pod-on-windows", group: windows, selects: map[string]string{"kubernetes.io/os": "linux"}},

		{name: "nvidia", group: g5, asks: oneGPU, pods: 3, want: 3},
		{name: "too-few-gpus", group: g5, asks: rig.Resources{"nvidia.com/gpu": "4"}},
		{name: "fractional-gpu", group: group("g6f.xlarge", nvidia), asks: oneGPU, want: 1},
		{name: "amd", group: g4ad, asks: rig.Resources{"amd.com/gpu": "1"}, want: 1},
		{name: "nvidia-pod-on-amd", group: g4ad, asks: oneGPU},
		{name: "gaudi", group: dl1, asks: rig.Resources{"habana.ai/gaudi": "8"}, want: 1},
		{name: "nvidia-pod-on-gaudi", group: dl1, asks: oneGPU},
		{name: "neuron", group: inf2, asks: rig.Resources{"aws.amazon.com/neuron": "1"}, want: 1},
		{name: "neuron-cores", group: inf2, asks: rig.Resources{"aws.amazon.com/neuroncore": "1"}, pods: 4, want: 2},
		{name: "efa", group: launching(p4d, efa), asks: rig.Resources{"vpc.amazonaws.com/efa": "2"}, want: 1},
		{name: "more-efa-than-attached", group: launching(p4d, efa), asks: rig.Resources{"vpc.amazonaws.com/efa": "4"}},

		{name: "mig", group: p4d, hadNode: sliced, asks: rig.Resources{"nvidia.com/mig-1g.5gb": "1"}, want: 1},
		{name: "whole-gpu-on-mig", group: p4d, hadNode: sliced, asks: oneGPU},
		{name: "time-sliced", group: g5, hadNode: &rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "4"}}, asks: oneGPU, pods: 4, want: 1},
		{name: "gpu-product", group: g5, hadNode: a10g, selects: map[string]string{"nvidia.com/gpu.product": "NVIDIA-A10G"}, want: 1},
		{name: "plugin-never-came-up", group: g5, hadNode: &rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "0"}}, asks: oneGPU, want: 1},
		{name: "sick-gpu", group: p4d, asks: rig.Resources{"nvidia.com/gpu": "8"}, want: 1,
			hadNode: &rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "8"}, Allocatable: rig.Resources{"nvidia.com/gpu": "7"}}},
		{name: "huge-pages", group: m5, hadNode: &rig.Node{Capacity: rig.Resources{"hugepages-2Mi": "2Gi"}}, asks: rig.Resources{"hugepages-2Mi": "1Gi", "memory": "1Gi"}, want: 1},
		{name: "pod-eni", group: m5, hadNode: &rig.Node{Capacity: rig.Resources{"vpc.amazonaws.com/pod-eni": "18"}}, asks: rig.Resources{"vpc.amazonaws.com/pod-eni": "1"}, want: 1},
		{name: "true-memory", group: m5, hadNode: &rig.Node{Allocatable: rig.Resources{"memory": "14800000Ki"}}, asks: rig.Resources{"memory": "14900Mi"}},
		{name: "true-max-pods", hadNode: &rig.Node{Capacity: rig.Resources{"pods": "29"}}, pods: 35, want: 2},
		{name: "passing-taint", want: 1, hadNode: &rig.Node{Taints: []corev1.Taint{{Key: "maintenance", Effect: corev1.TaintEffectNoSchedule}}}},
	}
}
