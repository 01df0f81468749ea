package nodemodel

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/cloud"
)

var driverInstallers = []string{gpuOperator, "nvidia-driver", "driver-installer"}

// ImageWithoutDriver returns the group's AMI type if that is known to lack the device's driver, and nothing would install one.
func (p *Plugins) ImageWithoutDriver(g *cloud.Group, device corev1.ResourceName) string {
	amiType, family := amiTypeOf(g), familyOf(g)
	// Amazon Linux 2 has one image for all accelerators.
	hasDriver := func(variant string) bool {
		return strings.Contains(amiType, variant) || strings.HasSuffix(amiType, "_GPU")
	}
	lacks := device == accelerator.NvidiaGPU && !hasDriver("NVIDIA") && (family == amazonLinux || family == bottlerocket) ||
		device == accelerator.Neuron && !hasDriver("NEURON") && family == amazonLinux
	// A DaemonSet or user data can install a driver, except on Bottlerocket.
	if !lacks || family == amazonLinux && (g.CustomKubelet() || len(p.mentioning(driverInstallers...)) > 0) {
		return ""
	}
	return amiType
}
