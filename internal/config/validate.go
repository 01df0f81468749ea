package config

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodewake/nodewake/internal/autoscaler"
)

func (c *Config) validate() field.ErrorList {
	sync := field.NewPath("sync")
	errs := slices.Concat(
		oneOf(field.NewPath("apiVersion"), c.APIVersion, APIVersion),
		oneOf(field.NewPath("kind"), c.Kind, Kind),
		oneOf(field.NewPath("mode"), c.Mode, Enforce, Audit),
		c.Sync.LearnLabels.validate(sync.Child("learnLabels")),
		c.Sync.LearnTaints.validate(sync.Child("learnTaints")),
		c.Sync.Exclude.validate(sync.Child("exclude")),
	)
	for i := range c.Pools {
		pool, at := &c.Pools[i], field.NewPath("pools").Index(i)
		if c.Pool(pool.Name) != pool {
			errs = append(errs, field.Duplicate(at.Child("name"), pool.Name))
		}
		errs = append(errs, pool.validate(at)...)
	}
	return errs
}

func (p *Pool) validate(at *field.Path) field.ErrorList {
	errs := slices.Concat(
		invalid(at.Child("name"), p.Name, validation.IsValidLabelValue),
		metavalidation.ValidateLabels(p.NodeSelector, at.Child("nodeSelector")),
		oneOf(at.Child("placement"), p.Placement, Required, Preferred),
		oneOf(at.Child("failurePolicy"), p.FailurePolicy, Ignore, Fail),
		p.validateWake(at),
	)
	switch p.Name {
	case "":
		errs = append(errs, field.Required(at.Child("name"), ""))
	case NoPool:
		errs = append(errs, field.Invalid(at.Child("name"), p.Name, "this name is reserved for opting out"))
	}
	for i := range p.Match {
		errs = append(errs, p.Match[i].validate(at.Child("match").Index(i))...)
	}
	for i, toleration := range p.Tolerations {
		errs = append(errs, validateToleration(toleration, at.Child("tolerations").Index(i))...)
	}
	if p.FailurePolicy == Fail && !p.matchesByResourcesAlone() {
		errs = append(errs, field.Invalid(at.Child("failurePolicy"), p.FailurePolicy,
			"only a pool that is matched by resources alone may fail closed"))
	}
	if p.Provision != nil {
		errs = append(errs, p.validateProvision(at)...)
	}
	return errs
}

func (p *Pool) matchesByResourcesAlone() bool {
	return len(p.Match) > 0 && !slices.ContainsFunc(p.Match, func(m Match) bool {
		return !slices.Equal(m.Fields(), []string{"resources"})
	})
}

func (m *Match) validate(at *field.Path) field.ErrorList {
	if len(m.Fields()) == 0 {
		return field.ErrorList{field.Required(at, "give at least one field; podSelector: {} matches every pod")}
	}
	return slices.Concat(
		notEmpty(at.Child("resources"), m.Resources),
		notEmpty(at.Child("namespaces"), m.Namespaces),
		m.Resources.validate(at.Child("resources")),
		m.Namespaces.validate(at.Child("namespaces")),
		m.NamespaceSelector.compile(at.Child("namespaceSelector")),
		m.PodSelector.compile(at.Child("podSelector")),
		validateClasses(at.Child("priorityClasses"), m.PriorityClasses),
		validateClasses(at.Child("runtimeClasses"), m.RuntimeClasses),
		validateClasses(at.Child("deviceClasses"), m.DeviceClasses),
	)
}

func validateClasses(at *field.Path, names []string) field.ErrorList {
	errs := notEmpty(at, names)
	for i, name := range names {
		errs = append(errs, invalid(at.Index(i), name, validation.IsDNS1123Subdomain)...)
	}
	return errs
}

func (gs Globs) validate(at *field.Path) field.ErrorList {
	var errs field.ErrorList
	for i, g := range gs {
		if !g.valid() {
			errs = append(errs, field.Invalid(at.Index(i), g, "not a name or a glob: use letters, digits, . _ - / and the wildcards * ? [a-z]"))
		}
	}
	return errs
}

func (s *Selector) compile(at *field.Path) field.ErrorList {
	if s == nil {
		return nil
	}
	if errs := metavalidation.ValidateLabelSelector(&s.LabelSelector, metavalidation.LabelSelectorValidationOptions{}, at); len(errs) > 0 {
		return errs
	}
	var err error
	if s.compiled, err = metav1.LabelSelectorAsSelector(&s.LabelSelector); err != nil {
		return field.ErrorList{field.Invalid(at, s.LabelSelector, err.Error())}
	}
	return nil
}

// validateToleration applies the API server's rules, because it would reject a pod that got an invalid toleration.
func validateToleration(t corev1.Toleration, at *field.Path) field.ErrorList {
	var errs field.ErrorList
	refuse := func(name, value, why string) { errs = append(errs, field.Invalid(at.Child(name), value, why)) }
	if t.Key != "" {
		errs = append(errs, invalid(at.Child("key"), t.Key, validation.IsQualifiedName)...)
	} else if t.Operator != corev1.TolerationOpExists {
		refuse("operator", string(t.Operator), "must be Exists when there is no key")
	}
	if autoscaler.IsStartupTaint(t.Key) {
		refuse("key", t.Key, "a pod that tolerates a start-up taint lands on nodes that are not ready for it")
	}
	if t.Operator != "" {
		errs = append(errs, oneOf(at.Child("operator"), t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)...)
	}
	if t.Operator == corev1.TolerationOpExists && t.Value != "" {
		refuse("value", t.Value, "must be empty when the operator is Exists")
	}
	errs = append(errs, invalid(at.Child("value"), t.Value, validation.IsValidLabelValue)...)
	if t.Effect != "" {
		errs = append(errs, oneOf(at.Child("effect"), t.Effect,
			corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)...)
	}
	if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
		refuse("effect", string(t.Effect), "must be NoExecute when tolerationSeconds is set")
	}
	return errs
}

func oneOf[T ~string](at *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(at, value, allowed)}
}

func invalid(at *field.Path, value string, check func(string) []string) field.ErrorList {
	if problems := check(value); len(problems) > 0 {
		return field.ErrorList{field.Invalid(at, value, strings.Join(problems, "; "))}
	}
	return nil
}

func notEmpty[T any](at *field.Path, list []T) field.ErrorList {
	if list != nil && len(list) == 0 {
		return field.ErrorList{field.Required(at, "an empty list matches nothing; give a value or leave the field out")}
	}
	return nil
}
