package fit

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// HostPort is a port of the node that a pod takes for itself.
type HostPort struct {
	Port     int32           `json:"port"`
	Protocol corev1.Protocol `json:"protocol"`
	// IP is empty for all of the node's addresses.
	IP string `json:"ip,omitempty"`
}

// String spells the port as kubectl does.
func (p HostPort) String() string { return fmt.Sprintf("%d/%s", p.Port, p.Protocol) }

func (p HostPort) compare(other HostPort) int {
	return cmp.Or(cmp.Compare(p.Port, other.Port), cmp.Compare(p.Protocol, other.Protocol), cmp.Compare(p.IP, other.IP))
}

func (p HostPort) conflicts(other HostPort) bool {
	return p.Port == other.Port && p.Protocol == other.Protocol && (p.IP == other.IP || p.IP == "" || other.IP == "")
}

// HostPorts lists the host ports of a pod's containers and sidecars.
// The pod may come from a template, where the API server has not yet applied its defaults.
func HostPorts(spec *corev1.PodSpec) []HostPort {
	var ports []HostPort
	add := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if spec.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			if port.HostIP == "0.0.0.0" {
				port.HostIP = ""
			}
			if port.HostPort > 0 {
				ports = append(ports, HostPort{Port: port.HostPort, Protocol: cmp.Or(port.Protocol, corev1.ProtocolTCP), IP: port.HostIP})
			}
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	for i := range spec.InitContainers {
		if policy := spec.InitContainers[i].RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			add(&spec.InitContainers[i])
		}
	}
	return ports
}
