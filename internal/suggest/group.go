package suggest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/routing"
)

// purposeKeys are the labels in which people say what a group is for, the most telling first.
var purposeKeys = []string{"usage", "pool", "role", "workload", "purpose", "dedicated", "node-role", "node-type", "team"}

// builtInKeys are the labels that EKS sets and that can stand for a pool, from the widest.
var builtInKeys = []string{corev1.LabelOSStable, autoscaler.LabelNodegroup}

// group is a node group, as far as pods can select it.
type group struct {
	*cloud.Group

	// labels holds every label that the nodes may have, and own those of its owner's that a pool can rely on.
	labels, own map[string]string
	taints      []corev1.Taint
}

func newGroup(model *nodemodel.Model) *group {
	node := model.Node()
	g := &group{Group: model.Group, labels: node.Labels, own: map[string]string{}}
	g.taints = slices.DeleteFunc(node.Taints, func(t corev1.Taint) bool { return !spellable(t.Key, t.Value) || t.Effect == "" })
	sources := []nodemodel.Values{model.Declared}
	// Where user data may set labels, tags are the only record of them. Elsewhere they may be stale.
	if g.CustomKubelet() {
		sources = append(sources, model.Foreign)
	}
	for _, source := range sources {
		for key := range source {
			if value, has := node.Labels[key.Name]; key.Kind == autoscaler.Label && has && spellable(key.Name, value) && !isIncidental(key.Name) {
				g.own[key.Name] = value
			}
		}
	}
	return g
}

func spellable(key, value string) bool {
	return len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) == 0
}

// isIncidental reports whether a label says where a group is or what made it, and not what it is for.
func isIncidental(key string) bool {
	return fit.IsZoneLabel(key) || strings.HasPrefix(key, "alpha.eksctl.io/") || key == config.BalanceLabel
}

func (g *group) isWindows() bool { return g.labels[corev1.LabelOSStable] == string(corev1.Windows) }

func (g *group) isSystem() bool {
	if g.Device() != "" || g.isWindows() {
		return false
	}
	return slices.ContainsFunc(g.taints, func(t corev1.Taint) bool { return t.Key == addonsTaint }) ||
		slices.Contains(slices.Collect(maps.Values(g.own)), "system") || g.Name == "system" || strings.HasPrefix(g.Name, "system-")
}

// isRoleTaint reports whether a taint only says what its group's role says.
func isRoleTaint(taint corev1.Taint) bool {
	return taint.Key == addonsTaint || accelerator.DeviceOf(corev1.ResourceName(taint.Key)) != ""
}

// reserved reports whether the group turns pods away with a taint that some of its fellows do not have.
func (g *group) reserved(fellows []*group) bool {
	return slices.ContainsFunc(g.taints, func(taint corev1.Taint) bool {
		return fit.Repels(&taint, nil) && !isRoleTaint(taint) &&
			slices.ContainsFunc(fellows, func(fellow *group) bool { return !slices.Contains(fellow.taints, taint) })
	})
}

// selectorFor returns few labels that all of the set have and none of the others, or nil if there are none.
func selectorFor(set, others []*group) map[string]string {
	shared := maps.Clone(set[0].own)
	isShared := func(key, value string) bool {
		return !slices.ContainsFunc(set, func(g *group) bool { return !routing.Selects(map[string]string{key: value}, g.labels) })
	}
	maps.DeleteFunc(shared, func(key, value string) bool { return !isShared(key, value) })

	var candidates []map[string]string
	for _, key := range byPreference(shared) {
		candidates = append(candidates, map[string]string{key: shared[key]})
	}
	if len(shared) > 1 {
		candidates = append(candidates, shared)
	}
	for _, key := range builtInKeys {
		// Every node that is added later would be Linux too.
		if value, has := set[0].labels[key]; has && value != string(corev1.Linux) && spellable(key, value) && isShared(key, value) {
			candidates = append(candidates, map[string]string{key: value})
		}
	}
	for _, selector := range candidates {
		if !slices.ContainsFunc(others, func(g *group) bool { return routing.Selects(selector, g.labels) }) {
			return selector
		}
	}
	return nil
}

func byPreference(labels map[string]string) []string {
	rank := func(key string) int {
		if at := slices.Index(purposeKeys, key); at >= 0 {
			return at
		}
		return len(purposeKeys)
	}
	return slices.SortedFunc(maps.Keys(labels), func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
}
