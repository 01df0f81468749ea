package config

import (
	"encoding/json"
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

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
		var quantity resource.Quantity
		if err := quantity.UnmarshalJSON(text); err != nil {
			return fmt.Errorf("provision.resources: %s: %s is not a quantity such as 2, 500m or 8Gi", name, text)
		}
		(*q)[name] = quantity
	}
	return nil
}

func (p *Pool) validateProvision(pool *field.Path) field.ErrorList {
	var errs field.ErrorList
	at := pool.Child("provision")
	if !p.Provision.From.valid() {
		errs = append(errs, field.Invalid(at.Child("from"), p.Provision.From, "name the node group to copy, or give a glob"))
	}
	if p.Provision.MaxNodesPerGroup < 1 {
		errs = append(errs, field.Required(at.Child("maxNodesPerGroup"), "must be 1 or more"))
	}
	return errs
}
