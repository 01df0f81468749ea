package cloud

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
)

// Devices lists the resources under which each vendor's plugin offers whole accelerators.
var Devices = []corev1.ResourceName{autoscaler.NvidiaGPU, AMDGPU, Gaudi, Neuron}

// DevicePrefix starts the name of every resource that is made of the device, such as a MIG slice or a Neuron core.
func DevicePrefix(device corev1.ResourceName) string {
	if device == Neuron {
		return string(Neuron)
	}
	return string(device[:strings.IndexByte(string(device), '/')+1])
}

// DeviceOf returns the one of Devices that a resource is made of, or nothing.
func DeviceOf(name corev1.ResourceName) corev1.ResourceName {
	for _, device := range Devices {
		if strings.HasPrefix(string(name), DevicePrefix(device)) {
			return device
		}
	}
	return ""
}

// Device returns the one of Devices that the group's nodes have, or nothing.
func (g *Group) Device() corev1.ResourceName {
	for _, device := range Devices {
		if t := g.Type(); t != nil && t.Accelerators[device] > 0 {
			return device
		}
	}
	return ""
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// AcceleratorName is a value for [autoscaler.LabelAccelerator], such as nvidia-a10g. The autoscaler asks only that there be one.
func (t *InstanceType) AcceleratorName(device corev1.ResourceName) string {
	vendor, _, _ := strings.Cut(string(device), ".")
	return strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(vendor+"-"+t.GPUModel), "-"), "-")
}
