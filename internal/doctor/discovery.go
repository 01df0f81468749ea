package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/text"
)

func notDiscoverable(c *check) {
	c.has(c.NodeGroups.Err)
	c.reportUnreadGroups(func(g *group) error {
		if lostASG(g) {
			return nil
		}
		return g.Err
	})
	c.reportUnreadGroups(func(g *group) error { return c.Activities[g.Name].Err })
	for _, g := range c.groups {
		unhealthy(c, g)
		if g.ASG == nil {
			continue
		}
		undiscovered(c, g)
		failedLaunch(c, g)
		if g.suspends("Launch") {
			c.reportOn(g, Error, "The group's Launch process is suspended, so it gets no new nodes.",
				advise("Resume it").run(c.onASG(g, "resume-processes", "--scaling-processes", "Launch")...))
		}
		if aws.ToInt32(g.ASG.MaxSize) == 0 {
			c.reportOn(g, Info, "The group's maximum size is 0, so it cannot wake.",
				advise("If it should, raise the maximum").run(c.onASG(g, "update-auto-scaling-group", "--max-size", "1")...))
		}
	}
}

// lostASG tells an answer that lacked the group's ASG from a call that failed.
func lostASG(g *group) bool {
	_, failedCall := errors.AsType[*cloud.CallError](g.Err)
	return g.Err != nil && g.Nodegroup != nil && !failedCall
}

func unhealthy(c *check, g *group) {
	ng := g.Nodegroup
	if ng == nil {
		return
	}
	issues := g.HealthIssues()
	if lostASG(g) {
		issues = append(issues, g.Err.Error())
	}
	severity := Warning
	if ng.Status == ekstypes.NodegroupStatusDegraded || ng.Status == ekstypes.NodegroupStatusCreateFailed || lostASG(g) {
		severity = Error
	} else if len(issues) == 0 {
		return
	}
	c.reportOn(g, severity, strings.Join(append([]string{"EKS reports the group as " + string(ng.Status)}, issues...), "; ")+".",
		advise("Repair what EKS names, or replace the group. This shows the resources concerned").
			run(c.aws("eks", "describe-nodegroup", "--cluster-name", c.Cluster, "--nodegroup-name", g.Name, "--query", "nodegroup.health")...))
}

func undiscovered(c *check, g *group) {
	discovery := g.Discovery
	if !discovery.Found && c.flagsFindNothing(c.Autoscaler.Flags) {
		// The autoscaler check reports such flags. Go by the tags that the corrected flags would ask for.
		discovery = autoscaler.UsualDiscovery(g.ForDiscovery())
	}
	missing := discovery.MissingTags
	switch {
	case discovery.Found:
		return
	case len(missing) > 0:
	case len(c.Autoscaler.Flags["nodes"]) > 0:
		c.reportOn(g, c.undiscoveredSeverity(g), "The autoscaler's --nodes flags leave the group out, so it is never scaled.",
			c.editAutoscaler(&c.Autoscaler.Deployments[0], "Replace them with "+discoveryFlag(c.Cluster)))
		return
	default:
		c.reportOn(g, c.undiscoveredSeverity(g), "The autoscaler's status does not list the group, so it is never scaled.",
			advise("Check the autoscaler's region, its IAM role, and that it has %s", discoveryFlag(c.Cluster)))
		return
	}
	var keys, tags []string
	for key, value := range missing {
		if value == "" {
			value = "true"
		}
		keys, tags = append(keys, key), append(tags, newASGTag(g, key, value))
	}
	slices.Sort(tags)
	c.reportOn(g, c.undiscoveredSeverity(g), "The autoscaler cannot find the group, whose Auto Scaling group lacks "+some(keys)+".",
		advise("Add what is missing").run(c.aws(append([]string{"autoscaling", "create-or-update-tags", "--tags"}, tags...)...)...))
}

func (c *check) undiscoveredSeverity(g *group) Severity {
	if !g.scales() || len(c.Autoscaler.Deployments) == 0 && c.otherAutoscaler != "" {
		return Info
	}
	return Error
}

// failedLaunch looks at the last launch that has ended, since a success makes earlier failures history.
func failedLaunch(c *check, g *group) {
	for _, activity := range c.Activities[g.Name].Value {
		failed := activity.StatusCode == asgtypes.ScalingActivityStatusCodeFailed || activity.StatusCode == asgtypes.ScalingActivityStatusCodeCancelled
		switch {
		case !strings.HasPrefix(aws.ToString(activity.Description), "Launching"):
		case activity.StatusCode == asgtypes.ScalingActivityStatusCodeSuccessful:
			return
		case failed:
			severity, age := Info, max(c.Now.Sub(aws.ToTime(activity.StartTime)), 0)
			if age < time.Hour {
				severity = Error
			} else if age < 24*time.Hour {
				severity = Warning
			}
			c.reportOn(g, severity, fmt.Sprintf("The group's last launch failed, %s ago: %s.", duration.HumanDuration(age), text.Clause(aws.ToString(activity.StatusMessage))),
				advise("Raise the quota or repair the launch template. Where EC2 is out of capacity, add a group of another type or zone. This shows the attempts").
					run(c.onASG(g, "describe-scaling-activities", "--max-items", "5")...))
			return
		}
	}
}
