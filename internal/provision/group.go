package provision

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/tagplan"
)

// closingReason is the value of a closing taint. It is a stored format.
type closingReason string

const (
	closedIdle     closingReason = "idle"
	closedOutdated closingReason = "outdated"
	closedUnwanted closingReason = "unwanted"
)

// group is a node group that exists, the provisioner's or not.
type group struct {
	*cluster.Group

	// pool is empty unless the provisioner created the group.
	pool string
	// closing is empty unless the group has the closing taint.
	closing closingReason
	// node is nil while the group can get no nodes.
	node *fit.Node
	// learned is what real nodes have shown of CPU, memory, pods and disk.
	learned corev1.ResourceList
}

func newGroup(existing *cluster.Group) *group {
	g := &group{Group: existing, closing: closingReason(catalog.Closing(existing.Group))}
	if pool, ours := catalog.Owner(existing.Group); ours {
		g.pool = pool
	}
	if !g.Modelled() || !g.IsOpen() {
		return g
	}
	g.node = &g.Node
	for key, value := range g.Plan.Model.Learned {
		if quantity, err := fit.ParseQuantity(value); err == nil && nodemodel.DependsOnLaunch(key) {
			g.learned = fit.Requests{corev1.ResourceName(key.Name): quantity}.AddTo(g.learned)
		}
	}
	return g
}

// failed reports whether EKS gave up creating the group.
func (g *group) failed() bool { return g.Is(ekstypes.NodegroupStatusCreateFailed) }

// changeable reports whether EKS would take a change to the group now.
func (g *group) changeable() bool {
	return g.ASG != nil && !g.Deleting() && g.Is(ekstypes.NodegroupStatusActive, ekstypes.NodegroupStatusDegraded)
}

func (g *group) desired() int32 {
	if g.ASG == nil {
		return 0
	}
	return aws.ToInt32(g.ASG.DesiredCapacity)
}

// busy reports whether the group has a node, or has been asked for one.
func (g *group) busy() bool {
	return g.ASG != nil && !g.Deleting() && (g.desired() > 0 || len(g.ASG.Instances) > 0)
}

func (g *group) issues() string {
	return cmp.Or(strings.Join(g.HealthIssues(), "; "), "EKS gives no cause")
}

// open reports whether the group is staying, as far as its own marks tell.
func (g *group) open() bool { return !g.Deleting() && g.closing == "" }

// leaving reports whether the group is closed or being deleted, with no failure so far.
func (g *group) leaving() bool { return !g.open() && !g.Is(ekstypes.NodegroupStatusDeleteFailed) }

// usable reports whether the group can get nodes, or will once EKS has finished with it.
func (g *group) usable() bool { return !g.Deleting() && !g.failed() }

// working reports whether pods can get a node from the group, with no change under way that could end that.
func (g *group) working() bool { return g.node != nil && g.open() && g.changeable() }

// ready reports whether the group can take the place of another: it is active or has nodes, and has its node-template tags.
func (g *group) ready() bool {
	return g.working() && (g.Is(ekstypes.NodegroupStatusActive) || len(g.Nodes) > 0) && g.Plan.Err == nil && !lacksFirstTags(g.Plan)
}

// lacksFirstTags reports whether a group has no node-template tag yet, or lacks what its predecessor had learned.
func lacksFirstTags(plan *tagplan.Plan) bool {
	tagged := slices.ContainsFunc(slices.Collect(maps.Keys(plan.Group.Tags)), func(key string) bool {
		return strings.HasPrefix(key, autoscaler.TemplatePrefix)
	})
	return plan.Err == nil && len(plan.Set) > 0 && (!tagged || plan.Inherited)
}

// problemFor returns what keeps the group from giving the pod a node, if another size might not have that problem.
// A launch that failed while the pod waited still counts once the group is healthy again. Otherwise, with many groups to try,
// the first would be healthy again before the last had failed, and no fallback would be added.
func (g *group) problemFor(pod *waitingPod) *health.Problem {
	// An autoscaler that does not find this group would not find another either.
	if problem := g.Health.For(pod.Pod); problem != nil && problem.Reason != health.AtMaximum && problem.Reason != health.NotDiscovered {
		return problem
	}
	if last := g.Health.LastFailure; last != nil && last.Time.After(pod.since) {
		return last
	}
	return nil
}
