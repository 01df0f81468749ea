package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/tagplan"
	"github.com/nodewake/nodewake/internal/text"
)

func shortKey(tag string) string { return strings.TrimPrefix(tag, autoscaler.TemplatePrefix) }

// shortKeys leaves out the bookkeeping tags.
func shortKeys(tags []string) []string {
	var keys []string
	for _, tag := range tags {
		if !tagplan.IsBookkeeping(tag) {
			keys = append(keys, shortKey(tag))
		}
	}
	return keys
}

func tagsDrift(c *check) {
	for _, g := range c.modelledGroups() {
		if g.Plan.Excluded {
			continue
		}
		c.knowsNodesOf(g)
		if g.Plan.Err != nil {
			c.reportOn(g, Warning, fmt.Sprintf("The group is not synced: %v.", g.Plan.Err),
				advise("If no newer nodewake wrote it, delete the tag").
					run(c.aws("autoscaling", "delete-tags", "--tags", asgTag(g, tagplan.MarkerKey))...))
		}
		if g.Plan.Changes() > 0 {
			reportDrift(c, g)
		}
	}
}

func reportDrift(c *check, g *group) {
	var changes []string
	if set := shortKeys(slices.Collect(maps.Keys(g.Plan.Set))); len(set) > 0 {
		changes = append(changes, "set "+listNames(set))
	}
	if removed := shortKeys(g.Plan.Remove); len(removed) > 0 {
		changes = append(changes, "remove "+listNames(removed))
	}
	severity := Warning
	message := fmt.Sprintf("A sync would change %s: %s.", text.Count(g.Plan.Changes(), "tag"), strings.Join(changes, "; "))
	// The autoscaler copies a live node where it has one, and goes by the tags only where it has none.
	if g.empty() {
		if waiting := g.WokenBySync(c.pending); len(waiting) > 0 {
			severity = Error
			message += " Until then the group does not wake for " + listNames(waiting) + "."
		}
	}

	switch {
	case c.Config.Mode == config.Audit:
		c.reportOn(g, Info, message, advise("Audit mode writes no tag. Set mode: enforce when you are ready"))
	case c.ConfigFrom != "":
		c.reportOn(g, severity, message, advise("If the syncer has not done so within a minute, its log says why").
			run(c.readLogs(c.ConfigFrom, "sync")...))
	default:
		c.reportOn(g, severity, message, advise("Sync now, and keep the syncer running").
			run(slices.Concat(c.nodewakeWithProfile("sync", "--once"), c.kubeFlags())...))
	}
}

func tagBudget(c *check) {
	for _, g := range c.modelledGroups() {
		var withoutRoom []string
		for _, skipped := range g.Plan.Skipped {
			message := fmt.Sprintf("Tag %s is not written: %s.", shortKey(skipped.Key), skipped.Reason)
			switch skipped.Cause {
			case tagplan.NoRoom:
				withoutRoom = append(withoutRoom, skipped.Key)
			case tagplan.SecondEffect:
				c.reportOn(g, Info, message, advise("Give each of the group's taints a key of its own"))
			default:
				c.reportOn(g, Warning, message, advise("Correct or rename it on the node group"))
			}
		}
		if len(withoutRoom) > 0 {
			c.reportOn(g, Warning,
				fmt.Sprintf("No room for %s, since the Auto Scaling group's 50 tags are used up: %s.",
					text.Count(len(withoutRoom), "tag"), text.Some(shortKeys(withoutRoom), 10)),
				advise("Drop tags or labels that the group can do without, or narrow sync.learnLabels. This lists its tags").
					run(c.aws("autoscaling", "describe-auto-scaling-groups", "--auto-scaling-group-names", g.ASGName(),
						"--query", "AutoScalingGroups[].Tags[].Key")...))
		}
	}
}
