package nodemodel

import (
	"maps"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
)

// Resources of the VPC's plugins.
const (
	EFA            corev1.ResourceName = "vpc.amazonaws.com/efa"
	WindowsAddress corev1.ResourceName = "vpc.amazonaws.com/PrivateIPv4Address"
)

// derive works out what can be known before a group has had a node.
func derive(g *cloud.Group) Values {
	derived := Values{}
	derived.setLabels(derivedLabels(g))
	t := g.Type()
	if g.Partial != nil || t == nil {
		return derived
	}

	derived.setCount(accelerator.NvidiaGPU, 0)
	for name, devices := range t.Accelerators {
		derived.setCount(name, devices)
	}
	if g.Launch != nil && g.Launch.EFAInterfaces > 0 {
		derived.setCount(EFA, g.Launch.EFAInterfaces)
		if reservesHugePagesForEFA(g) {
			derived.setBytes(corev1.ResourceHugePagesPrefix+"2Mi", efaHugePages*2*mebi)
		}
	}
	family := familyOf(g)
	if family == windows && t.AddressesPerInterface > 1 {
		derived.setCount(WindowsAddress, t.AddressesPerInterface-1)
	}
	if bytes := allocatableDisk(g, family); bytes > 0 {
		derived.setBytes(corev1.ResourceEphemeralStorage, bytes)
	}
	if family != unknownFamily && !g.CustomKubelet() {
		maps.Copy(derived, allocatableCompute(g.Types, family))
	}
	return derived
}

// efaHugePages is how many pages of 2 MiB the EFA software reserves on a machine that has an EFA interface.
const efaHugePages = 5128

// reservesHugePagesForEFA is false for Bottlerocket and Windows, which reserve none by themselves.
func reservesHugePagesForEFA(g *cloud.Group) bool {
	family := familyOf(g)
	return family == amazonLinux || family == unknownFamily && !strings.Contains(amiName(g), "BOTTLEROCKET")
}

func derivedLabels(g *cloud.Group) map[string]string {
	labels := map[string]string{}
	if ng := g.Nodegroup; ng != nil {
		labels[autoscaler.LabelNodegroup] = g.Name
		labels[autoscaler.LabelCapacityType] = string(ng.CapacityType)
	}
	if len(g.Zones) == 1 {
		labels[fit.LabelZoneID] = g.Zones[0].ID
	}
	if familyOf(g) == windows {
		labels[corev1.LabelOSStable] = string(corev1.Windows)
		labels[corev1.LabelWindowsBuild] = windowsBuild(g)
	}
	if labelsItsGPU(g) {
		labels["nvidia.com/gpu.present"] = "true"
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels
}

// labelsItsGPU reports whether the AMI marks NVIDIA hardware by itself, as AL2023 does from Kubernetes 1.35.
func labelsItsGPU(g *cloud.Group) bool {
	if t := g.Type(); t == nil || t.Accelerators[accelerator.NvidiaGPU] == 0 || !strings.HasPrefix(amiTypeOf(g), "AL2023_") {
		return false
	}
	v, err := version.ParseGeneric(aws.ToString(g.Nodegroup.Version))
	return err == nil && v.AtLeast(version.MajorMinor(1, 35))
}

// identity returns the labels that every node has. They need no tag: the autoscaler knows them, or they are deprecated.
func identity(g *cloud.Group) Values {
	os := corev1.Linux
	if familyOf(g) == windows {
		os = corev1.Windows
	}
	values := Values{}
	values.setLabels(map[string]string{
		corev1.LabelHostname: fit.NewNodeName, corev1.LabelOSStable: string(os), "beta.kubernetes.io/os": string(os),
		corev1.LabelTopologyRegion: g.Region, corev1.LabelFailureDomainBetaRegion: g.Region,
	})
	if t := g.Type(); t != nil {
		values.setLabels(map[string]string{
			corev1.LabelArchStable: t.Architecture, "beta.kubernetes.io/arch": t.Architecture,
			corev1.LabelInstanceTypeStable: t.Name, corev1.LabelInstanceType: t.Name,
		})
	}
	if len(g.Zones) == 1 {
		values.setLabels(g.Zones[0].Labels())
	}
	return values
}

// hardware returns the upper bounds that hold when nothing is known of what the kubelet reserves.
func hardware(g *cloud.Group) Values {
	values := Values{}
	values.setCount(corev1.ResourcePods, defaultMaxPods)
	if t := g.Type(); t != nil {
		values.setCount(corev1.ResourceCPU, t.VCPUs)
		values.setBytes(corev1.ResourceMemory, t.MemoryMiB*mebi)
	}
	return values
}
