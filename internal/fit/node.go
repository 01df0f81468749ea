// Package fit decides whether a pod can run on an empty node, and says why not.
package fit

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Zone labels that Kubernetes has no constant for.
const (
	LabelZoneID  = "topology.k8s.aws/zone-id"
	LabelEBSZone = "topology.ebs.csi.aws.com/zone"
)

// NewNodeName is the name and hostname of a node that does not exist yet. No real node can have it.
const NewNodeName = "New_Node"

// Node is what the scheduler would see of a node that runs nothing but DaemonSets.
type Node struct {
	Labels      map[string]string   `json:"labels"`
	Taints      []corev1.Taint      `json:"taints,omitempty"`
	Allocatable corev1.ResourceList `json:"allocatable"`
	// Daemons is the part of Allocatable that DaemonSet pods take.
	Daemons corev1.ResourceList `json:"daemons,omitempty"`
	// DaemonPorts are the host ports that DaemonSet pods take.
	DaemonPorts []HostPort `json:"daemonPorts,omitempty"`
	// Zones lists where the node may start when that is not one place. Labels then names no zone.
	Zones []Zone `json:"zones,omitempty"`
}

// Zone is an availability zone. The ID may be unknown.
type Zone struct {
	Name string `json:"name"`
	ID   string `json:"id,omitempty"`
}

// Labels returns the labels that a node in the zone carries.
func (z Zone) Labels() map[string]string {
	labels := map[string]string{
		corev1.LabelTopologyZone:          z.Name,
		corev1.LabelFailureDomainBetaZone: z.Name,
		LabelEBSZone:                      z.Name,
	}
	if z.ID != "" {
		labels[LabelZoneID] = z.ID
	}
	return labels
}

// IsZoneLabel reports whether the label's value depends on a node's zone.
func IsZoneLabel(key string) bool {
	return key == corev1.LabelTopologyZone || key == corev1.LabelFailureDomainBetaZone || key == LabelEBSZone || key == LabelZoneID
}

// IsExtended reports whether a resource comes from a device plugin or an operator, not from the kubelet.
func IsExtended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// InEachZone returns the node as it would be in each zone where it may start.
func (n Node) InEachZone() []Node {
	if len(n.Zones) == 0 {
		return []Node{n}
	}
	placed := make([]Node, len(n.Zones))
	for i, zone := range n.Zones {
		placed[i] = n.InZone(zone)
	}
	return placed
}

// InZone returns the node as it would be in one of its zones.
func (n Node) InZone(zone Zone) Node {
	labels := zone.Labels()
	maps.Copy(labels, n.Labels)
	n.Labels, n.Zones = labels, nil
	return n
}

// WithDaemons returns the node with room set aside for each DaemonSet pod that would land on it.
func (n Node) WithDaemons(daemons []*Pod) Node {
	taken := maps.Clone(n.Daemons)
	n.DaemonPorts = slices.Clone(n.DaemonPorts)
	for _, daemon := range daemons {
		if daemon.Suits(&n) {
			taken = daemon.Requests.AddTo(taken)
			n.DaemonPorts = append(n.DaemonPorts, daemon.hostPorts...)
		}
	}
	n.Daemons = taken
	// DaemonSets come in no order, and the published inventory must not change with it.
	slices.SortFunc(n.DaemonPorts, HostPort.compare)
	return n
}

// Free returns how much of a resource is left beside the DaemonSets. It is never negative.
func (n *Node) Free(name corev1.ResourceName) resource.Quantity {
	free := n.Allocatable[name].DeepCopy()
	free.Sub(n.Daemons[name])
	if free.Sign() < 0 {
		free.Set(0)
	}
	return free
}

// Describe names the node for people: its instance type, where that is known.
func (n *Node) Describe() string {
	if instanceType := n.Labels[corev1.LabelInstanceTypeStable]; instanceType != "" {
		return instanceType
	}
	return "the node"
}

// ZoneNames lists the zones' names.
func ZoneNames(zones []Zone) []string {
	var names []string
	for _, zone := range zones {
		names = append(names, zone.Name)
	}
	return names
}
