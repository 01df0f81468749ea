package verdict

import (
	"strings"
	"time"

	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/inventory"
)

// shortageLasts is how long a lack of capacity leaves the next launch in doubt. Other failures do until a launch succeeds.
const shortageLasts = 24 * time.Hour

const grantActivities = "grant autoscaling:DescribeScalingActivities; the syncer reads launches only while waking is on"

var healthFixes = map[health.Reason]string{
	health.NoCapacity:    "add a group with another instance type, zone or capacity type, or wait until AWS has capacity",
	health.QuotaExceeded: "request a higher EC2 vCPU quota in Service Quotas, or stop other instances under that quota",
	health.SubnetFull:    "free addresses in the subnet, or add a group in a larger one",
	health.LaunchFailed:  "correct what AWS names, in the group's launch template, role or Auto Scaling group",
	health.NodeNotJoined: "check the node role's access entry, the subnet's route to the cluster, and the instance's console output",
	health.NodeNotReady:  "see the node's conditions and taints, and check the network plugin's pod on it",
	health.DeviceMissing: "check the device plugin's pod on that node, and that the group's image has the driver",
	health.BackedOff:     "remove that cause, which the autoscaler's log has in full. It tries again within 30 minutes, or when restarted",
	health.AtMaximum:     "raise the group's maximum size, or wait until other pods end",
}

// checkHealth says why the group cannot deliver a node now.
func (q *inquiry) checkHealth(c *candidate) *finding {
	h := &c.entry.Health
	last := h.LastFailure
	if q.Inventory.Fresh(q.now) {
		if f := q.checkProblems(c.entry); f != nil {
			return f
		}
	}
	switch message := c.entry.StuckMessage; {
	case c.entry.Stuck == inventory.AtMaximum && !c.entry.Ready && comingNodes(h) == 0:
		return found(NodeNotReady, "the group is at its maximum size of %d, and none of its nodes is ready and takes pods", c.entry.MaxNodes).
			withFix("repair, uncordon or remove the group's nodes, or raise its maximum size")
	case c.entry.Stuck == inventory.AtMaximum:
		return found(AtMaximum, "the group is at its maximum size of %d", c.entry.MaxNodes).withFix("%s", healthFixes[health.AtMaximum])
	case c.entry.Stuck == inventory.NotDiscovered:
		return found(NotDiscovered, "%s", message).withFix("make the group match the autoscaler's --node-group-auto-discovery")
	case c.entry.Stuck != "":
		return found(CannotGrow, "%s", message).withFix("run nodewake doctor")
	case last != nil && (last.Reason != health.NoCapacity || q.now.Sub(last.Time) < shortageLasts):
		c.doubt = q.describeProblem(c.entry, last)
	case len(h.Issues) > 0:
		c.doubt = found(GroupDegraded, "EKS reports %s", strings.Join(h.Issues, "; ")).withFix("correct what EKS names")
	case h.LaunchesUnread:
		c.doubt = found(NotChecked, "the group's launches could not be read").withFix(grantActivities)
	}
	return nil
}

// checkProblems finds what rules the group out at this moment, which only a fresh inventory can tell.
func (q *inquiry) checkProblems(entry *inventory.Entry) *finding {
	problem, last := (&health.Health{Problems: entry.Health.Problems}).For(q.pod), entry.Health.LastFailure
	switch {
	case problem != nil && problem.Reason == health.BackedOff && last != nil && q.now.Sub(last.Time) < time.Hour:
		// The autoscaler's status hides AWS's words.
		return q.describeProblem(entry, last).after(problem.Message + "; ")
	case problem != nil:
		return q.describeProblem(entry, problem)
	case last != nil && entry.Health.Unlaunched > 0 && q.now.Sub(last.Time) > health.FailureMemory:
		// AWS goes on trying while the group is short of an instance.
		return q.describeProblem(entry, last)
	default:
		return nil
	}
}

func (q *inquiry) describeProblem(entry *inventory.Entry, p *health.Problem) *finding {
	f := &finding{reason: Reason(p.Reason), message: p.Message, fix: healthFixes[p.Reason]}
	switch newest := entry.Health.Newest; {
	case p.SeenOn == entry.Name:
		return f.after("the group's last launch failed " + q.ago(p.Time) + ": ")
	case p.SeenOn != "":
		return f.after("a launch of the same kind failed " + q.ago(p.Time) + " in " + p.SeenOn + ": ")
	case p.Message == "" && newest != nil:
		f.message = newest.Problem(q.now).Message
	}
	return f
}
