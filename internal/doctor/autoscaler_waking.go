package doctor

import (
	"slices"
	"strings"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/internal/text"
)

// checkWakeFlags reports the flags that keep nodewake from waking a group in seconds.
func checkWakeFlags(c *check, a *autoscaler.Deployment) {
	if !c.Config.Wake.IsEnabled() || len(c.Config.Pools) == 0 || c.leftOutByChart(a) {
		return
	}
	hasOrder := slices.ContainsFunc(c.Config.Pools, func(pool config.Pool) bool { return len(pool.Preferences()) > 0 })
	for _, gap := range steering.WakeGaps(a.Flags, a.Minor) {
		severity, effect := Info, "Waking is slower than it could be: "
		if gap.Blocks && hasOrder {
			severity, effect = Warning, "nodewake does not steer the autoscaler, and a pool's order of groups has no effect: "
		} else if gap.Blocks {
			effect = "nodewake does not steer the autoscaler: "
		}
		c.reportGap(severity, a, effect, gap)
	}
}

// checkIdleFlags reports the flags that keep a node beyond the shortest idleTimeout.
func checkIdleFlags(c *check, a *autoscaler.Deployment) {
	var shortest *config.Pool
	for i, pool := range c.Config.Pools {
		if pool.IdleTimeout != "" && (shortest == nil || pool.IdleTimeout.Value() < shortest.IdleTimeout.Value()) {
			shortest = &c.Config.Pools[i]
		}
	}
	if shortest == nil || c.leftOutByChart(a) {
		return
	}
	for _, gap := range steering.IdleGaps(a.Flags, shortest.IdleTimeout.Value()) {
		c.reportGap(Warning, a, "Pool "+shortest.Name+" keeps nodes beyond its idleTimeout of "+string(shortest.IdleTimeout)+": ", gap)
	}
}

// leftOutByChart reports whether this is the chart's autoscaler in audit mode. It gets the flags once the mode is enforce.
func (f *facts) leftOutByChart(a *autoscaler.Deployment) bool {
	return f.Config.Mode == config.Audit && a.Namespace == f.OwnNamespace &&
		a.Spec.Template.Labels["app.kubernetes.io/component"] == "autoscaler"
}

func (c *check) reportGap(severity Severity, a *autoscaler.Deployment, effect string, gap steering.FlagGap) {
	c.report(severity, a.Name, effect+gap.Cost+".", c.editAutoscaler(a, text.Capitalize(gap.Fix)))
}

// checkSteering reports the causes that only the running syncer can see.
func checkSteering(c *check) {
	state := c.Steering()
	report := func(f fix) {
		c.report(Warning, "syncer", "nodewake does not steer the autoscaler: "+strings.TrimSuffix(state.Message, ".")+".", f)
	}
	switch state.Reason {
	case steering.ActivitiesDenied:
		report(advise("Update the syncer's IAM policy. This prints it").run(c.nodewake("iam-policy", "--for", "sync")...))
	case steering.StandInsRefused:
		report(advise("Exempt the pods and Jobs with the labels %s from the policy or quota that refuses them", steering.Selector))
	case steering.CannotRead:
		report(advise("Look at the syncer's log").run(c.readLogs(c.OwnNamespace, "sync")...))
	}
}
