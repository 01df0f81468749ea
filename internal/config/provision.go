package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
)

// Marks that the provisioner puts on nodes, and that a pool may therefore not use.
const (
	// BalanceLabel has one value for the zones of one pool and size.
	BalanceLabel = "nodewake.io/balance-group"
	// ClosingTaint keeps pods off a group that is about to be deleted.
	ClosingTaint = "nodewake.io/closing"
)

// MaxBehaviorSpan is the longest window or period of a behavior.
const MaxBehaviorSpan = 24 * time.Hour

// Provision asks nodewake to create a pool's node groups.
type Provision struct {
	From             Glob                                           `json:"from"`
	PerZone          *bool                                          `json:"perZone,omitempty"`
	InstanceFamily   string                                         `json:"instanceFamily,omitempty"`
	Resources        SizeRange                                      `json:"resources,omitzero"`
	MinNodes         int32                                          `json:"minNodes,omitempty"`
	MaxNodesPerGroup int32                                          `json:"maxNodesPerGroup"`
	Behavior         *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior,omitempty"`
}

// IsPerZone reports whether each zone gets a group of its own.
func (p *Provision) IsPerZone() bool { return p.PerZone == nil || *p.PerZone }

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

// GroupLabels returns the labels that a provisioned group needs for the pool's selector to find it.
func (p *Pool) GroupLabels() map[string]string {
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
			taint.Value = "true"
		}
		if t.Key != "" && !autoscaler.IsPassingTaint(t.Key) && !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			taints = append(taints, taint)
		}
	}
	return taints
}
