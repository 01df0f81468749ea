package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// zoneSiblings returns the sets of one-zone groups whose nodes differ in little but their zone.
func zoneSiblings(groups []*group) [][]*group {
	byKind := map[string][]*group{}
	for _, g := range groups {
		if len(g.Zones) == 1 && g.scales() && g.Type() != nil && !g.Plan.Excluded {
			key := kindOf(g)
			byKind[key] = append(byKind[key], g)
		}
	}
	var sets [][]*group
	for _, set := range byKind {
		if slices.ContainsFunc(set, func(g *group) bool { return g.Zones[0] != set[0].Zones[0] }) {
			sets = append(sets, set)
		}
	}
	return sets
}

// kindOf is the same for one-zone groups with the same type, taints and labels, apart from labels that name the group or its zone.
func kindOf(g *group) string {
	kind := []string{g.Type().Name, g.Node.Labels[autoscaler.LabelCapacityType]}
	for _, source := range []nodemodel.Values{g.Plan.Model.Declared, g.Plan.Model.Foreign} {
		for key, value := range source {
			ownName := value == g.Name || value == g.Zones[0].Name
			if key.Kind == autoscaler.Taint || key.Kind == autoscaler.Label && !fit.IsZoneLabel(key.Name) && !ownName {
				kind = append(kind, key.Tag()+"="+value)
			}
		}
	}
	slices.Sort(kind)
	return strings.Join(slices.Compact(kind), " ")
}

func checkBalancing(c *check, a *autoscaler.Deployment, groups []*group) {
	sets := zoneSiblings(groups)
	switch labels := a.Flags["balancing-label"]; {
	case !a.Flags.Enabled("balance-similar-node-groups", false):
		if len(sets) > 0 {
			message := fmt.Sprintf("The autoscaler does not balance the per-zone groups %s, so their nodes may all start in one zone.",
				listNames(groupNames(sets)))
			c.report(Warning, a.Name, message, c.editAutoscaler(a, "Set --balance-similar-node-groups=true and "+ignoreLabelFlags()))
		}
	case len(labels) > 0:
		checkBalancingLabels(c, a, labels, sets)
	case !slices.Contains(a.Flags["balancing-ignore-label"], autoscaler.BalancingIgnoredLabels[0]):
		// Only the template of a managed group has the label with its name.
		sets = slices.DeleteFunc(sets, func(set []*group) bool { return set[0].Nodegroup == nil })
		if len(sets) > 0 {
			message := fmt.Sprintf("The autoscaler compares the names of empty managed groups, so it does not balance %s from zero.",
				listNames(groupNames(sets)))
			c.report(Info, a.Name, message, c.editAutoscaler(a, "Add "+ignoreLabelFlags()))
		}
	}
}

func checkBalancingLabels(c *check, a *autoscaler.Deployment, labels []string, sets [][]*group) {
	if len(a.Flags["balancing-ignore-label"]) > 0 {
		c.report(Info, a.Name, "With --balancing-label set, --balancing-ignore-label has no effect.", c.editAutoscaler(a, "Remove one of them"))
	}
	var leftOut []string
	for _, set := range sets {
		for _, g := range set {
			differs := func(key string) bool {
				return g.Node.Labels[key] == "" || g.Node.Labels[key] != set[0].Node.Labels[key]
			}
			if slices.ContainsFunc(labels, differs) {
				leftOut = append(leftOut, g.Name)
			}
		}
	}
	if len(leftOut) > 0 {
		message := fmt.Sprintf("The autoscaler balances only groups that agree on %s, which leaves out %s.",
			listNames(labels), listNames(leftOut))
		change := "Give each set of per-zone groups one value of that label, or else replace --balancing-label by " + ignoreLabelFlags()
		c.report(Warning, a.Name, message, c.editAutoscaler(a, change))
	}
}

// ignoreLabelFlags returns the flags that let the autoscaler's own comparison find per-zone groups alike.
func ignoreLabelFlags() string {
	return "--balancing-ignore-label=" + strings.Join(autoscaler.BalancingIgnoredLabels, " --balancing-ignore-label=")
}

func groupNames(sets [][]*group) []string {
	var names []string
	for _, g := range slices.Concat(sets...) {
		names = append(names, g.Name)
	}
	return names
}
