package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
)

// Marks that the provisioner puts on nodes, and that a pool may therefore not use.
const (
	// BalanceLabel has one value for the zones of one pool, size and capacity type.
	BalanceLabel = "nodewake.io/balance-group"
	// ClosingTaint keeps pods off a group that is about to be deleted.
	ClosingTaint = "nodewake.io/closing"
)

// AnyTaintValue is the value of a group's taint if the pool's toleration allows any.
const AnyTaintValue = "true"

// MaxBehaviorSpan is the longest window or period of a behavior.
const MaxBehaviorSpan = 24 * time.Hour

// Provision asks nodewake to create a pool's node groups.
type Provision struct {
	From             Glob                                           `json:"from"`
	PerZone          *bool                                          `json:"perZone,omitempty"`
	InstanceFamily   OneOrMany                                      `json:"instanceFamily,omitempty"`
	CapacityType     OneOrMany                                      `json:"capacityType,omitempty"`
	Labels           map[string]string                              `json:"labels,omitempty"`
	Tags             map[string]string                              `json:"tags,omitempty"`
	Resources        SizeRange                                      `json:"resources,omitzero"`
	MinNodes         int32                                          `json:"minNodes,omitempty"`
	MaxNodesPerGroup int32                                          `json:"maxNodesPerGroup"`
	Behavior         *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior,omitempty"`
}

// IsPerZone reports whether each zone gets a group of its own.
func (p *Provision) IsPerZone() bool { return p.PerZone == nil || *p.PerZone }

// preferences orders the pool's choices, capacity type first. It is empty if there is only one.
func (p *Provision) preferences() Preferences {
	var preferences Preferences
	for i := range max(len(p.CapacityType), 1) {
		for j := range max(len(p.InstanceFamily), 1) {
			var preference Preference
			if len(p.CapacityType) > 1 {
				preference.CapacityTypes = []CapacityType{CapacityType(p.CapacityType[i])}
			}
			if len(p.InstanceFamily) > 1 {
				preference.InstanceTypes = Globs{Glob(p.InstanceFamily[j] + ".*")}
			}
			preferences = append(preferences, preference)
		}
	}
	if len(preferences) == 1 {
		return nil
	}
	return preferences
}

// OneOrMany is a list, the best first. A config may give a single value in its place.
type OneOrMany []string

// UnmarshalJSON implements json.Unmarshaler.
func (list *OneOrMany) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) != nil {
		return json.Unmarshal(data, (*[]string)(list))
	}
	if one != "" {
		*list = OneOrMany{one}
	}
	return nil
}

// SizeRange gives a pool's smallest and largest node.
type SizeRange struct {
	Requests Quantities `json:"requests,omitempty"`
	Limits   Quantities `json:"limits,omitempty"`
}

// Quantities is a resource list whose parse errors name the resource.
type Quantities corev1.ResourceList

// UnmarshalJSON implements json.Unmarshaler.
func (q *Quantities) UnmarshalJSON(data []byte) error {
	var raw map[corev1.ResourceName]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	*q = Quantities{}
	for name, text := range raw {
		quantity, err := fit.ParseJSONQuantity(text)
		if err != nil {
			return fmt.Errorf("provision.resources: %s: %w", name, err)
		}
		(*q)[name] = quantity
	}
	return nil
}

// inherentLabels are the same on every size of a pool, and nodes have them without being told.
var inherentLabels = []string{corev1.LabelOSStable, corev1.LabelArchStable, autoscaler.LabelCapacityType}

// GroupLabels returns the labels that the config gives a provisioned group.
func (p *Pool) GroupLabels() map[string]string {
	return labels.Merge(p.Provision.Labels, p.selectorLabels())
}

// selectorLabels returns the labels that a provisioned group needs for the pool's selector to find it.
func (p *Pool) selectorLabels() map[string]string {
	labels := maps.Clone(p.NodeSelector)
	maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(inherentLabels, key) })
	return labels
}

// GroupTaints returns a taint for each toleration that has a key, unless that key tells of a node's state.
func (p *Pool) GroupTaints() []corev1.Taint {
	var taints []corev1.Taint
	for _, t := range p.Tolerations {
		taint := corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}
		if t.Effect == "" {
			taint.Effect = corev1.TaintEffectNoSchedule
		}
		if t.Operator == corev1.TolerationOpExists {
			// The autoscaler overlooks a node group's taint that has no value.
			taint.Value = AnyTaintValue
		}
		if t.Key != "" && !autoscaler.IsPassingTaint(t.Key) &&
			!slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			taints = append(taints, taint)
		}
	}
	return taints
}
