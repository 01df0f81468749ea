package nodemodel

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/cloud"
)

// ImageWithoutDriver returns the group's AMI type if that is known to lack the device's driver, and nothing would install one.
func (p *Plugins) ImageWithoutDriver(g *cloud.Group, device corev1.ResourceName) string {
	amiType, family := amiTypeOf(g), familyOf(g)
	// Amazon Linux 2 has one image for all accelerators.
	hasDriver := func(variant string) bool {
		return strings.Contains(amiType, variant) || strings.HasSuffix(amiType, "_GPU")
	}
	lacks := device == accelerator.NvidiaGPU && !hasDriver("NVIDIA") && (family == amazonLinux || family == bottlerocket) ||
		device == accelerator.Neuron && !hasDriver("NEURON") && family == amazonLinux
	installs := func(d *appsv1.DaemonSet) bool {
		return Mentions(d.Name, &d.Spec.Template.Spec, "gpu-operator", "nvidia-driver", "driver-installer")
	}
	// A DaemonSet or user data can install a driver, except on Bottlerocket.
	if !lacks || family == amazonLinux && (g.CustomKubelet() || slices.ContainsFunc(p.daemonSets, installs)) {
		return ""
	}
	return amiType
}

// HasShown reports whether a node of the group was seen to offer the resource, or another that is made from the same device.
func (m *Model) HasShown(name corev1.ResourceName) bool {
	for key := range m.Learned {
		learned := corev1.ResourceName(key.Name)
		if quantity, _ := m.Learned.quantity(learned); quantity.Sign() > 0 && cmp.Or(accelerator.DeviceOf(learned), learned) == name {
			return true
		}
	}
	return false
}
