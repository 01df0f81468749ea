package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
)

// EKS's limits on a node group.
const (
	maxGroupKeyLength = 63
	maxGroupTaints    = 50
)

// sizeResources are the resources in EC2's description of an instance type.
var sizeResources = append([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, accelerator.CountedByEC2()...)

var familySyntax = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)?$`)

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
		errs = append(errs, field.Invalid(at.Child("instanceFamily"), p.InstanceFamily,
			"give a family with no size, such as m5, g4dn or m7i-flex"))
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
		errs = append(errs, validateRules(b.ScaleUp, at.Child("behavior", "scaleUp"))...)
		errs = append(errs, validateRules(b.ScaleDown, at.Child("behavior", "scaleDown"))...)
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

func (p *Pool) validateGroupLabels(at *field.Path) field.ErrorList {
	labels := p.GroupLabels()
	if len(labels) == 0 {
		return field.ErrorList{field.Required(at, "a provisioned pool needs a label of its own, such as usage: "+p.Name)}
	}
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if why := groupLabelProblem(key, labels[key]); why != "" {
			errs = append(errs, field.Invalid(at.Key(key), labels[key], why))
		}
	}
	return errs
}

func groupLabelProblem(key, value string) string {
	domain, _, prefixed := strings.Cut(key, "/")
	under := func(parent string) bool { return prefixed && strings.HasSuffix("."+domain, "."+parent) }
	kubeletMaySet := key != corev1.LabelInstanceTypeStable &&
		(under(corev1.LabelNamespaceSuffixNode) || under(corev1.LabelNamespaceSuffixKubelet))
	switch {
	case len(key) > maxGroupKeyLength:
		return fmt.Sprintf("EKS takes a key of at most %d characters, its prefix included", maxGroupKeyLength)
	case value == "":
		return "EKS takes no empty label value"
	case key == BalanceLabel:
		return "the provisioner sets this label itself"
	case (under("kubernetes.io") || under("k8s.io")) && !kubeletMaySet, under("eks.amazonaws.com"):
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
			errs = append(errs, field.Invalid(key, t.Key,
				fmt.Sprintf("EKS takes a taint key of at most %d characters, its prefix included", maxGroupKeyLength)))
		case t.Key == ClosingTaint:
			errs = append(errs, field.Invalid(key, t.Key, "this taint keeps pods off a group that is being deleted"))
		}
	}
	// Leave room for the closing taint within EKS's limit.
	if count := len(p.GroupTaints()); count >= maxGroupTaints {
		errs = append(errs, field.TooMany(at, count, maxGroupTaints-1))
	}
	return errs
}
