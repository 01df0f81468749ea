package nodemodel

import (
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
)

// Where a figure here is not exact, it errs upwards. The first node corrects a figure that is too high,
// but one that is too low can keep a group at zero, so that no node ever corrects it.

const (
	mebi = 1 << 20
	gibi = 1 << 30

	defaultMaxPods     = 110
	addressesPerPrefix = 16
)

// allocatableCompute returns CPU, memory and pods of the first type, net of what the family reserves.
func allocatableCompute(types []*cloud.InstanceType, family family) Values {
	t := types[0]
	milliCPU, memoryMiB, pods := t.VCPUs*1000, t.MemoryMiB, int64(defaultMaxPods)
	if family == windows {
		const evictionMiB = 500
		memoryMiB -= evictionMiB
	} else {
		const evictionMiB = 100
		milliCPU -= reservedMilliCPU(t.VCPUs)
		memoryMiB -= 255 + 11*podsReservedFor(types, family) + evictionMiB
		pods = maxPods(t, t.Nitro)
	}

	values := Values{}
	values.setCount(corev1.ResourcePods, pods)
	if milliCPU > 0 {
		values[autoscaler.ResourceKey(corev1.ResourceCPU)] = resource.NewMilliQuantity(milliCPU, resource.DecimalSI).String()
	}
	if memoryMiB > 0 {
		values.setBytes(corev1.ResourceMemory, memoryMiB*mebi)
	}
	return values
}

// reservedMilliCPU is 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
func reservedMilliCPU(vCPUs int64) int64 {
	cores := func(after, upTo int64) int64 { return max(min(vCPUs, upTo)-after, 0) }
	return 60*cores(0, 1) + 10*cores(1, 2) + 5*cores(2, 4) + 5*cores(4, vCPUs)/2
}

// podsReservedFor is the lowest pod count that memory may be reserved for.
func podsReservedFor(types []*cloud.InstanceType, family family) int64 {
	if family == amazonLinux {
		return addressedPods(types[0], 1)
	}
	// Bottlerocket goes by the kubelet's limit, which EKS sets to the least among the group's types.
	pods := maxPods(types[0], false)
	for _, t := range types[1:] {
		pods = min(pods, maxPods(t, false))
	}
	return pods
}

// addressedPods counts the pods that the VPC plugin has addresses for, and its two on the host's network.
func addressedPods(t *cloud.InstanceType, addressesPerSlot int64) int64 {
	return t.Interfaces*max(t.AddressesPerInterface-1, 0)*addressesPerSlot + 2
}

// maxPods is the limit that EKS gives the kubelet.
func maxPods(t *cloud.InstanceType, prefixes bool) int64 {
	limit := int64(defaultMaxPods)
	if t.VCPUs > 30 {
		limit = 250
	}
	switch {
	case t.Interfaces == 0 || t.AddressesPerInterface == 0:
		return limit
	case prefixes:
		return min(addressedPods(t, addressesPerPrefix), limit)
	default:
		return min(addressedPods(t, 1), limit)
	}
}

// allocatableDisk returns the bytes of ephemeral storage, or 0 or less if that cannot be known.
func allocatableDisk(g *cloud.Group, family family) int64 {
	size := volumeGiB(g, family) * gibi
	if g.CustomKubelet() && slices.ContainsFunc(launches(g), func(l *cloud.Launch) bool { return l.MayUseInstanceStore }) {
		size = max(size, g.Type().InstanceStoreGB*1e9)
	}
	// The kubelet evicts at 10% free.
	size -= size / 10
	if family == amazonLinux || family == bottlerocket {
		size -= gibi
	}
	return (size + mebi - 1) / mebi * mebi
}

// launches lists the group's launch settings, the ones that win last.
func launches(g *cloud.Group) []*cloud.Launch {
	return slices.DeleteFunc([]*cloud.Launch{g.OwnLaunch, g.Launch}, func(l *cloud.Launch) bool { return l == nil })
}

func volumeGiB(g *cloud.Group, family family) int64 {
	volumes := map[string]int64{}
	if g.Image != nil {
		maps.Copy(volumes, g.Image.VolumesGiB)
	}
	for _, launch := range launches(g) {
		maps.Copy(volumes, launch.VolumesGiB)
	}
	device, defaultGiB := family.volume()
	switch {
	case family == unknownFamily && len(volumes) > 0:
		// Any of the volumes may be the kubelet's.
		return slices.Max(slices.Collect(maps.Values(volumes)))
	case volumes[device] > 0:
		return volumes[device]
	case g.Nodegroup != nil && g.Nodegroup.DiskSize != nil:
		return int64(aws.ToInt32(g.Nodegroup.DiskSize))
	case family == unknownFamily:
		return 0
	default:
		return defaultGiB
	}
}
