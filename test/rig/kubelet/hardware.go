package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/test/rig"
)

// readHardware works out the node that the instance will register, and the devices that it will offer.
func (m *machine) readHardware(ctx context.Context, account *rig.AWS) error {
	described, err := account.EC2.DescribeInstanceTypes(ctx, &ec2.DescribeInstanceTypesInput{
		InstanceTypes: []ec2types.InstanceType{ec2types.InstanceType(m.instance.Type)},
	})
	if err != nil {
		return err
	}
	hardware := cloud.NewInstanceType(&described.InstanceTypes[0])
	node := rig.Node{
		Name: m.name, ProviderID: m.instance.ProviderID(), Labels: fit.Zone{Name: m.instance.Zone, ID: zoneIDs[m.instance.Zone]}.Labels(),
		Taints: slices.Clone(m.boot.Taints),
	}
	maps.Copy(node.Labels, map[string]string{
		corev1.LabelInstanceTypeStable: hardware.Name, corev1.LabelInstanceType: hardware.Name, corev1.LabelArchStable: hardware.Architecture,
		corev1.LabelTopologyRegion: rig.Region, corev1.LabelFailureDomainBetaRegion: rig.Region,
	})

	var diskGiB int32
	if managed := m.instance.Group != m.instance.ASG; managed {
		group, err := account.NodeGroup(ctx, m.instance.Group)
		if err != nil {
			return err
		}
		maps.Copy(node.Labels, group.Labels)
		node.Labels[autoscaler.LabelNodegroup], node.Labels[autoscaler.LabelCapacityType] = m.instance.Group, string(group.CapacityType)
		for _, taint := range group.Taints {
			node.Taints = append(node.Taints, cloud.Taint(taint))
		}
		diskGiB = aws.ToInt32(group.DiskSize)
	}
	maps.Copy(node.Labels, m.boot.Labels)
	for _, taint := range m.boot.StartupTaints {
		if !slices.Contains(node.Taints, taint) {
			node.Taints = append(node.Taints, taint)
		}
	}
	node.Capacity, node.Allocatable = resources(hardware, int64(cmp.Or(diskGiB, 20)))

	m.node, m.devices = node.Object(), m.boot.Devices.List()
	if m.boot.Devices == nil {
		for name, count := range hardware.Accelerators {
			m.devices[name] = *resource.NewQuantity(count, resource.DecimalSI)
		}
	}
	return nil
}

// zoneIDs are those that moto gives.
var zoneIDs = map[string]string{
	"us-east-1a": "use1-az6", "us-east-1b": "use1-az1", "us-east-1c": "use1-az2",
	"us-east-1d": "use1-az4", "us-east-1e": "use1-az3", "us-east-1f": "use1-az5",
}

// resources follows what EKS reserves on Amazon Linux. It does not use nodewake's own estimate, which the tests are to check.
func resources(hardware *cloud.InstanceType, diskGiB int64) (capacity, allocatable rig.Resources) {
	addressedPods, podLimit := hardware.Interfaces*(hardware.AddressesPerInterface-1)+2, int64(110)
	if hardware.VCPUs > 30 {
		podLimit = 250
	}
	// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
	cores := hardware.VCPUs
	reservedMilliCPU := 60 + 10*min(cores-1, 1) + 5*min(max(cores-2, 0), 2) + 5*max(cores-4, 0)/2
	// The hypervisor and the kernel keep about 4% of the memory.
	memoryMiB, diskMiB := hardware.MemoryMiB*96/100, diskGiB*1024-76

	capacity = rig.Resources{
		"cpu": fmt.Sprint(cores), "memory": fmt.Sprint(memoryMiB, "Mi"), "pods": fmt.Sprint(min(addressedPods, podLimit)),
		"ephemeral-storage": fmt.Sprint(diskMiB, "Mi"),
	}
	return capacity, rig.Resources{
		"cpu": fmt.Sprint(cores*1000-reservedMilliCPU, "m"), "memory": fmt.Sprint(memoryMiB-255-11*addressedPods-100, "Mi"),
		"ephemeral-storage": fmt.Sprint(diskMiB*9/10-1024, "Mi"),
	}
}
