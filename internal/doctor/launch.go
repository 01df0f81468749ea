package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/text"
)

// launches reports each group that cannot deliver a working node, going by the snapshot's group health.
func launches(c *check) {
	c.canRead(c.NodeGroups.Err)
	c.reportUnreadGroups(func(g *group) error { return c.Activities[g.Name].Err })
	for _, g := range c.groups {
		checkEKSHealth(c, g)
		if g.ASG == nil {
			continue
		}
		c.knowsNodesOf(g)
		checkLastLaunch(c, g)
		checkStartingInstances(c, g)
		for _, problem := range g.Health.Problems {
			checkProblem(c, g, problem)
		}
	}
	checkLaunchLimits(c)
}

func checkEKSHealth(c *check, g *group) {
	issues, severity := g.HealthIssues(), Warning
	if g.Is(ekstypes.NodegroupStatusDegraded, ekstypes.NodegroupStatusCreateFailed) {
		severity = Error
	} else if len(issues) == 0 {
		return
	}
	c.reportOn(g, severity, strings.Join(append([]string{"EKS reports the group as " + string(g.Nodegroup.Status)}, issues...), "; ")+".",
		advise("Repair what EKS names, or replace the group. This shows the resources concerned").
			run(c.aws("eks", "describe-nodegroup", "--cluster-name", c.Cluster, "--nodegroup-name", g.Name, "--query", "nodegroup.health")...))
}

func checkLastLaunch(c *check, g *group) {
	failure := g.Health.LastFailure
	if failure == nil {
		return
	}
	severity, message := Error, fmt.Sprintf("The group's last launch failed, %s ago: %s.", text.Age(failure.Time, c.Now), failure.Message)
	switch age, fallback := c.Now.Sub(failure.Time), c.fallbackFor(g); {
	case age >= 24*time.Hour:
		severity = Info
	case age >= time.Hour:
		severity = Warning
	case failure.Reason == health.NoCapacity && fallback != nil:
		severity, message = Warning, message+" Its pool also has "+fallback.Name+", which is healthy."
	}
	c.reportOn(g, severity, message, c.launchFix(g, failure.Reason))
}

// fallbackFor returns a healthy group of the same pool and device, or nil.
func (f *facts) fallbackFor(g *group) *group {
	for _, other := range f.modelled {
		samePool := slices.ContainsFunc(g.Pools, func(pool *config.Pool) bool { return slices.Contains(other.Pools, pool) })
		if samePool && other.Device() == g.Device() && len(other.Health.Problems) == 0 && other.Health.LastFailure == nil {
			return other
		}
	}
	return nil
}

func (c *check) launchFix(g *group, reason health.Reason) fix {
	showAttempts := c.onASG(g, "describe-scaling-activities", "--max-items", "5")
	switch {
	case reason == health.QuotaExceeded && g.Type() != nil:
		return c.quotaFix(cloud.QuotaOf(g.Type().Name, g.CapacityType()), 0)
	case reason == health.NoCapacity:
		return advise("Add a group of another type, zone or capacity type to the pool. This shows the attempts").run(showAttempts...)
	case reason == health.SubnetFull:
		return advise("Free addresses in the subnet, or add a group in a larger one. This shows the attempts").run(showAttempts...)
	default:
		return advise("Repair what AWS names, often the launch template or its KMS key. This shows the attempts").run(showAttempts...)
	}
}

// checkStartingInstances reports the newest instance at each stage that is past the pool's startTimeout.
func checkStartingInstances(c *check, g *group) {
	reported := map[health.Stage]bool{}
	for _, instance := range g.Health.Starting {
		if !instance.Overdue || reported[instance.Stage] {
			continue
		}
		reported[instance.Stage] = true
		problem, severity := instance.Problem(c.Now), Warning
		// Otherwise a newer instance has started well.
		if g.Health.Has(problem.Reason) {
			severity = Error
		}
		c.reportOn(g, severity, text.Sentence(problem.Message), c.instanceFix(instance))
	}
}

func (c *check) instanceFix(instance health.Instance) fix {
	switch instance.Stage {
	case health.Joining:
		return advise("Check the node role's access entry, the user data, and the route to the API server. This shows the boot log").
			run(c.aws("ec2", "get-console-output", "--instance-id", instance.ID, "--output", "text")...)
	case health.NotReady:
		return advise("Check the CNI's pod, and the agents that remove start-up taints. This shows the node's conditions and pods").
			run(c.kubectl("", "describe", "node", instance.Node.Name)...)
	default:
		return advise("See the check gpu-group. If it finds nothing, read the log of the device plugin's pod, which this lists").
			run(c.kubectl("", "get", "pods", "--all-namespaces", "--field-selector", "spec.nodeName="+instance.Node.Name)...)
	}
}

// checkProblem reports the problems that are not about one of the group's own launches or instances.
func checkProblem(c *check, g *group, problem health.Problem) {
	switch {
	case problem.SeenOn != "" && problem.SeenOn != g.Name && g.Health.LastFailure == nil:
		c.reportOn(g, Warning, fmt.Sprintf("A launch would fail now, as one of %s just did: %s.", problem.SeenOn, problem.Message),
			c.launchFix(cmp.Or(c.byName[problem.SeenOn], g), problem.Reason))
	case problem.Reason == health.LaunchFailed && problem.SeenOn == "" && g.suspends("Launch"):
		c.reportOn(g, Error, "The group's Launch process is suspended, so it gets no new nodes.",
			advise("Resume it").run(c.onASG(g, "resume-processes", "--scaling-processes", "Launch")...))
	case problem.Reason == health.BackedOff:
		// A recent failure of the group has its own finding, which says more.
		if failure := g.Health.LastFailure; failure == nil || c.Now.Sub(failure.Time) > time.Hour {
			c.reportOn(g, Error, text.Sentence(problem.Message),
				advise("Repair the cause. The autoscaler tries again after 5 to 30 minutes, or when it restarts"))
		}
	case problem.Reason == health.AtMaximum:
		checkMaximum(c, g)
	}
}

func checkMaximum(c *check, g *group) {
	maximum := aws.ToInt32(g.ASG.MaxSize)
	// A group of fixed size is always at its maximum.
	if maximum > 0 && !g.scales() {
		return
	}
	severity, message := Info, fmt.Sprintf("The group is at its maximum size of %d, so it cannot grow.", maximum)
	if maximum > 0 && len(g.Health.Starting)+g.Health.Unlaunched == 0 && g.Modelled() && c.fallbackFor(g) == nil {
		if at := slices.IndexFunc(c.pending, func(p *cluster.WaitingPod) bool { return p.Fits(&g.Node) }); at >= 0 {
			severity, message = Warning, message+" Pod "+c.pending[at].Name()+" is waiting, and would fit a new node."
		}
	}
	c.reportOn(g, severity, message, c.resizeGroup(advise("If it should grow, raise the maximum"), g, maxSize, maximum+1))
}
