package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// DefaultStartTimeout is also how long the autoscaler waits for a node by default.
const DefaultStartTimeout = 15 * time.Minute

// Wake holds the settings for steering the autoscaler.
type Wake struct {
	Enabled *bool `json:"enabled,omitempty"`
}

// IsEnabled is true unless the config turns waking off.
func (w Wake) IsEnabled() bool { return w.Enabled == nil || *w.Enabled }

// CapacityType says how instances are bought, in EKS's spelling.
type CapacityType string

// The capacity types.
const (
	OnDemand      CapacityType = "ON_DEMAND"
	Spot          CapacityType = "SPOT"
	CapacityBlock CapacityType = "CAPACITY_BLOCK"
)

// Preference selects a group if every field that is set matches. A field matches if any of its values does.
type Preference struct {
	CapacityTypes []CapacityType `json:"capacityTypes,omitempty"`
	InstanceTypes Globs          `json:"instanceTypes,omitempty"`
	Groups        Globs          `json:"groups,omitempty"`
}

// Preferences is an order of groups, best first.
type Preferences []Preference

// Rank returns the index of the first entry that selects a group. A group that none selects comes last.
func (ps Preferences) Rank(group string, instanceTypes []string, capacityType CapacityType) int {
	for i, p := range ps {
		if (p.CapacityTypes == nil || slices.Contains(p.CapacityTypes, capacityType)) &&
			(p.InstanceTypes == nil || slices.ContainsFunc(instanceTypes, p.InstanceTypes.Match)) &&
			(p.Groups == nil || p.Groups.Match(group)) {
			return i
		}
	}
	return len(ps)
}

// Preferences returns the order in which the pool's groups are tried. It is empty if the pool has none.
func (p *Pool) Preferences() Preferences {
	if len(p.Prefer) == 0 && p.Provision != nil {
		return p.Provision.preferences()
	}
	return p.Prefer
}

// Duration is a length of time such as 90s or 2m. It may be empty.
type Duration string

// Value is 0 for an empty duration.
func (d Duration) Value() time.Duration {
	value, _ := time.ParseDuration(string(d)) // The config has been checked.
	return value
}

// StartLimit is the pool's startTimeout, or the default. The pool may be nil.
func (p *Pool) StartLimit() time.Duration {
	if p == nil {
		return DefaultStartTimeout
	}
	return cmp.Or(p.StartTimeout.Value(), DefaultStartTimeout)
}

func (p *Pool) validateWake(at *field.Path) field.ErrorList {
	errs := slices.Concat(p.IdleTimeout.validate(at.Child("idleTimeout")), p.StartTimeout.validate(at.Child("startTimeout")))
	if p.IdleTimeout != "" && len(p.NodeSelector) == 0 {
		errs = append(errs, field.Required(at.Child("nodeSelector"), "idleTimeout applies to the groups that the selector finds"))
	}
	for i, preference := range p.Prefer {
		errs = append(errs, preference.validate(at.Child("prefer").Index(i))...)
	}
	return errs
}

func (d Duration) validate(at *field.Path) field.ErrorList {
	if d != "" && d.Value() < time.Second {
		return field.ErrorList{field.Invalid(at, d, "must be a duration of at least 1s, with a unit, such as 90s, 2m or 1h30m")}
	}
	return nil
}

func (p Preference) validate(at *field.Path) field.ErrorList {
	if len(p.CapacityTypes)+len(p.InstanceTypes)+len(p.Groups) == 0 {
		return field.ErrorList{field.Required(at, "give capacityTypes, instanceTypes or groups")}
	}
	errs := slices.Concat(
		notEmpty(at.Child("capacityTypes"), p.CapacityTypes),
		notEmpty(at.Child("instanceTypes"), p.InstanceTypes),
		notEmpty(at.Child("groups"), p.Groups),
		p.InstanceTypes.validate(at.Child("instanceTypes")),
		p.Groups.validate(at.Child("groups")),
	)
	for i, glob := range p.InstanceTypes {
		// Every instance type is in lower case and has a dot, so "g6" or "G6.*" would silently select no group.
		if text := string(glob); glob.valid() && (text != strings.ToLower(text) || !strings.ContainsAny(text, ".*?")) {
			errs = append(errs, field.Invalid(at.Child("instanceTypes").Index(i), glob,
				"matches no instance type: give one such as g6.xlarge, or a whole family as g6.*"))
		}
	}
	for i, capacityType := range p.CapacityTypes {
		errs = append(errs, oneOf(at.Child("capacityTypes").Index(i), capacityType, Spot, OnDemand, CapacityBlock)...)
	}
	return errs
}
