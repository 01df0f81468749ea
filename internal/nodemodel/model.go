// Package nodemodel works out what a node of a group offers, from what is declared, learned and derived.
package nodemodel

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
)

// Source is where a value came from.
type Source string

// The sources of the values that nodewake writes, strongest first.
const (
	Declared Source = "declared"
	Learned  Source = "learned"
	Derived  Source = "derived"
	// Configured values come from a pool in the config, and say nothing about the node.
	Configured Source = "configured"
)

// Values holds facts about a node, each in the form of a tag's value.
type Values map[autoscaler.Key]string

func (v Values) setLabels(labels map[string]string) {
	for name, value := range labels {
		v[autoscaler.LabelKey(name)] = value
	}
}

func (v Values) setCount(name corev1.ResourceName, n int64) {
	v[autoscaler.ResourceKey(name)] = resource.NewQuantity(n, resource.DecimalSI).String()
}

func (v Values) setBytes(name corev1.ResourceName, n int64) {
	v[autoscaler.ResourceKey(name)] = resource.NewQuantity(n, resource.BinarySI).String()
}

// quantity returns the amount of a resource, and whether there is a value for it.
func (v Values) quantity(name corev1.ResourceName) (resource.Quantity, bool) {
	quantity, err := fit.ParseQuantity(v[autoscaler.ResourceKey(name)])
	return quantity, err == nil
}

// Model is what is known of a group's nodes, by source.
type Model struct {
	Group                      *cloud.Group
	Declared, Learned, Derived Values
	// Malformed holds the node-template tags on the node group whose values cannot be used.
	Malformed Values
	// Foreign holds the node-template tags that someone else put on the ASG.
	Foreign Values
	// SettledNodes were launched with the group's current settings, and have had time to start their plugins.
	SettledNodes []*corev1.Node
	// SampleNodes are the settled nodes that are healthy and of the modelled type. Values are learned from them.
	SampleNodes []*corev1.Node
	// ShedTaints lists, in order, the keys of declared taints that a node was seen to lose.
	ShedTaints []string
	// Flags are the autoscaler's, or nil.
	Flags autoscaler.Flags
	// Pools are those of the config, or nil.
	Pools []config.Pool
}

// New models a group from what AWS says about it.
func New(g *cloud.Group) *Model {
	m := &Model{Group: g, Derived: derive(g)}
	m.Declared, m.Malformed = declare(g)
	return m
}

// Value returns the strongest value that nodewake itself has for a key.
func (m *Model) Value(key autoscaler.Key) (string, Source) {
	if value, ok := m.Declared[key]; ok {
		return value, Declared
	}
	if value, ok := m.Learned[key]; ok {
		return value, Learned
	}
	return m.Derived[key], Derived
}

// Keys lists the keys that Value knows, in no order.
func (m *Model) Keys() []autoscaler.Key {
	return slices.Collect(maps.Keys(overlay(m.Derived, m.Learned, m.Declared)))
}

// Node returns what a real node of the group offers.
func (m *Model) Node() fit.Node {
	g := m.Group
	node := fit.Node{Labels: map[string]string{}, Allocatable: corev1.ResourceList{}}
	for key, value := range overlay(hardware(g), m.plausibleForeign(), identity(g), m.Derived, m.sharedBySamples(), m.Learned, m.Declared) {
		switch key.Kind {
		case autoscaler.Label:
			node.Labels[key.Name] = value
		case autoscaler.Taint:
			if taint, ok := autoscaler.ParseTaint(key.Name, value); ok {
				node.Taints = append(node.Taints, taint)
			}
		case autoscaler.Resource:
			if quantity, err := fit.ParseQuantity(value); err == nil && quantity.Sign() > 0 {
				node.Allocatable[corev1.ResourceName(key.Name)] = quantity
			}
		}
	}
	// A tag holds one effect for a key, but a node holds them all.
	node.Taints = lasting(slices.DeleteFunc(append(node.Taints, Shadowed(g)...), func(t corev1.Taint) bool {
		return m.Sheds(t.Key) && !m.mayKeep(t)
	}))
	if len(g.Zones) > 1 {
		node.Zones = slices.SortedFunc(slices.Values(g.Zones), func(a, b fit.Zone) int { return cmp.Compare(a.Name, b.Name) })
		maps.DeleteFunc(node.Labels, func(key, _ string) bool { return fit.IsZoneLabel(key) })
	}
	return node
}

// plausibleForeign returns the foreign tags that could be true.
func (m *Model) plausibleForeign() Values {
	values := maps.Clone(m.Foreign)
	maps.DeleteFunc(values, func(key autoscaler.Key, _ string) bool {
		// EKS knows every taint of a kubelet that it configures.
		if key.Kind == autoscaler.Taint && !m.Group.CustomKubelet() {
			return true
		}
		return len(m.SampleNodes) > 0 && !anyShows(m.SampleNodes, key)
	})
	return values
}

// sharedBySamples returns the labels and taints that all sample nodes have. They are true now, but are not kept as tags.
func (m *Model) sharedBySamples() Values {
	shared := commonTraits(m.SampleNodes, nil)
	if !m.Group.CustomKubelet() {
		maps.DeleteFunc(shared, func(key autoscaler.Key, _ string) bool { return key.Kind == autoscaler.Taint })
	}
	return shared
}

// Shows reports whether a node has the label, taint or resource.
func Shows(node *corev1.Node, key autoscaler.Key) bool {
	switch key.Kind {
	case autoscaler.Label:
		_, ok := node.Labels[key.Name]
		return ok
	case autoscaler.Taint:
		return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key.Name })
	default:
		quantity := node.Status.Capacity[corev1.ResourceName(key.Name)]
		return quantity.Sign() > 0
	}
}

func anyShows(nodes []*corev1.Node, key autoscaler.Key) bool {
	return slices.ContainsFunc(nodes, func(n *corev1.Node) bool { return Shows(n, key) })
}

// allShow is false if there are no nodes.
func allShow(nodes []*corev1.Node, key autoscaler.Key) bool {
	return len(nodes) > 0 && !slices.ContainsFunc(nodes, func(n *corev1.Node) bool { return !Shows(n, key) })
}

// overlay merges values. Later ones win.
func overlay(layers ...Values) Values {
	merged := Values{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}
