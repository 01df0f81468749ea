package nodemodel

import (
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
)

// wobble is how far memory and disk may differ between nodes that are alike.
const wobble = 4 * mebi

func wobbles(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
}

// DependsOnLaunch reports whether a new launch template or release can change the value.
func DependsOnLaunch(key autoscaler.Key) bool {
	name := corev1.ResourceName(key.Name)
	return key.Kind == autoscaler.Resource && (name == corev1.ResourceCPU || name == corev1.ResourcePods || wobbles(name))
}

// Learn corrects m.Learned by what m.SampleNodes show.
func (m *Model) Learn(cfg *config.Config) {
	m.Learned = overlay(m.Learned)
	m.SampleNodes = slices.DeleteFunc(m.SampleNodes, m.hasLostDevice)
	if len(m.SampleNodes) > 0 {
		m.learnResources()
		m.learnTraits()
	}
	maps.DeleteFunc(m.Learned, func(key autoscaler.Key, _ string) bool { return !m.mayLearn(key, cfg) })
}

func (m *Model) witnessShows(key autoscaler.Key) bool {
	return slices.ContainsFunc(m.SampleNodes, func(n *corev1.Node) bool { return Shows(n, key) })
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
		return selfManaged && (cfg.Sync.LearnTaints.Match(key.Name) || slices.ContainsFunc(cfg.Pools, func(p config.Pool) bool {
			return slices.ContainsFunc(p.Tolerations, func(t corev1.Toleration) bool { return t.Key == key.Name })
		}))
	default:
		return key.Kind == autoscaler.Resource
	}
}

func (m *Model) learnResources() {
	largest := corev1.ResourceList{}
	for _, node := range m.SampleNodes {
		for name, quantity := range m.testimony(node) {
			if known, ok := largest[name]; !ok || quantity.Cmp(known) > 0 {
				largest[name] = quantity
			}
		}
	}
	for name, quantity := range largest {
		key := autoscaler.ResourceKey(name)
		_, expected := m.Derived[key]
		known, err := fit.ParseQuantity(m.Learned[key])
		switch difference := quantity.Value() - known.Value(); {
		case quantity.IsZero() && !expected:
			delete(m.Learned, key)
		case err == nil && wobbles(name) && -wobble <= difference && difference <= wobble:
		default:
			m.Learned[key] = quantity.String()
		}
	}
}

// testimony returns the resources that a node can be believed about. A zero in it means that there is none.
func (m *Model) testimony(node *corev1.Node) corev1.ResourceList {
	told := corev1.ResourceList{}
	for name, quantity := range node.Status.Allocatable {
		if DependsOnLaunch(autoscaler.ResourceKey(name)) && quantity.Sign() > 0 {
			told[name] = quantity
		}
	}
	// Capacity counts a sick device and allocatable does not. A plugin that is down reports zero, which says nothing.
	for name, quantity := range node.Status.Capacity {
		if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) || fit.IsExtended(name) && quantity.Sign() > 0 {
			told[name] = quantity
		}
	}
	for _, vendor := range accelerator.Vendors {
		// A plugin may split or share a GPU under other names of the same vendor.
		if vendor.Cores == "" {
			m.judgeGPUs(told, vendor.Device)
		}
	}
	return told
}

// judgeGPUs corrects a node's testimony on one vendor's devices.
func (m *Model) judgeGPUs(told corev1.ResourceList, gpu corev1.ResourceName) {
	if countOfVendor(told, gpu) == 0 {
		return
	}
	if _, offersWhole := told[gpu]; !offersWhole {
		told[gpu] = resource.Quantity{}
	}
	// The plugin is up, so what it no longer offers is gone.
	for key := range m.Learned {
		name := corev1.ResourceName(key.Name)
		if _, offered := told[name]; key.Kind == autoscaler.Resource && sameVendor(name, gpu) && !offered {
			told[name] = resource.Quantity{}
		}
	}
}

// hasLostDevice reports whether a node offers fewer accelerators than its machine has, with nothing
// made of the rest. One has then fallen off the bus, and the node is no guide to the next.
func (m *Model) hasLostDevice(node *corev1.Node) bool {
	t := m.Group.Type()
	if t == nil {
		return false
	}
	for device, installed := range t.Accelerators {
		offered := node.Status.Capacity[device]
		// Neuron cores may be paired by design, and are no other use of a device.
		split := device == accelerator.NeuronCore || device != accelerator.Neuron && countOfVendor(node.Status.Capacity, device) > 1
		if offered.Sign() > 0 && offered.Value() < installed && !split {
			return true
		}
	}
	return false
}

func sameVendor(a, b corev1.ResourceName) bool { return path.Dir(string(a)) == path.Dir(string(b)) }

func countOfVendor(resources corev1.ResourceList, device corev1.ResourceName) int {
	count := 0
	for name, quantity := range resources {
		if sameVendor(name, device) && quantity.Sign() > 0 {
			count++
		}
	}
	return count
}

func (m *Model) learnTraits() {
	shared := agreed(m.SampleNodes, m.awaitsPlugin)
	// Nodes whose plugins are all still to come cannot show that a label has gone.
	conclusive := slices.ContainsFunc(m.SampleNodes, func(n *corev1.Node) bool { return !m.awaitsPlugin(n) })
	maps.DeleteFunc(m.Learned, func(key autoscaler.Key, _ string) bool {
		return key.Kind != autoscaler.Resource && (conclusive || m.witnessShows(key))
	})
	maps.Copy(m.Learned, shared)
}

// awaitsPlugin reports whether the node has accelerators but offers nothing of their vendor's.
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
