package provision

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

const twoPools = `pools:
- {name: p, nodeSelector: {usage: p}, provision: {from: base, maxNodesPerGroup: 3, instanceFamily: [g6, g5]}}
- {name: q, nodeSelector: {usage: q}, provision: {from: base, maxNodesPerGroup: 3, instanceFamily: [m5, g5]}}`

// selectSizes adds a tiny pod for each of these sizes of m5.
func (w *world) selectSizes(sizes ...string) {
	for _, size := range sizes {
		w.pod("10m", "1Mi").Spec.NodeSelector[corev1.LabelInstanceTypeStable] = "m5." + size
	}
}

func TestEveryPoolGetsItsFirstChoiceBeforeAnyGetsItsSecond(t *testing.T) {
	w := newWorld(t, "ab", "maxNodesPerGroup: 3")
	w.configure(twoPools)
	w.Quota = 5
	w.expect("create g6-xlarge-a", "create nw-q-m5-large-a", "create g6-xlarge-b", "create nw-q-m5-large-b", "create g5-xlarge-a")
	plan := w.run()
	assert.Equal(t, 3, plan.Problems())
	assert.Contains(t, plan.Text(), "held: the quota of 5 node groups is used up")
}

func TestASecondChoiceGivesWayToANewPoolsFirst(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 3, instanceFamily: [g6, g5]")
	w.configure(twoPools)
	w.Quota = 2
	w.expect("close g5-xlarge-a")
	w.expect("delete g5-xlarge-a")
	w.expect("create nw-q-m5-large-a")
	w.expect()
}

func TestAPassAddsAtMostFourLargerGroupsAndEachSizeGetsOneFirst(t *testing.T) {
	w := newWorld(t, "abc", "maxNodesPerGroup: 3")
	w.selectSizes("xlarge", "2xlarge", "4xlarge")
	w.expect("create large-a", "create large-b", "create large-c", "create xlarge-a", "create 2xlarge-a", "create 4xlarge-a",
		"create xlarge-b")
	assert.Contains(t, w.notes(), "leaves 1 group for later")
	assert.Zero(t, w.decide().plan.Problems())
	w.expect("create 2xlarge-b", "create 4xlarge-b", "create xlarge-c", "create 2xlarge-c")
	w.expect("create 4xlarge-c")
}

func TestPodsCannotTakeThePlaceOfASuccessor(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 3")
	w.Quota = 4
	w.selectSizes("xlarge", "2xlarge", "4xlarge", "8xlarge")
	w.expect("create xlarge-a", "create 2xlarge-a")
	w.expect()
	assert.Contains(t, w.run().Text(), "kept for replacing")

	w.pods = nil
	assert.Empty(t, w.run().Actions, "a size that got no group is forgotten with its pod")
	w.version = "1.35"
	w.expect("create large-a*")
}

func TestAnEmptySizeThatNoPodNeedsGivesWay(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 3")
	w.Quota = 5
	w.selectSizes("xlarge", "2xlarge", "4xlarge")
	w.pass()
	w.join(prefix + "4xlarge-a")
	w.pods = nil
	w.selectSizes("2xlarge", "8xlarge")
	w.expect("close xlarge-a")
	w.expect("delete xlarge-a")
	w.expect("create 8xlarge-a")
	w.expect()
}
