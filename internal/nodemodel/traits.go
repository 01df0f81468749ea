package nodemodel

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
)

// A trait is a label or a taint.

// isPerNode reports whether a label differs from one node, or one roll-out, to the next.
func isPerNode(node *corev1.Node, key, value string) bool {
	switch key {
	case corev1.LabelHostname, autoscaler.LabelImage, autoscaler.LabelLaunchTemplateID, autoscaler.LabelLaunchTemplateVersion,
		"nvidia.com/gfd.timestamp", "nvidia.com/gpu.clique":
		return true
	}
	return value == node.Name || value == instanceID(node) || strings.HasPrefix(key, "topology.k8s.aws/network-node-layer-")
}

// traits returns a node's labels and taints, without the per-node labels and the temporary taints.
func traits(node *corev1.Node) Values {
	values := taintTraits(node)
	for key, value := range node.Labels {
		if !isPerNode(node, key, value) {
			values[autoscaler.LabelKey(key)] = value
		}
	}
	return values
}

func taintTraits(node *corev1.Node) Values {
	values := Values{}
	for _, taint := range slices.Backward(byStrength(lasting(slices.Clone(node.Spec.Taints)))) {
		values[autoscaler.TaintKey(taint.Key)] = autoscaler.TaintValue(taint)
	}
	return values
}

// commonTraits returns the traits that all the nodes have. A node for which mayLack, if given, is true
// may lack a trait, but may not have another value for it.
func commonTraits(nodes []*corev1.Node, mayLack func(*corev1.Node) bool) Values {
	common := Values{}
	for _, node := range nodes {
		maps.Copy(common, traits(node))
		// A trait that this node lacks is not common, so the other nodes can add none.
		if mayLack == nil || !mayLack(node) {
			break
		}
	}
	for _, node := range nodes {
		optional, taints := mayLack != nil && mayLack(node), taintTraits(node)
		maps.DeleteFunc(common, func(key autoscaler.Key, want string) bool {
			have, ok := taints[key]
			if key.Kind == autoscaler.Label {
				have, ok = node.Labels[key.Name]
			}
			return ok && have != want || !ok && !optional
		})
	}
	return common
}

func (m *Model) learnTraits() {
	// A node whose device plugin is not up may also lack the labels of feature discovery, so it cannot show that one has gone.
	conclusive := slices.ContainsFunc(m.SampleNodes, func(n *corev1.Node) bool { return !m.awaitsPlugin(n) })
	maps.DeleteFunc(m.Learned, func(key autoscaler.Key, _ string) bool {
		return key.Kind != autoscaler.Resource && (conclusive || anyShows(m.SampleNodes, key))
	})
	maps.Copy(m.Learned, commonTraits(m.SampleNodes, m.awaitsPlugin))
}

// mayLearn applies the allow-lists. A self-managed group declares nothing, so there the keys that pools name count too.
func (m *Model) mayLearn(key autoscaler.Key, cfg *config.Config) bool {
	selfManaged := m.Group.Nodegroup == nil
	switch key.Kind {
	case autoscaler.Label:
		if fit.IsZoneLabel(key.Name) && len(m.Group.Zones) > 1 {
			return false
		}
		return cfg.Sync.LearnLabels.Match(key.Name) || selfManaged && slices.ContainsFunc(cfg.Pools, func(p config.Pool) bool {
			_, selects := p.NodeSelector[key.Name]
			return selects
		})
	case autoscaler.Taint:
		return selfManaged && (cfg.Sync.LearnTaints.Match(key.Name) || anyPoolTolerates(cfg.Pools, key.Name))
	default:
		return key.Kind == autoscaler.Resource
	}
}

// Shape returns what a live node offers, rounded so that nodes of one kind give equal results.
func Shape(node *corev1.Node) fit.Node {
	shape := fit.Node{Labels: maps.Clone(node.Labels), Allocatable: corev1.ResourceList{}}
	if shape.Labels == nil {
		shape.Labels = map[string]string{}
	}
	maps.DeleteFunc(shape.Labels, func(key, value string) bool { return isPerNode(node, key, value) })
	shape.Labels[corev1.LabelHostname] = fit.NewNodeName
	for _, taint := range lasting(slices.Clone(node.Spec.Taints)) {
		taint.TimeAdded = nil
		shape.Taints = append(shape.Taints, taint)
	}
	for name, quantity := range node.Status.Allocatable {
		if isMemoryOrDisk(name) {
			quantity = *resource.NewQuantity(quantity.Value()/sizeTolerance*sizeTolerance, resource.BinarySI)
		}
		if quantity.Sign() > 0 {
			shape.Allocatable[name] = quantity
		}
	}
	return shape
}
