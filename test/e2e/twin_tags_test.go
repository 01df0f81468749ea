package e2e

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/rig/packing"
)

// The README and docs/tags.md quote these counts. Change them together.
const (
	tagCaseCount             = 76
	rightWithoutNodewake     = 38
	rightWithLabelsAndTaints = 39
)

// autoscalerSetup is what differs between autoscalers that read the same tags.
type autoscalerSetup struct {
	name                   string
	eksAPI, balancingLabel bool
}

// The first is the usual one.
var autoscalerSetups = []autoscalerSetup{
	{"with the EKS API", true, false},
	{"with the EKS API and a balancing label", true, true},
	{"without the EKS API", false, false},
	{"without the EKS API and with a balancing label", false, true},
}

// growth counts new nodes by group, and leaves out the groups that get none.
type growth map[string]int32

// stopped is the growth of a group that makes every later scale-up in the cluster fail.
const stopped = -1

func (c tagCase) wantedGrowth() growth {
	want := growth{c.name: c.want, c.rivalName(): c.wantOnRival}
	maps.DeleteFunc(want, func(_ string, nodes int32) bool { return nodes == 0 })
	return want
}

// modelGrowth returns what our model of the autoscaler, with the least-waste expander, does for a case's pods.
func (s *tagTwin) modelGrowth(c tagCase, groups map[string]*cloud.Group, setup autoscalerSetup) growth {
	var pods []*fit.Pod
	for _, pod := range c.waitingPods() {
		pods = append(pods, fit.NewPod(pod))
	}
	best, leastWaste := growth{}, math.Inf(1)
	for _, name := range []string{c.name, c.rivalName()} {
		if groups[name] == nil {
			continue
		}
		node, capacity := s.modelTemplate(groups[name], setup)
		count := int32(packing.NodesFor(pods, &node))
		if count == 0 {
			continue
		}
		// Every option has the same pods, so the one that they fill most wastes least.
		waste := 0.0
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			asked, has := pods[0].Requests.Of(name), capacity[name]
			waste -= asked.AsApproximateFloat64() / has.AsApproximateFloat64() / float64(count)
		}
		if autoscaler.StopsScaleUp(&node) {
			count = stopped
		}
		if waste < leastWaste {
			best, leastWaste = growth{name: count}, waste
		}
	}
	return best
}

// modelTemplate returns the node that the autoscaler expects from a group, and that node's capacity.
func (s *tagTwin) modelTemplate(g *cloud.Group, setup autoscalerSetup) (fit.Node, corev1.ResourceList) {
	seen := g.AsAutoscalerSees(g.Tags)
	if !setup.eksAPI {
		seen.Nodegroup = nil
	}
	template, daemons := seen.Template(), fit.DaemonPods(s.daemonSets)
	live := s.live[g.Name]
	if live == nil {
		return template.WithDaemons(daemons), template.Allocatable
	}
	node := nodemodel.Shape(live)
	for name, quantity := range template.Allocatable {
		if _, listed := live.Status.Allocatable[name]; !listed && !setup.balancingLabel {
			node.Allocatable[name] = quantity
		}
	}
	return node.WithDaemons(daemons), live.Status.Capacity
}

// withTags returns copies of the groups that have other tags.
func withTags(groups map[string]*cloud.Group, tagsOf func(*cloud.Group) map[string]string) map[string]*cloud.Group {
	copies := map[string]*cloud.Group{}
	for name, g := range groups {
		retagged := *g
		retagged.Tags = tagsOf(g)
		copies[name] = &retagged
	}
	return copies
}

func TestTagTwinsUnderOurModelOfTheAutoscaler(t *testing.T) {
	t.Parallel()
	s := newTagTwin(t, rig.NewCluster(t, rig.ClusterOptions{}))
	s.runSyncer(t)
	s.addWaitingPods(t)
	s.sync(t)
	for name, report := range s.sync(t) {
		assert.Empty(t, report.Set, "%s: a second pass writes nothing", name)
		assert.Empty(t, report.Remove, "%s: a second pass removes nothing", name)
	}

	tagged := s.readGroups(t)
	untagged := withTags(tagged, func(g *cloud.Group) map[string]string { return s.untagged[g.Name].Tags })
	copied := withTags(untagged, func(g *cloud.Group) map[string]string {
		tags := maps.Clone(g.Tags)
		for key, value := range nodemodel.New(g).Declared {
			tags[key.Tag()] = value
		}
		return tags
	})
	var rightUntagged, rightCopied int
	for _, c := range tagCases() {
		for _, setup := range autoscalerSetups {
			assert.Equal(t, c.wantedGrowth(), s.modelGrowth(c, tagged, setup), "%s, %s", c.name, setup.name)
		}
		if maps.Equal(c.wantedGrowth(), s.modelGrowth(c, untagged, autoscalerSetups[0])) {
			rightUntagged++
		}
		if maps.Equal(c.wantedGrowth(), s.modelGrowth(c, copied, autoscalerSetups[0])) {
			rightCopied++
		}
	}
	assert.Len(t, tagCases(), tagCaseCount)
	assert.Equal(t, rightWithoutNodewake, rightUntagged, "cases right without nodewake")
	assert.Equal(t, rightWithLabelsAndTaints, rightCopied, "cases right with only labels and taints copied")

	s.sync(t, "--remove")
	for name, g := range s.readGroups(t) {
		assert.ElementsMatch(t, slices.Collect(maps.Keys(s.untagged[name].Tags)), slices.Collect(maps.Keys(g.Tags)), "%s, after --remove", name)
	}
}
