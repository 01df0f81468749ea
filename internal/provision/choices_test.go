package provision

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/health"
)

const (
	fourChoices = "instanceFamily: [g6, g5], capacityType: [SPOT, ON_DEMAND], "

	noCapacity = "InsufficientInstanceCapacity - There is no Spot capacity available that matches your request."
	overQuota  = "MaxSpotInstanceCountExceeded - Max spot instance count exceeded."
)

func (w *world) gpuPod(cpu string) *corev1.Pod {
	pod := w.pod(cpu, "1Gi")
	pod.Spec.Containers[0].Resources.Requests["nvidia.com/gpu"] = resource.MustParse("1")
	return pod
}

func TestEveryChoiceHasItsSmallestSizeAndItsOwnBalancingLabel(t *testing.T) {
	w := newWorld(t, "a", fourChoices+"maxNodesPerGroup: 3, minNodes: 1")
	w.expect("create g6-xlarge-a-spot", "create g5-xlarge-a-spot", "create g6-xlarge-a", "create g5-xlarge-a")
	w.expect()
	labels := map[string]bool{}
	for name, g := range w.groups {
		labels[g.Nodegroup.Labels[config.BalanceLabel]] = true
		assert.Equal(t, name == "nw-p-g6-xlarge-a-spot", *g.Nodegroup.ScalingConfig.MinSize == 1, name)
	}
	assert.Len(t, labels, 4)
}

func TestAnUnhealthySizeIsFollowedByTheNextChoiceBeforeALargerSize(t *testing.T) {
	w := started(t, "a", fourChoices+"maxNodesPerGroup: 3")
	w.gpuPod("6")
	for _, next := range []string{"g6-2xlarge-a-spot", "g5-2xlarge-a-spot", "g6-2xlarge-a", "g5-2xlarge-a", "g6-4xlarge-a-spot"} {
		w.expect("create " + next)
		w.expect()
		*w.groups["nw-p-"+next].ASG.DesiredCapacity = 1
		w.failLaunch("nw-p-"+next, noCapacity)
	}
}

func TestOneHealthyZoneIsEnough(t *testing.T) {
	w := started(t, "ab", "instanceFamily: g5, maxNodesPerGroup: 3")
	w.gpuPod("1")
	w.failLaunch("nw-p-g5-xlarge-a", noCapacity)
	w.expect()
	w.failLaunch("nw-p-g5-xlarge-b", noCapacity)
	w.expect("create g5-2xlarge-a", "create g5-2xlarge-b")
}

func TestAnOldFailureCountsOnlyForAPodThatWasWaitingThen(t *testing.T) {
	w := started(t, "a", "instanceFamily: g5, maxNodesPerGroup: 3")
	early := w.gpuPod("1")
	w.advance(time.Second)
	w.failLaunch("nw-p-g5-xlarge-a", noCapacity)
	w.advance(health.FailureMemory)
	w.pods = nil
	w.gpuPod("1")
	w.expect()
	w.pods = append(w.pods, early)
	w.expect("create g5-2xlarge-a")
}

func TestNoSizeIsAddedUnderAQuotaThatIsUsedUp(t *testing.T) {
	w := started(t, "a", "instanceFamily: [g6, g5], capacityType: SPOT, maxNodesPerGroup: 3")
	w.gpuPod("1")
	w.failLaunch("nw-p-g6-xlarge-a-spot", overQuota)
	w.expect()
	assert.Contains(t, w.notes(), "cannot launch")
}

func TestASpotSizeStaysWhileItsPodsRunOnDemand(t *testing.T) {
	w := started(t, "a", "instanceFamily: g5, capacityType: [SPOT, ON_DEMAND], maxNodesPerGroup: 3")
	pod := w.gpuPod("6")
	w.expect("create g5-2xlarge-a-spot")
	w.failLaunch("nw-p-g5-2xlarge-a-spot", noCapacity)
	w.expect("create g5-2xlarge-a")
	w.join("nw-p-g5-2xlarge-a")
	pod.Spec.NodeName = "elsewhere"
	for range 3 {
		w.expect()
		w.advance(time.Hour)
	}
}

func TestANewFirstChoiceTakesOverTheMinimumOnceItIsReady(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 3, minNodes: 1")
	w.provision("maxNodesPerGroup: 3, minNodes: 1, capacityType: [SPOT, ON_DEMAND]")
	w.expect("create large-a-spot")
	w.expect("update large-a")
	assert.Zero(t, *w.groups[prefix+"large-a"].Nodegroup.ScalingConfig.MinSize)
}
