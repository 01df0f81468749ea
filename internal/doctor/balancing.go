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
			key := strings.Join(slices.Compact(kind), " ")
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

func judgeBalancing(c *check, a *autoscaler.Deployment, groups []*group) {
	balancing := a.Flags["balancing-label"]
	if len(balancing) > 0 && len(a.Flags["balancing-ignore-label"]) > 0 {
		c.report(Error, a.Name, "The autoscaler refuses to start with both --balancing-label and --balancing-ignore-label.", c.editAutoscaler(a, "Remove one of them"))
	}
	var siblings, unlabelled []string
	for _, set := range zoneSiblings(groups) {
		for _, g := range set {
			siblings = append(siblings, g.Name)
			if slices.ContainsFunc(balancing, func(key string) bool {
				return g.Node.Labels[key] == "" || g.Node.Labels[key] != set[0].Node.Labels[key]
			}) {
				unlabelled = append(unlabelled, g.Name)
			}
		}
	}
	switch {
	case len(siblings) == 0:
	case !a.Flags.Enabled("balance-similar-node-groups", false):
		c.report(Warning, a.Name, "The autoscaler does not balance the per-zone groups "+some(siblings)+", so their nodes may all start in one zone.",
			c.editAutoscaler(a, "Set --balance-similar-node-groups=true"))
	case len(unlabelled) > 0:
		c.report(Warning, a.Name, fmt.Sprintf("The autoscaler balances only groups that agree on %s, which leaves out %s.", some(balancing), some(unlabelled)),
			advise("Give each set of per-zone groups that label, with one value for the set"))
	case len(balancing) == 0:
		c.report(Info, a.Name, "The autoscaler guesses which groups are alike, and seldom takes an empty group to be like one with nodes. That concerns "+some(siblings)+".",
			c.editAutoscaler(a, "Give each set of per-zone groups one value of a label, and name that in --balancing-label"))
	}
}
