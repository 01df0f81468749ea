package provision

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

// Verb is what an action does to a group.
type Verb string

// The verbs. Close and Reopen are updates that add and remove the closing taint.
const (
	Create Verb = "create"
	Update Verb = "update"
	Close  Verb = "close"
	Reopen Verb = "reopen"
	Delete Verb = "delete"
	Tag    Verb = "tag"
)

// Action is one call that changes a group.
type Action struct {
	Verb   Verb   `json:"verb"`
	Group  string `json:"group"`
	Pool   string `json:"pool"`
	Reason string `json:"reason"`
	// Held says why the call is not made in this pass, and Error why it failed.
	Held  string `json:"held,omitempty"`
	Error string `json:"error,omitempty"`
	// Overtaken is set if the group changed between the reading and the call, which was then dropped.
	Overtaken bool `json:"overtaken,omitempty"`
	Done      bool `json:"done"`

	// spec and size are set for a creation, and target for all else.
	spec   *catalog.Spec
	size   *poolSize
	target *group
	change change
	// tags are those to create a group with, or to add to it.
	tags    map[string]string
	urgency urgency
	// updateID is EKS's name for an update that it has accepted.
	updateID string
	// backedOff is set if the call is held because it has just failed.
	backedOff bool
	// request is the same for the same call in a later pass.
	request string
}

// settings are what can change on a group while it runs.
type settings struct {
	labels map[string]string
	taints []corev1.Taint
	bounds bounds
}

// bounds are a group's least and most nodes.
type bounds struct{ Min, Max int32 }

// change is the difference between two settings.
type change struct {
	SetLabels               map[string]string
	RemoveLabels            []string
	SetTaints, RemoveTaints []corev1.Taint
	Bounds                  *bounds
}

func settingsOf(ng *ekstypes.Nodegroup) settings {
	scaling := cmp.Or(ng.ScalingConfig, &ekstypes.NodegroupScalingConfig{})
	s := settings{labels: ng.Labels, bounds: bounds{Min: aws.ToInt32(scaling.MinSize), Max: aws.ToInt32(scaling.MaxSize)}}
	for _, taint := range ng.Taints {
		if aws.ToString(taint.Key) != config.ClosingTaint {
			s.taints = append(s.taints, cloud.Taint(taint))
		}
	}
	return s
}

func (s settings) closed(why closingReason) settings {
	if why != "" {
		s.taints = append(slices.Clip(s.taints), corev1.Taint{Key: config.ClosingTaint, Value: string(why), Effect: corev1.TaintEffectNoSchedule})
	}
	return s
}

// withRoomFor raises the maximum to the desired size, which is the autoscaler's to lower.
func (b bounds) withRoomFor(desired int32) bounds {
	return bounds{Min: b.Min, Max: max(b.Max, desired)}
}

func (s settings) changeTo(want settings, desired int32) change {
	c := change{SetLabels: maps.Clone(want.labels)}
	maps.DeleteFunc(c.SetLabels, func(key, value string) bool { return s.labels[key] == value })
	c.RemoveLabels = slices.DeleteFunc(slices.Sorted(maps.Keys(s.labels)), func(key string) bool { return want.labels[key] != "" })
	c.SetTaints = slices.DeleteFunc(slices.Clone(want.taints), func(t corev1.Taint) bool { return slices.Contains(s.taints, t) })
	c.RemoveTaints = slices.DeleteFunc(slices.Clone(s.taints), func(t corev1.Taint) bool {
		// A key is not set and removed in one call, whose order EKS does not document. Its old effect goes in the next pass.
		return slices.Contains(want.taints, t) || slices.ContainsFunc(c.SetTaints, func(set corev1.Taint) bool { return set.Key == t.Key })
	})
	if want.bounds.withRoomFor(desired) != s.bounds {
		c.Bounds = &want.bounds
	}
	return c
}

// String lists the edits. It is empty if there are none.
func (c change) String() string {
	var edits []string
	for _, key := range slices.Sorted(maps.Keys(c.SetLabels)) {
		edits = append(edits, fmt.Sprintf("set label %s=%s", key, c.SetLabels[key]))
	}
	for _, key := range c.RemoveLabels {
		edits = append(edits, "remove label "+key)
	}
	for _, taint := range c.SetTaints {
		edits = append(edits, "set taint "+taint.ToString())
	}
	for _, taint := range c.RemoveTaints {
		edits = append(edits, "remove taint "+taint.ToString())
	}
	if c.Bounds != nil {
		edits = append(edits, fmt.Sprintf("allow %d to %d nodes", c.Bounds.Min, c.Bounds.Max))
	}
	return strings.Join(edits, ", ")
}

func (p *planner) act(a *Action) {
	if a.target != nil {
		a.Group, a.Pool = a.target.Name, a.target.pool
	}
	var spec []byte
	if a.spec != nil {
		a.tags = a.spec.Nodegroup.Tags
		// The SDK's types always encode.
		spec, _ = json.Marshal(a.spec.Nodegroup)
	}
	a.request = cmp.Or(a.request, requestID(a.Verb, string(spec)+a.change.String()))
	p.plan.Actions = append(p.plan.Actions, a)
}

func requestID(verb Verb, details string) string {
	sum := sha256.Sum256([]byte(details))
	return fmt.Sprintf("%s %x", verb, sum[:6])
}
