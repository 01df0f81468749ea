// Package suggest writes a first config from the labels and taints of a cluster's node groups.
package suggest

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/config"
)

const addonsTaint = "CriticalAddonsOnly"

// pool is a suggested pool. With no match, pods choose it by label.
type pool struct {
	name        string
	match       *config.Match
	selector    map[string]string
	tolerations []corev1.Toleration
	groups      []*group
	prefer      config.Preferences
}

// role is a kind of group whose pods a match rule can recognise.
type role struct {
	name  string
	match config.Match
	has   func(*group) bool
	names nameRule
}

// roles are in the order of their pools. Devices come first, because a pod in kube-system may need one too.
var roles = append(deviceRoles(), systemRole)

// Tools such as Terraform replace a group under a new name. Pods pinned to the old name, DNS among them, would then never run.
var systemRole = role{"system", config.Match{Namespaces: config.Globs{"kube-system"}}, (*group).isSystem, avoidGroupName}

func deviceRoles() []role {
	var all []role
	for _, vendor := range accelerator.Vendors {
		match := config.Match{Resources: config.Globs{config.Glob(vendor.Prefix + "*")}}
		has := func(g *group) bool { return g.Device() == vendor.Device && !g.isWindows() }
		all = append(all, role{vendor.PoolName, match, has, allowGroupName})
	}
	return all
}

// suggestPools also returns the groups that need no pool, or cannot have one.
func suggestPools(all []*group) (pools []pool, rest []*group) {
	var special []*group
	for _, r := range roles {
		members := filter(all, r.has)
		// A group with a taint that the others lack is reserved for someone, so it gets a pool of its own.
		open := filter(members, func(g *group) bool { return !g.reserved(members) })
		if len(open) == 0 {
			special = append(special, members...)
			continue
		}
		p := pool{name: r.name, match: &r.match, groups: open, tolerations: tolerationsFor(open)}
		p.selector = selectorFor(open, filter(all, func(g *group) bool { return !r.has(g) }), r.names)
		pools = append(pools, p)
		needsOwnPool := func(g *group) bool { return !slices.Contains(open, g) || p.selector == nil && len(open) > 1 }
		special = append(special, filter(members, needsOwnPool)...)
	}
	for _, g := range all {
		switch {
		case slices.ContainsFunc(roles, func(r role) bool { return r.has(g) }):
		case len(g.taints) > 0, g.isWindows(), g.Device() != "":
			special = append(special, g)
		default:
			rest = append(rest, g)
		}
	}
	for _, set := range similarSets(special) {
		pools = append(pools, chosenByLabel(set, all)...)
	}
	for i, p := range pools {
		// System pods should not be sent to spot first.
		if !slices.ContainsFunc(p.groups, (*group).isSystem) {
			pools[i].prefer = preferencesFor(p.groups)
		}
	}
	nameUniquely(pools)
	return pools, rest
}

// chosenByLabel makes one pool of a set of groups, or one of each group if no label selects only that set.
func chosenByLabel(set, all []*group) []pool {
	selector := selectorFor(set, filter(all, func(g *group) bool { return !slices.Contains(set, g) }), allowGroupName)
	if selector == nil && len(set) > 1 {
		var pools []pool
		for _, g := range set {
			pools = append(pools, chosenByLabel([]*group{g}, all)...)
		}
		return pools
	}
	name := set[0].Name
	if keys := byPreference(selector); len(set) > 1 && len(keys) > 0 {
		name = selector[keys[0]]
		if name == "true" {
			name = path.Base(keys[0])
		}
	}
	return []pool{{name: name, selector: selector, tolerations: tolerationsFor(set), groups: set}}
}

// similarSets sorts groups into sets with the same taints, operating system, devices and purpose labels.
func similarSets(groups []*group) [][]*group {
	var sets [][]*group
	at := map[string]int{}
	for _, g := range groups {
		kind := fmt.Sprint(g.taints, g.isWindows(), g.Device())
		for _, key := range purposeKeys {
			kind += " " + g.labels[key]
		}
		if _, known := at[kind]; !known {
			at[kind], sets = len(sets), append(sets, nil)
		}
		sets[at[kind]] = append(sets[at[kind]], g)
	}
	return sets
}

func tolerationsFor(groups []*group) []corev1.Toleration {
	var tolerations []corev1.Toleration
	for _, g := range groups {
		for _, taint := range g.taints {
			t := corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect}
			if taint.Value == "" || isRoleTaint(taint) {
				t.Operator, t.Value = corev1.TolerationOpExists, ""
			}
			if !slices.Contains(tolerations, t) {
				tolerations = append(tolerations, t)
			}
		}
	}
	return tolerations
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// nameUniquely makes each name a unique, valid label value, since pods choose a pool by label.
func nameUniquely(pools []pool) {
	const roomForNumber = 58
	taken := map[string]bool{config.NoPool: true}
	for i := range pools {
		base := notInName.ReplaceAllString(pools[i].name, "-")
		base = cmp.Or(strings.Trim(base[:min(len(base), roomForNumber)], "._-"), "pool")
		name := base
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s-%d", base, n)
		}
		pools[i].name, taken[name] = name, true
	}
}

func filter(groups []*group, keep func(*group) bool) []*group {
	return slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !keep(g) })
}
