// Package accelerator lists the vendors of GPUs and other accelerators. To support a new one, add it to Vendors.
package accelerator

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The resources that device plugins offer.
const (
	NvidiaGPU  corev1.ResourceName = "nvidia.com/gpu"
	AMDGPU     corev1.ResourceName = "amd.com/gpu"
	Gaudi      corev1.ResourceName = "habana.ai/gaudi"
	Neuron     corev1.ResourceName = "aws.amazon.com/neuron"
	NeuronCore corev1.ResourceName = "aws.amazon.com/neuroncore"
)

// Vendor is all that nodewake knows about one maker's accelerators.
type Vendor struct {
	// Device is the resource for whole devices. Cores, if set, offers the same hardware by the core.
	Device, Cores corev1.ResourceName
	// Prefix starts the name of every resource that is made from the device, such as a MIG slice.
	Prefix string
	// DeviceClass is the class under which the vendor's DRA driver offers whole devices. It may be empty.
	DeviceClass string
	// Manufacturer is the name in EC2's list of GPUs. It is empty if EC2 does not list the device as a GPU.
	Manufacturer string
	// PoolName is the name that init gives to the pool of such nodes.
	PoolName string
	// Keywords are found in the names or images of the vendor's DaemonSets.
	Keywords []string
	// CountedSince is the first minor version of Cluster Autoscaler in which every release counts the device as a GPU.
	// It is 0 if no version does.
	CountedSince uint
}

// Vendors lists every known vendor.
var Vendors = []Vendor{
	{
		Device: NvidiaGPU, Prefix: "nvidia.com/", Manufacturer: "NVIDIA", PoolName: "gpu", DeviceClass: "gpu.nvidia.com",
		Keywords: []string{"nvidia", "nvcr.io", "nvdp"}, CountedSince: 1,
	},
	{
		Device: AMDGPU, Prefix: "amd.com/", Manufacturer: "AMD", PoolName: "amd-gpu", DeviceClass: "gpu.amd.com",
		Keywords: []string{"amdgpu", "amd-gpu", "rocm"}, CountedSince: 35,
	},
	{
		Device: Gaudi, Prefix: "habana.ai/", Manufacturer: "Habana", PoolName: "gaudi",
		Keywords: []string{"habana", "gaudi"}, CountedSince: 35,
	},
	{
		Device: Neuron, Cores: NeuronCore, Prefix: "aws.amazon.com/neuron", PoolName: "neuron", DeviceClass: "neuron.aws.com",
		Keywords: []string{"neuron"},
	},
}

// VendorOf returns the vendor whose devices a resource is made from, or nil.
func VendorOf(name corev1.ResourceName) *Vendor {
	for i := range Vendors {
		if strings.HasPrefix(string(name), Vendors[i].Prefix) {
			return &Vendors[i]
		}
	}
	return nil
}

// DeviceOf returns the whole device that a resource is made from. It is empty for any other resource.
func DeviceOf(name corev1.ResourceName) corev1.ResourceName {
	if vendor := VendorOf(name); vendor != nil {
		return vendor.Device
	}
	return ""
}

// DeviceOfClass returns the whole device that a DRA device class stands for. It is empty for any other class.
func DeviceOfClass(class string) corev1.ResourceName {
	for _, vendor := range Vendors {
		if class != "" && vendor.DeviceClass == class {
			return vendor.Device
		}
	}
	return ""
}

// DeviceIn returns the kind of device that a resource list has some of. It is empty if there is none.
func DeviceIn(resources corev1.ResourceList) corev1.ResourceName {
	for name, quantity := range resources {
		if device := DeviceOf(name); device != "" && quantity.Sign() > 0 {
			return device
		}
	}
	return ""
}

// CountedByEC2 lists the resources that follow from an instance type's description.
func CountedByEC2() []corev1.ResourceName {
	var names []corev1.ResourceName
	for _, vendor := range Vendors {
		names = append(names, vendor.Device)
		if vendor.Cores != "" {
			names = append(names, vendor.Cores)
		}
	}
	return names
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// LabelValue names a device and its model in the form of a label's value, such as nvidia-a10g.
func LabelValue(device corev1.ResourceName, model string) string {
	maker, _, _ := strings.Cut(string(device), ".")
	return strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(maker+"-"+model), "-"), "-")
}
