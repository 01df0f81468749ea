package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
)

func notDiscoverable(c *check) {
	c.canRead(c.NodeGroups.Err)
	c.reportUnreadGroups(func(g *group) error {
		if lostASG(g) {
			return nil
		}
		return g.Err
	})
	for _, g := range c.groups {
		if lostASG(g) {
			c.reportOn(g, Error, fmt.Sprintf("The autoscaler cannot find the group: %v.", g.Err), advise("Replace the node group"))
		}
		if g.ASG != nil {
			checkDiscoveryOf(c, g)
		}
	}
}

// lostASG reports whether AWS answered, and did not list the managed group's Auto Scaling group.
func lostASG(g *group) bool {
	_, failedCall := errors.AsType[*cloud.CallError](g.Err)
	return g.Err != nil && g.Nodegroup != nil && !failedCall
}

func checkDiscoveryOf(c *check, g *group) {
	discovery := g.Discovery
	if !discovery.Found && c.flagsFindNothing(c.Autoscaler.Flags) {
		// The autoscaler check reports such flags. Go by the tags that the corrected flags would ask for.
		discovery = autoscaler.UsualDiscovery(g.ForDiscovery())
	}
	switch severity := c.undiscoveredSeverity(g); {
	case discovery.Found:
	case len(discovery.MissingTags) > 0:
		keys := slices.Collect(maps.Keys(discovery.MissingTags))
		c.reportOn(g, severity, "The autoscaler cannot find the group, whose Auto Scaling group lacks "+listNames(keys)+".",
			c.addTags(g, discovery.MissingTags))
	case len(c.Autoscaler.Flags["nodes"]) > 0:
		c.reportOn(g, severity, "The autoscaler's --nodes flags leave the group out, so it is never scaled.",
			c.editAutoscaler(&c.Autoscaler.Deployments[0], "Replace them with "+discoveryFlag(c.Cluster)))
	default:
		c.reportOn(g, severity, "The autoscaler's status does not list the group, so it is never scaled.",
			advise("Check the autoscaler's region, its IAM role, and that it has %s", discoveryFlag(c.Cluster)))
	}
}

func (t Target) addTags(g *group, missing map[string]string) fix {
	var tags []string
	for key, value := range missing {
		tags = append(tags, newASGTag(g, key, cmp.Or(value, "true")))
	}
	slices.Sort(tags)
	return advise("Add what is missing").run(t.aws(append([]string{"autoscaling", "create-or-update-tags", "--tags"}, tags...)...)...)
}

func (c *check) undiscoveredSeverity(g *group) Severity {
	if !g.scales() || len(c.Autoscaler.Deployments) == 0 && c.otherAutoscaler != "" {
		return Info
	}
	return Error
}
