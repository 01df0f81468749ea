package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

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

// EKS's limits on a node group.
const (
	maxGroupKeyLength = 63
	maxGroupTaints    = 50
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

// sizeResources are those that EC2 describes an instance type by.
var sizeResources = []corev1.ResourceName{
	corev1.ResourceCPU, corev1.ResourceMemory,
	autoscaler.NvidiaGPU, "amd.com/gpu", "habana.ai/gaudi", "aws.amazon.com/neuron", "aws.amazon.com/neuroncore",
}

// inherentLabels are the same on every size of a pool, and nodes have them without being told.
var inherentLabels = []string{corev1.LabelOSStable, corev1.LabelArchStable, autoscaler.LabelCapacityType}

var familySyntax = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)?$`)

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

func (p *Pool) validateProvision(pool *field.Path) field.ErrorList {
	return slices.Concat(
		p.Provision.validate(pool.Child("provision")),
		p.validateGroupLabels(pool.Child("nodeSelector")),
		p.validateGroupTaints(pool.Child("tolerations")),
	)
}

func (p *Provision) validate(at *field.Path) field.ErrorList {
	errs := p.Resources.validate(at.Child("resources"))
	if !p.From.valid() {
		errs = append(errs, field.Invalid(at.Child("from"), p.From, "name the node group to copy, or give a glob"))
	}
	if p.InstanceFamily != "" && !familySyntax.MatchString(p.InstanceFamily) {
		errs = append(errs, field.Invalid(at.Child("instanceFamily"), p.InstanceFamily, "give a family with no size, such as m5, g4dn or m7i-flex"))
	}
	switch {
	case p.MaxNodesPerGroup < 1:
		errs = append(errs, field.Required(at.Child("maxNodesPerGroup"), "must be 1 or more"))
	case !p.IsPerZone() && p.MinNodes > p.MaxNodesPerGroup:
		errs = append(errs, field.Invalid(at.Child("minNodes"), p.MinNodes, "must not exceed maxNodesPerGroup when perZone is false"))
	}
	if p.MinNodes < 0 {
		errs = append(errs, field.Invalid(at.Child("minNodes"), p.MinNodes, "must not be negative"))
	}
	if b := p.Behavior; b != nil {
		errs = slices.Concat(errs, validateRules(b.ScaleUp, at.Child("behavior", "scaleUp")), validateRules(b.ScaleDown, at.Child("behavior", "scaleDown")))
	}
	return errs
}

func (r SizeRange) validate(at *field.Path) field.ErrorList {
	errs := slices.Concat(r.Requests.validate(at.Child("requests")), r.Limits.validate(at.Child("limits")))
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		if limit, ok := r.Limits[name]; ok && limit.Cmp(r.Requests[name]) < 0 {
			request := r.Requests[name]
			errs = append(errs, field.Invalid(at.Child("requests").Key(string(name)), request.String(), "must not exceed the limit of "+limit.String()))
		}
	}
	return errs
}

func (q Quantities) validate(at *field.Path) field.ErrorList {
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(q)) {
		errs = append(errs, oneOf(at, name, sizeResources...)...)
		if quantity := q[name]; quantity.Sign() < 0 {
			errs = append(errs, field.Invalid(at.Key(string(name)), quantity.String(), "must not be negative"))
		}
	}
	return errs
}

func validateRules(rules *autoscalingv2.HPAScalingRules, at *field.Path) field.ErrorList {
	if rules == nil {
		return nil
	}
	var errs field.ErrorList
	span := func(at *field.Path, seconds, least int32) {
		if most := int32(MaxBehaviorSpan.Seconds()); seconds < least || seconds > most {
			errs = append(errs, field.Invalid(at, seconds, fmt.Sprintf("must be from %d to %d", least, most)))
		}
	}
	if window := rules.StabilizationWindowSeconds; window != nil {
		span(at.Child("stabilizationWindowSeconds"), *window, 0)
	}
	if rules.SelectPolicy != nil {
		errs = append(errs, oneOf(at.Child("selectPolicy"), *rules.SelectPolicy,
			autoscalingv2.MaxChangePolicySelect, autoscalingv2.MinChangePolicySelect, autoscalingv2.DisabledPolicySelect)...)
	}
	if rules.Tolerance != nil {
		errs = append(errs, field.Forbidden(at.Child("tolerance"), "sizes follow pods, not a metric"))
	}
	for i, policy := range rules.Policies {
		at := at.Child("policies").Index(i)
		errs = append(errs, oneOf(at.Child("type"), policy.Type, autoscalingv2.PercentScalingPolicy, autoscalingv2.PodsScalingPolicy)...)
		span(at.Child("periodSeconds"), policy.PeriodSeconds, 1)
		if policy.Value < 1 {
			errs = append(errs, field.Invalid(at.Child("value"), policy.Value, "must be 1 or more"))
		}
	}
	return errs
}

func (p *Pool) validateGroupLabels(at *field.Path) field.ErrorList {
	labels := p.GroupLabels()
	if len(labels) == 0 {
		return field.ErrorList{field.Required(at, "a provisioned pool needs a label of its own, such as usage: "+p.Name)}
	}
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if why := groupLabelFault(key, labels[key]); why != "" {
			errs = append(errs, field.Invalid(at.Key(key), labels[key], why))
		}
	}
	return errs
}

func groupLabelFault(key, value string) string {
	domain, _, prefixed := strings.Cut(key, "/")
	under := func(parent string) bool { return prefixed && strings.HasSuffix("."+domain, "."+parent) }
	openToKubelets := key != corev1.LabelInstanceTypeStable && (under(corev1.LabelNamespaceSuffixNode) || under(corev1.LabelNamespaceSuffixKubelet))
	switch {
	case len(key) > maxGroupKeyLength:
		return fmt.Sprintf("EKS takes a key of at most %d characters, its prefix included", maxGroupKeyLength)
	case value == "":
		return "EKS takes no empty label value"
	case key == BalanceLabel:
		return "the provisioner sets this label itself"
	case (under("kubernetes.io") || under("k8s.io")) && !openToKubelets, under("eks.amazonaws.com"):
		return "a node group cannot set a label with this prefix"
	}
	if err := autoscaler.Check(autoscaler.LabelKey(key), value); err != nil {
		return err.Error()
	}
	return ""
}

func (p *Pool) validateGroupTaints(at *field.Path) field.ErrorList {
	var errs field.ErrorList
	for i, t := range p.Tolerations {
		switch key := at.Index(i).Child("key"); {
		case len(t.Key) > maxGroupKeyLength:
			errs = append(errs, field.Invalid(key, t.Key, fmt.Sprintf("EKS takes a taint key of at most %d characters, its prefix included", maxGroupKeyLength)))
		case t.Key == ClosingTaint:
			errs = append(errs, field.Invalid(key, t.Key, "this taint keeps pods off a group that is being deleted"))
		}
	}
	// One is kept for the closing taint.
	if count := len(p.GroupTaints()); count >= maxGroupTaints {
		errs = append(errs, field.TooMany(at, count, maxGroupTaints-1))
	}
	return errs
}
