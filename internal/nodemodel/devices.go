package nodemodel

import (
	"cmp"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
)

// Labels by which NVIDIA's agents are configured, and report their progress.
const (
	labelMIGState     = "nvidia.com/mig.config.state"
	labelPluginConfig = "nvidia.com/device-plugin.config"
)

// DeviceConfig returns the group's labels that choose how its accelerators are split or shared.
func DeviceConfig(g *cloud.Group) map[string]string {
	labels := maps.Clone(g.DeclaredLabels())
	maps.DeleteFunc(labels, func(key, _ string) bool {
		return accelerator.VendorOf(corev1.ResourceName(key)) == nil || !strings.HasSuffix(key, ".config")
	})
	return labels
}

func (m *Model) asksForMIG() bool { return accelerator.AsksForMIG(m.Group.DeclaredLabels()) }

// labelsExplainFewerGPUs reports whether the group's own labels say why its nodes offer fewer whole GPUs than they have.
func (m *Model) labelsExplainFewerGPUs() bool {
	_, shared := m.Learned.quantity(accelerator.NvidiaGPU + ".shared")
	return m.asksForMIG() || shared && m.Group.DeclaredLabels()[labelPluginConfig] != ""
}

// awaitsMIG reports whether the group asks for MIG, and the node's GPUs have not been split yet.
func (m *Model) awaitsMIG(node *corev1.Node) bool {
	whole := node.Status.Capacity[accelerator.NvidiaGPU]
	return m.asksForMIG() && node.Labels[labelMIGState] != "success" && whole.Equal(m.expected(accelerator.NvidiaGPU))
}

// awaitsPlugin reports whether the node has accelerators but offers no resource of their vendor.
func (m *Model) awaitsPlugin(node *corev1.Node) bool {
	if t := m.Group.Type(); t != nil {
		for device := range t.Accelerators {
			if countOfVendor(node.Status.Capacity, device) == 0 {
				return true
			}
		}
	}
	return false
}

// Lacks reports whether the group has settled nodes and none of them offers the resource.
func (m *Model) Lacks(name corev1.ResourceName) bool {
	return len(m.SettledNodes) > 0 && !anyShows(m.SettledNodes, autoscaler.ResourceKey(name))
}

// HasShown reports whether a node of the group was seen to offer the resource, or another that is made from the same device.
func (m *Model) HasShown(name corev1.ResourceName) bool {
	for key := range m.Learned {
		learned := corev1.ResourceName(key.Name)
		if quantity, _ := m.Learned.quantity(learned); quantity.Sign() > 0 && wholeDevice(learned) == name {
			return true
		}
	}
	return false
}

// wholeDevice returns the accelerator that a resource is made from, or else the resource itself.
func wholeDevice(name corev1.ResourceName) corev1.ResourceName {
	return cmp.Or(accelerator.DeviceOf(name), name)
}

// isHardware reports whether a resource stands for something that the instance type has, as a MIG slice does.
func (m *Model) isHardware(name corev1.ResourceName) bool {
	expected := m.expected(wholeDevice(name))
	return expected.Sign() > 0
}

// hasLostDevice reports whether a node offers fewer accelerators than its machine has, without having split
// the others. One of them has then failed, and the next node will not be like this one.
func hasLostDevice(t *cloud.InstanceType, node *corev1.Node) bool {
	for device, installed := range t.Accelerators {
		offered := node.Status.Capacity[device]
		// Neuron cores may be paired on purpose. They are also not a way of splitting a Neuron device.
		split := device == accelerator.NeuronCore || device != accelerator.Neuron && countOfVendor(node.Status.Capacity, device) > 1
		if offered.Sign() > 0 && offered.Value() < installed && !split {
			return true
		}
	}
	return false
}

// countOfVendor counts the resources in the list that come from the device's vendor and are not zero.
func countOfVendor(resources corev1.ResourceList, device corev1.ResourceName) int {
	count := 0
	for name, quantity := range resources {
		if accelerator.DeviceOf(name) == accelerator.DeviceOf(device) && quantity.Sign() > 0 {
			count++
		}
	}
	return count
}
