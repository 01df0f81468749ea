package nodemodel

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
)

// sizeTolerance is how far memory and disk may differ between nodes of one kind.
const sizeTolerance = 4 * mebi

func isMemoryOrDisk(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
}

// DependsOnLaunch is true for CPU, memory, pods and disk, which a new launch template or release can change.
func DependsOnLaunch(key autoscaler.Key) bool {
	name := corev1.ResourceName(key.Name)
	return key.Kind == autoscaler.Resource && (name == corev1.ResourceCPU || name == corev1.ResourcePods || isMemoryOrDisk(name))
}

// Learn updates m.Learned from the nodes that Observe found.
func (m *Model) Learn(cfg *config.Config) {
	m.Learned = overlay(m.Learned)
	if len(m.SampleNodes) > 0 {
		m.learnResources()
		m.learnTraits()
	}
	maps.DeleteFunc(m.Learned, func(key autoscaler.Key, _ string) bool { return !m.mayLearn(key, cfg) || m.isNoLongerOffered(key) })
}

// expected returns how much of a resource a node should have, going by AWS alone.
func (m *Model) expected(name corev1.ResourceName) resource.Quantity {
	quantity, ok := m.Derived.quantity(name)
	if !ok {
		quantity, _ = hardware(m.Group).quantity(name)
	}
	return quantity
}

func (m *Model) learnResources() {
	largest := corev1.ResourceList{}
	for _, node := range m.SampleNodes {
		for name, quantity := range m.observedResources(node) {
			if other, ok := largest[name]; !ok || quantity.Cmp(other) > 0 {
				largest[name] = quantity
			}
		}
	}
	for name, value := range largest {
		key, expected := autoscaler.ResourceKey(name), m.expected(name)
		known, isKnown := m.Learned.quantity(name)
		// Up to the expected value, what an earlier node had still counts. Otherwise one odd node would set
		// a tag so low that the group never got another node to correct it.
		floor := expected
		if known.Cmp(expected) <= 0 {
			floor = known
		}
		if isKnown && value.Cmp(floor) < 0 {
			value = floor
		}
		switch difference := value.Value() - known.Value(); {
		case value.IsZero() && expected.IsZero():
			delete(m.Learned, key)
		case !isKnown || !isMemoryOrDisk(name) || max(difference, -difference) > sizeTolerance:
			m.Learned[key] = value.String()
		}
	}
}

// observedResources returns what a node reliably shows. A zero in the result means that the node has none.
func (m *Model) observedResources(node *corev1.Node) corev1.ResourceList {
	observed := corev1.ResourceList{}
	for name, quantity := range node.Status.Allocatable {
		if DependsOnLaunch(autoscaler.ResourceKey(name)) && quantity.Sign() > 0 {
			observed[name] = quantity
		}
	}
	// Capacity counts an unhealthy device and allocatable does not. A plugin that is down reports zero, so zero is ignored.
	for name, quantity := range node.Status.Capacity {
		if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) || fit.IsExtended(name) && quantity.Sign() > 0 {
			observed[name] = quantity
		}
	}
	if m.awaitsMIG(node) {
		delete(observed, accelerator.NvidiaGPU)
	}
	for _, vendor := range accelerator.Vendors {
		if vendor.Cores == "" && countOfVendor(observed, vendor.Device) > 0 {
			m.addZerosForGPUs(observed, vendor.Device)
		}
	}
	return observed
}

// addZerosForGPUs is for a node whose GPU plugin is up. A plugin may split or share GPUs under other names,
// so the node has none of the vendor's resources that it does not list.
func (m *Model) addZerosForGPUs(observed corev1.ResourceList, gpu corev1.ResourceName) {
	names := []corev1.ResourceName{gpu}
	for key := range m.Learned {
		if name := corev1.ResourceName(key.Name); key.Kind == autoscaler.Resource && accelerator.DeviceOf(name) == gpu {
			names = append(names, name)
		}
	}
	for _, name := range names {
		if _, listed := observed[name]; !listed {
			observed[name] = resource.Quantity{}
		}
	}
}

// isNoLongerOffered is true for a resource that stands for no hardware, and that the next node cannot be expected
// to have: no settled node offers it, or the newest has never listed it. Someone may have patched it onto one node.
func (m *Model) isNoLongerOffered(key autoscaler.Key) bool {
	name := corev1.ResourceName(key.Name)
	if key.Kind != autoscaler.Resource || DependsOnLaunch(key) || m.isHardware(name) || len(m.SettledNodes) == 0 {
		return false
	}
	newest := NewestCreation(m.SettledNodes)
	return m.Lacks(name) || !slices.ContainsFunc(m.SettledNodes, func(n *corev1.Node) bool {
		_, listed := n.Status.Capacity[name]
		return listed && n.CreationTimestamp.Time.Equal(newest)
	})
}
