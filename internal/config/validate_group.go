package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodewake/nodewake/internal/autoscaler"
)

// EKS's limits on a node group.
const (
	maxGroupKeyLength = 63
	maxTagKeyLength   = 128
	maxTagValueLength = 256
	// MaxGroupTags leaves room for the two tags that mark a group as the provisioner's.
	MaxGroupTags   = 48
	maxGroupTaints = 50
)

func (p *Pool) validateGroupLabels(at *field.Path) field.ErrorList {
	labels := p.selectorLabels()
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

func (p *Pool) validateExtraLabels(at *field.Path) field.ErrorList {
	labels := p.Provision.Labels
	errs := metavalidation.ValidateLabels(labels, at)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if selected, ok := p.NodeSelector[key]; ok && selected != labels[key] {
			errs = append(errs, field.Invalid(at.Key(key), labels[key], "the pool's nodeSelector wants "+selected))
		} else if why := groupLabelProblem(key, labels[key]); why != "" {
			errs = append(errs, field.Invalid(at.Key(key), labels[key], why))
		}
	}
	return errs
}

var reservedTag = regexp.MustCompile(`(?i)^(aws:|eks:|nodewake\.io/|k8s\.io/cluster-autoscaler/)`)

// IsReservedTag reports whether a tag's key belongs to AWS, the autoscaler or nodewake.
func IsReservedTag(key string) bool { return reservedTag.MatchString(key) }

func validateTags(tags map[string]string, at *field.Path) field.ErrorList {
	if len(tags) > MaxGroupTags {
		return field.ErrorList{field.TooMany(at, len(tags), MaxGroupTags)}
	}
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		switch {
		case key == "" || utf8.RuneCountInString(key) > maxTagKeyLength:
			errs = append(errs, field.Invalid(at, key, fmt.Sprintf("EKS takes a key of 1 to %d characters", maxTagKeyLength)))
		case utf8.RuneCountInString(tags[key]) > maxTagValueLength:
			errs = append(errs, field.TooLongCharacters(at.Key(key), tags[key], maxTagValueLength))
		case IsReservedTag(key):
			errs = append(errs, field.Invalid(at, key, "tags with this prefix belong to AWS, the autoscaler or nodewake"))
		}
	}
	return errs
}
