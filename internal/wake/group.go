package wake

import (
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/health"
)

const (
	// requestLife is how long a request for an instance counts as a node on its way.
	requestLife = time.Minute
	// clockSlack allows for AWS's clock, and for its times in whole seconds.
	clockSlack = 2 * time.Second
)

// request is the state of the instances that a group has been asked for, and does not have.
type request int

const (
	noRequest request = iota
	// requestOpen waits for AWS's answer.
	requestOpen
	// requestFailed has been refused. The autoscaler counts its nodes as coming until it next reads the group.
	requestFailed
	// requestStalled is old, and there is no sign of why.
	requestStalled
)

// group is a node group that can be reasoned about: it has a model and an Auto Scaling group.
type group struct {
	*cluster.Group
	groupMemory

	request request
	// template is the node that the autoscaler expects. It is worked out when it is first needed.
	template *fit.Node
}

func (d *decision) readGroups() {
	for _, source := range d.Snapshot.Groups {
		if source.ASG == nil || source.Deleting() || !source.Modelled() {
			continue
		}
		g := &group{Group: source, groupMemory: d.before.groups[source.Name]}
		desired := aws.ToInt32(g.ASG.DesiredCapacity)
		// AWS also launches by itself, in place of an instance that it has taken away.
		if g.Health.Unlaunched > 0 && (desired > g.desired || g.requestSeen.IsZero()) {
			g.requestedAfter, g.requestSeen = g.readAt, d.now
		} else if g.Health.Unlaunched == 0 {
			g.requestedAfter, g.requestSeen = time.Time{}, time.Time{}
		}
		if !g.ReadAt.Equal(g.readAt) {
			d.reportFailures(g)
		}
		growing := g.Health.Unlaunched+len(g.Health.Starting) > 0
		d.plan.Retag = d.plan.Retag || growing && !g.growing && g.looksIdleWithoutDevice()
		g.desired, g.readAt, g.growing = desired, g.ReadAt, growing
		g.request = g.requestState(d.now)
		d.groups = append(d.groups, g)
	}
}

// requestState calls a request failed only on the group's own evidence. While a launch may still succeed,
// asking another group could start two nodes for one pod.
func (g *group) requestState(now time.Time) request {
	last := g.Health.LastFailure
	refused := last != nil && last.Time.After(g.requestedAfter.Add(-clockSlack))
	// A group with zones left to try has a failure, but no problem yet.
	ruledOut := slices.ContainsFunc(g.Health.Problems, func(p health.Problem) bool { return p.SeenOn != "" })
	suspended := slices.ContainsFunc(g.Health.Problems, func(p health.Problem) bool {
		return p.Reason == health.LaunchFailed && p.SeenOn == ""
	})
	old := now.Sub(g.requestSeen) > requestLife
	switch {
	case g.Health.Unlaunched == 0:
		return noRequest
	case refused && (ruledOut || old), suspended, g.Health.Has(health.BackedOff):
		return requestFailed
	case old:
		return requestStalled
	default:
		return requestOpen
	}
}

// unlistedInstances counts the instances that have just been launched, and that AWS does not yet list in their group.
func (d *decision) unlistedInstances(g *group) (count int) {
	for _, launch := range health.Launches(d.Snapshot.Activities[g.Name].Value) {
		listed := slices.ContainsFunc(g.ASG.Instances, func(i asgtypes.Instance) bool { return aws.ToString(i.InstanceId) == launch.Instance })
		if launch.Instance != "" && !listed && d.now.Sub(launch.Start) < requestLife {
			count++
		}
	}
	return count
}

// problemFor returns what keeps a new node of the group from serving the pod, or nil.
func (g *group) problemFor(pod *fit.Pod) *health.Problem {
	if problem := g.Health.For(pod); g.request != requestFailed || problem != nil && !autoscalerKnows(problem) {
		return problem
	}
	if g.Health.LastFailure != nil {
		return g.Health.LastFailure
	}
	return g.Health.For(pod)
}

// autoscalerKnows reports whether the autoscaler avoids a group with this problem by itself.
func autoscalerKnows(problem *health.Problem) bool {
	return problem.Reason == health.AtMaximum || problem.Reason == health.BackedOff || problem.Reason == health.NotDiscovered
}

// hasStartedNode reports whether the autoscaler can take its template from a real node.
func (g *group) hasStartedNode() bool {
	starting := 0
	for _, instance := range g.Health.Starting {
		if instance.Node != nil {
			starting++
		}
	}
	return len(g.Nodes) > starting
}

func (g *group) emptyTemplate() *fit.Node {
	if g.template == nil {
		g.template = g.Template(g.Plan.Tags())
	}
	return g.template
}

// looksIdleWithoutDevice reports whether the idleTimeout tag could remove a node of the group that still waits for its device.
func (g *group) looksIdleWithoutDevice() bool {
	_, labelled := g.Node.Labels[autoscaler.LabelAccelerator]
	if g.Device() == "" || labelled {
		return false
	}
	_, tagged := g.Plan.Tags()[autoscaler.UnneededTime.Tag()]
	return tagged
}

// reportFailures leaves out the launches that failed before the first decision, which an earlier process may have reported.
func (d *decision) reportFailures(g *group) {
	seen := sets.New[string]()
	for _, launch := range health.Launches(d.Snapshot.Activities[g.Name].Value) {
		if launch.Reason == "" {
			continue
		}
		seen.Insert(launch.ID)
		if !g.failures.Has(launch.ID) && !d.before.first.IsZero() && launch.End.After(d.before.first.Add(-clockSlack)) {
			d.plan.Report.Failures = append(d.plan.Report.Failures, Failure{Group: g.Name, Reason: launch.Reason, Message: launch.Message})
		}
	}
	if len(seen) > 0 {
		g.failures = seen
	}
}

func names(groups []*group) []string {
	all := make([]string, len(groups))
	for i, g := range groups {
		all[i] = g.Name
	}
	return all
}
