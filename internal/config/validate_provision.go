package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodewake/nodewake/internal/accelerator"
)

// sizeResources are the resources in EC2's description of an instance type.
var sizeResources = append([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, accelerator.CountedByEC2()...)

// maxFamilies is far more than the default quota of node groups leaves room for.
const maxFamilies = 20

var (
	familySyntax       = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)?$`)
	capacityTypeSyntax = regexp.MustCompile(`^(SPOT|ON_DEMAND)$`)
)

func (p *Pool) validateProvision(pool *field.Path) field.ErrorList {
	return slices.Concat(
		p.Provision.validate(pool.Child("provision")),
		p.validateGroupLabels(pool.Child("nodeSelector")),
		p.validateExtraLabels(pool.Child("provision", "labels")),
		p.validateGroupTaints(pool.Child("tolerations")),
	)
}

func (p *Provision) validate(at *field.Path) field.ErrorList {
	errs := p.Resources.validate(at.Child("resources"))
	if !p.From.valid() {
		errs = append(errs, field.Invalid(at.Child("from"), p.From, "name the node group to copy, or give a glob"))
	}
	errs = append(errs, p.InstanceFamily.validate(at.Child("instanceFamily"), familySyntax,
		"give a family with no size, such as m5, g4dn or m7i-flex")...)
	errs = append(errs, p.CapacityType.validate(at.Child("capacityType"), capacityTypeSyntax, "give SPOT or ON_DEMAND")...)
	errs = append(errs, validateTags(p.Tags, at.Child("tags"))...)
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
		errs = append(errs, validateRules(b.ScaleUp, at.Child("behavior", "scaleUp"))...)
		errs = append(errs, validateRules(b.ScaleDown, at.Child("behavior", "scaleDown"))...)
	}
	return errs
}

func (list OneOrMany) validate(at *field.Path, syntax *regexp.Regexp, hint string) field.ErrorList {
	if len(list) > maxFamilies {
		return field.ErrorList{field.TooMany(at, len(list), maxFamilies)}
	}
	var errs field.ErrorList
	if list != nil && len(list) == 0 {
		errs = append(errs, field.Required(at, hint+", or leave the field out"))
	}
	for i, value := range list {
		if !syntax.MatchString(value) {
			errs = append(errs, field.Invalid(at, value, hint))
		} else if slices.Contains(list[:i], value) {
			errs = append(errs, field.Duplicate(at, value))
		}
	}
	return errs
}

func (r SizeRange) validate(at *field.Path) field.ErrorList {
	errs := slices.Concat(r.Requests.validate(at.Child("requests")), r.Limits.validate(at.Child("limits")))
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		if limit, ok := r.Limits[name]; ok && limit.Cmp(r.Requests[name]) < 0 {
			request := r.Requests[name]
			errs = append(errs, field.Invalid(at.Child("requests").Key(string(name)), request.String(),
				"must not exceed the limit of "+limit.String()))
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
	checkSeconds := func(at *field.Path, seconds, least int32) {
		if most := int32(MaxBehaviorSpan.Seconds()); seconds < least || seconds > most {
			errs = append(errs, field.Invalid(at, seconds, fmt.Sprintf("must be from %d to %d", least, most)))
		}
	}
	if window := rules.StabilizationWindowSeconds; window != nil {
		checkSeconds(at.Child("stabilizationWindowSeconds"), *window, 0)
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
		checkSeconds(at.Child("periodSeconds"), policy.PeriodSeconds, 1)
		if policy.Value < 1 {
			errs = append(errs, field.Invalid(at.Child("value"), policy.Value, "must be 1 or more"))
		}
	}
	return errs
}
