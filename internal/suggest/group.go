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

// purposeKeys are the labels in which people say what a group is for, in order of preference.
var purposeKeys = []string{"usage", "pool", "role", "workload", "purpose", "dedicated", "node-role", "node-type", "team"}

// builtInKeys are the labels that EKS sets and that can select a pool, in order of preference.
var builtInKeys = []string{corev1.LabelOSStable, autoscaler.LabelNodegroup}

// group is a node group with the labels and taints of its nodes.
type group struct {
	*cloud.Group

	// labels holds every label that the nodes may have.
	labels map[string]string
	// own holds the labels that the group's owner set, which a pool can rely on.
	own    map[string]string
	taints []corev1.Taint
}

func newGroup(model *nodemodel.Model, flags autoscaler.Flags) *group {
	node := model.Node()
	g := &group{Group: model.Group, labels: node.Labels, own: map[string]string{}}
	g.taints = slices.DeleteFunc(node.Taints, func(t corev1.Taint) bool {
		return !isValidLabel(t.Key, t.Value) || t.Effect == "" || autoscaler.IsKnownStartupTaint(t.Key, flags)
	})
	sources := []nodemodel.Values{model.Declared}
	// Where user data may set labels, tags are the only record of them. Elsewhere they may be stale.
	if g.CustomKubelet() {
		sources = append(sources, model.Foreign)
	}
	for _, source := range sources {
		for key := range source {
			value, has := node.Labels[key.Name]
			if key.Kind == autoscaler.Label && has && isValidLabel(key.Name, value) && !isIncidental(key.Name) {
				g.own[key.Name] = value
			}
		}
	}
	return g
}

func isValidLabel(key, value string) bool {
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

// isRoleTaint reports whether a taint only marks a system or accelerator group as such.
func isRoleTaint(taint corev1.Taint) bool {
	return taint.Key == addonsTaint || accelerator.DeviceOf(corev1.ResourceName(taint.Key)) != ""
}

// reserved reports whether the group keeps pods off with a taint that some other group of its role does not have.
func (g *group) reserved(peers []*group) bool {
	return slices.ContainsFunc(g.taints, func(taint corev1.Taint) bool {
		return fit.Repels(&taint, nil) && !isRoleTaint(taint) &&
			slices.ContainsFunc(peers, func(peer *group) bool { return !slices.Contains(peer.taints, taint) })
	})
}

// isNameLabel reports whether a label only repeats the group's name.
func (g *group) isNameLabel(key, value string) bool {
	return value == g.Name && !slices.Contains(purposeKeys, key)
}

// nameRule says whether a selector may depend on a group's name.
type nameRule bool

const (
	allowGroupName nameRule = true
	avoidGroupName nameRule = false
)

// selectorFor returns a few labels that all of the set have and none of the others, or nil if there are none.
func selectorFor(set, others []*group, names nameRule) map[string]string {
	shared := maps.Clone(set[0].own)
	isUsable := func(key, value string) bool {
		if names == avoidGroupName && set[0].isNameLabel(key, value) {
			return false
		}
		return !slices.ContainsFunc(set, func(g *group) bool { return !routing.Selects(map[string]string{key: value}, g.labels) })
	}
	maps.DeleteFunc(shared, func(key, value string) bool { return !isUsable(key, value) })

	var candidates []map[string]string
	for _, key := range byPreference(shared) {
		candidates = append(candidates, map[string]string{key: shared[key]})
	}
	if len(shared) > 1 {
		candidates = append(candidates, shared)
	}
	for _, key := range builtInKeys {
		// Linux would also select most groups that are added later.
		if value, has := set[0].labels[key]; has && value != string(corev1.Linux) && isValidLabel(key, value) && isUsable(key, value) {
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
