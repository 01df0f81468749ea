package verdict

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/inventory"
)

// failureDoubt is how long a failed launch leaves the next one in doubt, unless one succeeds.
const failureDoubt = 24 * time.Hour

const grantActivities = "grant autoscaling:DescribeScalingActivities"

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
		problem := (&health.Health{Problems: h.Problems}).For(q.pod)
		// The autoscaler's status hides AWS's words, and AWS goes on trying while the group is short of an instance.
		stillFails := problem != nil && problem.Reason == health.BackedOff && last != nil && q.now.Sub(last.Time) < time.Hour ||
			problem == nil && last != nil && h.Unlaunched > 0 && q.now.Sub(last.Time) > health.FailureMemory
		switch {
		case stillFails && problem != nil:
			return q.describeProblem(c.entry, last).after(problem.Message + "; ")
		case stillFails:
			return q.describeProblem(c.entry, last)
		case problem != nil:
			return q.describeProblem(c.entry, problem)
		}
	}
	switch message := c.entry.StuckMessage; {
	case c.entry.Stuck == inventory.AtMaximum:
		return found(AtMaximum, "the group is at its maximum size of %d", c.entry.MaxNodes).withFix("%s", healthFixes[health.AtMaximum])
	case c.entry.Stuck == inventory.NotDiscovered:
		return found(NotDiscovered, "%s", message).withFix("make the group match the autoscaler's --node-group-auto-discovery")
	case c.entry.Stuck != "":
		return found(CannotGrow, "%s", message).withFix("run nodewake doctor")
	case last != nil && q.now.Sub(last.Time) < failureDoubt:
		c.doubt = q.describeProblem(c.entry, last)
	case h.LaunchesUnread:
		c.doubt = found(NotChecked, "the group's launches could not be read").withFix(grantActivities)
	}
	return nil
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

var gapFindings = map[inventory.GapReason]finding{
	inventory.NoDriver:       {reason: NoDriver, fix: "replace the group with one whose AMI type has the driver, such as AL2023_x86_64_NVIDIA or _NEURON"},
	inventory.PluginShutOut:  {reason: NoDevicePlugin, fix: "let the device plugin tolerate the group's taints; nodewake doctor prints the command"},
	inventory.PluginNotFound: {reason: NoDevicePlugin, fix: "install the vendor's device plugin, and check with nodewake doctor that it can run"},
	inventory.NotOffered:     {reason: DeviceMissing, fix: "check the pod of the resource's plugin on the node, and that the image has the driver"},
}

// checkGaps finds a resource that the pod needs and that the group should have, but that its nodes do not get.
func (q *inquiry) checkGaps(c *candidate) *finding {
	h := &c.entry.Health
	for _, gap := range h.Gaps {
		if !q.needs(gap) {
			continue
		}
		f := gapFindings[gap.Reason]
		f.message = "needs " + string(gap.Resource) + ", but " + gap.Message
		if gap.Reason == inventory.PluginNotFound || gap.Reason == inventory.NotOffered && awaitsDevice(h) {
			c.doubt = cmp.Or(c.doubt, f.after("the pod "))
			continue
		}
		if h.Newest != nil && h.Newest.Stage == health.AwaitingDevice && h.Newest.Overdue {
			f.message += ": " + h.Newest.Problem(q.now).Message
		}
		return &f
	}
	return nil
}

// awaitsDevice reports whether the group's newest node still has time to get its device.
func awaitsDevice(h *inventory.Health) bool {
	return h.Newest != nil && h.Newest.Stage == health.AwaitingDevice && !h.Newest.Overdue
}

func (q *inquiry) needs(gap inventory.Gap) bool {
	if _, requested := q.pod.Requests[gap.Resource]; requested || gap.Reason == inventory.NotOffered {
		return requested
	}
	return accelerator.DeviceIn(corev1.ResourceList(q.pod.Requests)) == gap.Resource ||
		gap.Reason == inventory.NoDriver && q.devices.counts[gap.Resource] > 0
}

// isLaunchProblem reports whether the reason comes from an attempt to start a node.
func isLaunchProblem(reason Reason) bool {
	return slices.Contains([]Reason{NoCapacity, QuotaExceeded, SubnetFull, LaunchFailed, NodeNotJoined, NodeNotReady, DeviceMissing, BackedOff}, reason)
}
