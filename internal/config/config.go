// Package config reads, checks and reloads nodewake's configuration file.
package config

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The header of a config file.
const (
	APIVersion = "nodewake.io/v1alpha1"
	Kind       = "Config"
)

// NoPool is the pool label's value that opts out of routing.
const NoPool = "none"

// Config is a checked configuration. Get one from Parse, Load or Default, and do not change it.
type Config struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Cluster    string `json:"cluster,omitempty"`
	Mode       Mode   `json:"mode,omitempty"`
	Pools      []Pool `json:"pools"`
	Sync       Sync   `json:"sync,omitzero"`
	Wake       Wake   `json:"wake,omitzero"`
}

// Mode says whether nodewake acts or only reports.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce"
	Audit   Mode = "audit"
)

// Placement says whether a pool's pods must run on its nodes, or only prefer them.
type Placement string

// The placements: a nodeSelector, or preferred node affinity.
const (
	Required  Placement = "required"
	Preferred Placement = "preferred"
)

// FailurePolicy says what happens to a pool's pods while the webhook is unavailable.
type FailurePolicy string

// The failure policies, named as in a MutatingWebhookConfiguration.
const (
	Ignore FailurePolicy = "Ignore"
	Fail   FailurePolicy = "Fail"
)

// Pool is a set of nodes and the pods that belong on them.
type Pool struct {
	Name          string              `json:"name"`
	Match         []Match             `json:"match,omitempty"`
	NodeSelector  map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations   []corev1.Toleration `json:"tolerations,omitempty"`
	Placement     Placement           `json:"placement,omitempty"`
	Verify        *bool               `json:"verify,omitempty"`
	FailurePolicy FailurePolicy       `json:"failurePolicy,omitempty"`
	Prefer        Preferences         `json:"prefer,omitempty"`
	IdleTimeout   Duration            `json:"idleTimeout,omitempty"`
	StartTimeout  Duration            `json:"startTimeout,omitempty"`
	Provision     *Provision          `json:"provision,omitempty"`
}

// Verified reports whether a pin to the pool needs proof that the pod can run there.
func (p *Pool) Verified() bool { return p.Verify == nil || *p.Verify }

// Match selects a pod if every field that is set matches. A field matches if any of its values does.
type Match struct {
	Resources         Globs     `json:"resources,omitempty"`
	Namespaces        Globs     `json:"namespaces,omitempty"`
	NamespaceSelector *Selector `json:"namespaceSelector,omitempty"`
	PodSelector       *Selector `json:"podSelector,omitempty"`
	PriorityClasses   []string  `json:"priorityClasses,omitempty"`
	RuntimeClasses    []string  `json:"runtimeClasses,omitempty"`
	DeviceClasses     []string  `json:"deviceClasses,omitempty"`
}

// Fields names the fields that are set.
func (m *Match) Fields() []string {
	var names []string
	add := func(name string, set bool) {
		if set {
			names = append(names, name)
		}
	}
	add("resources", m.Resources != nil)
	add("namespaces", m.Namespaces != nil)
	add("namespaceSelector", m.NamespaceSelector != nil)
	add("podSelector", m.PodSelector != nil)
	add("priorityClasses", m.PriorityClasses != nil)
	add("runtimeClasses", m.RuntimeClasses != nil)
	add("deviceClasses", m.DeviceClasses != nil)
	return names
}

// Selector is a label selector, compiled when the config is checked.
type Selector struct {
	metav1.LabelSelector `json:",inline"`

	compiled labels.Selector
}

// Matches reports whether the labels satisfy the selector.
func (s *Selector) Matches(set map[string]string) bool { return s.compiled.Matches(labels.Set(set)) }

// Sync holds the syncer's settings.
type Sync struct {
	LearnLabels Globs `json:"learnLabels,omitempty"`
	LearnTaints Globs `json:"learnTaints,omitempty"`
	SelfManaged bool  `json:"selfManaged,omitempty"`
	Exclude     Globs `json:"exclude,omitempty"`
}

// Pool returns the pool of that name, or nil.
func (c *Config) Pool(name string) *Pool {
	for i := range c.Pools {
		if c.Pools[i].Name == name {
			return &c.Pools[i]
		}
	}
	return nil
}

// UsesNamespaceSelector reports whether routing needs namespace labels.
func (c *Config) UsesNamespaceSelector() bool {
	return c.anyMatch(func(m Match) bool { return m.NamespaceSelector != nil })
}

// UsesDeviceClasses reports whether routing reads DRA claims.
func (c *Config) UsesDeviceClasses() bool {
	return c.anyMatch(func(m Match) bool { return m.DeviceClasses != nil })
}

func (c *Config) anyMatch(has func(Match) bool) bool {
	return slices.ContainsFunc(c.Pools, func(p Pool) bool { return slices.ContainsFunc(p.Match, has) })
}
