package cloud

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
)

// InstanceType is what EC2 says about an instance type. What it does not say is zero.
type InstanceType struct {
	Name string
	// Architecture is spelt as in a node's label.
	Architecture     string
	VCPUs, MemoryMiB int64
	// Accelerators counts devices by the resource that their plugin offers.
	Accelerators map[corev1.ResourceName]int64
	// WholeGPUs counts the GPUs of every maker, and no fractional ones.
	WholeGPUs int64
	// GPUModel is such as A10G.
	GPUModel string
	// Interfaces counts those of the default network card.
	Interfaces, AddressesPerInterface int64
	// NetworkCards is at least 1. EFAInterfaces is the most that an instance may have.
	NetworkCards, EFAInterfaces int64
	// Nitro instances can be given address prefixes.
	Nitro, BareMetal bool
	InstanceStoreGB  int64
}

// NewInstanceType reads EC2's description, in which any field may be missing.
func NewInstanceType(info *ec2types.InstanceTypeInfo) *InstanceType {
	t := &InstanceType{
		Name:         string(info.InstanceType),
		Architecture: "amd64",
		Accelerators: map[corev1.ResourceName]int64{},
		Nitro:        info.Hypervisor != ec2types.InstanceTypeHypervisorXen,
		BareMetal:    aws.ToBool(info.BareMetal),
	}
	if p := info.ProcessorInfo; p != nil && slices.Contains(p.SupportedArchitectures, ec2types.ArchitectureTypeArm64) {
		t.Architecture = "arm64"
	}
	if info.VCpuInfo != nil {
		t.VCPUs = count(info.VCpuInfo.DefaultVCpus)
	}
	if info.MemoryInfo != nil {
		t.MemoryMiB = aws.ToInt64(info.MemoryInfo.SizeInMiB)
	}
	if info.InstanceStorageInfo != nil {
		t.InstanceStoreGB = aws.ToInt64(info.InstanceStorageInfo.TotalSizeInGB)
	}
	if info.NetworkInfo != nil {
		t.readNetwork(info.NetworkInfo)
	}
	if info.GpuInfo != nil {
		t.readGPUs(info.GpuInfo.Gpus)
	}
	if info.NeuronInfo != nil {
		t.readNeuron(info.NeuronInfo.NeuronDevices)
	}
	return t
}

// Family returns the family of an instance type's name: m5 of m5.large.
func Family(instanceType string) string {
	family, _, _ := strings.Cut(instanceType, ".")
	return family
}

func count(n *int32) int64 { return int64(aws.ToInt32(n)) }

func (t *InstanceType) readNetwork(network *ec2types.NetworkInfo) {
	t.Interfaces, t.AddressesPerInterface = count(network.MaximumNetworkInterfaces), count(network.Ipv4AddressesPerInterface)
	t.NetworkCards = max(count(network.MaximumNetworkCards), 1)
	if network.EfaInfo != nil {
		t.EFAInterfaces = count(network.EfaInfo.MaximumEfaInterfaces)
	} else if aws.ToBool(network.EfaSupported) {
		t.EFAInterfaces = t.NetworkCards
	}
	for _, card := range network.NetworkCards {
		if count(card.NetworkCardIndex) == count(network.DefaultNetworkCardIndex) && card.MaximumNetworkInterfaces != nil {
			t.Interfaces = count(card.MaximumNetworkInterfaces)
			return
		}
	}
}

func (t *InstanceType) readGPUs(gpus []ec2types.GpuDeviceInfo) {
	for _, gpu := range gpus {
		t.WholeGPUs += count(gpu.Count)
		t.GPUModel = aws.ToString(gpu.Name)
		for _, vendor := range accelerator.Vendors {
			if vendor.Manufacturer != "" && strings.EqualFold(vendor.Manufacturer, aws.ToString(gpu.Manufacturer)) {
				// A fraction of a GPU has a count of 0, and is one device to the node.
				t.Accelerators[vendor.Device] += max(count(gpu.Count), count(gpu.LogicalGpuCount), 1)
			}
		}
	}
}

func (t *InstanceType) readNeuron(devices []ec2types.NeuronDeviceInfo) {
	for _, device := range devices {
		t.Accelerators[accelerator.Neuron] += count(device.Count)
		if device.CoreInfo != nil {
			t.Accelerators[accelerator.NeuronCore] += count(device.Count) * count(device.CoreInfo.Count)
		}
	}
}
