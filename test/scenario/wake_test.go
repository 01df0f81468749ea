package scenario_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/internal/wake"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/rig/kubelet"
	"github.com/nodewake/nodewake/test/scenario"
)

// This test and the next count nodes exactly. They do not run in parallel, because holds lapse on a machine that is overloaded.
func TestEachCaseLaunchesOnlyWhatItNeeds(t *testing.T) {
	site := observe(t, scenario.Options{Speedup: speedup(4)}, scenario.All()...)
	assert.Empty(t, site.AWS.Calls("autoscaling:DescribeScalingActivities"), "no pod has waited yet")
	results, err := site.Run(t.Context(), rig.Patience)
	require.NoError(t, err)
	for _, result := range results {
		assert.NoError(t, result.Err())
	}
	site.awaitNoStandIns(t)
	assert.NotContains(t, site.Logs(), "is forbidden: User", "the chart grants too little")

	site.awaitEvent(t, "spot", wake.ReasonWaking, "for a node in node group spot-dry.")
	site.awaitEvent(t, "spot", wake.ReasonLaunchFailed,
		"There is no Spot capacity available that matches your request. Trying node group spot-on-demand next.")
	site.awaitEvent(t, "spot", wake.ReasonNodeStarting, "spot-on-demand")
	for _, want := range []struct {
		metric, label string
		value         float64
	}{
		{"steering", "", 1}, {"held_pods", `pool="spot"`, 0}, {"fallbacks_total", `pool="spot"`, 1},
		{"launch_seconds_count", `pool="eight"`, 8}, {"node_seconds_count", `pool="eight"`, 8},
		{"pool_healthy_groups", `pool="quota"`, 1},
	} {
		rig.Eventually(t, func(c *assert.CollectT) {
			labels := []string{want.label}
			if want.label == "" {
				labels = nil
			}
			value, err := site.Syncer.Metric("nodewake_wake_"+want.metric, labels...)
			require.NoError(c, err)
			assert.Equal(c, want.value, value, want.metric)
		})
	}
	failures, err := site.Syncer.Metric("nodewake_wake_failed_launches_total", `reason="QuotaExceeded"`)
	require.NoError(t, err)
	assert.Positive(t, failures)
}

// rule is a case that a test plays by hand.
type rule struct {
	scenario.Scenario

	// start begins the case, and returns the rest of it. So all the cases wait at the same time.
	start func(*testing.T, *observed, scenario.Scenario) (finish func(*testing.T))
}

func TestTheRulesThatKeepAWorkingClusterWorking(t *testing.T) {
	limited := pool("every-hold-ends")
	limited.StartTimeout = 15 * time.Second
	// This one has a type of its own, so that its failure rules out no group of another case.
	retried := pool("retry-succeeds")
	retried.Groups[0].InstanceType = "g6.8xlarge"
	rules := []rule{
		{pool("all-or-none"), aPodThatCannotBeCopiedStopsAllStandIns}, {pool("outsider"), aPodOfNoPoolIsSteeredWithTheRest},
		{pool("passed-over"), noStandInForAPodThatTheAutoscalerPassesOver}, {pool("not-taken"), steeringStopsIfTheNodeDoesNotTakeThePod},
		{pool("terminating"), noNodeStartsForRoomThatIsBeingFreed}, {limited, everyHoldEnds}, {retried, aRetryCostsAtMostOneSpareNode},
	}
	var pools []scenario.Scenario
	for _, r := range rules {
		pools = append(pools, r.Scenario)
	}
	site := observe(t, scenario.Options{Speedup: speedup(5)}, pools...)
	finishes := make([]func(*testing.T), len(rules))
	for i, r := range rules {
		finishes[i] = r.start(t, site, r.Scenario)
	}
	for i, r := range rules {
		t.Run(r.Name, finishes[i])
	}
}

func aPodThatCannotBeCopiedStopsAllStandIns(t *testing.T, site *observed, c scenario.Scenario) func(*testing.T) {
	server := c.Pod(0)
	server.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
	// The first pod has no hold, so a running autoscaler could serve it before nodewake has had to decide.
	site.Autoscaler.Stop()
	pods := []*corev1.Pod{site.create(t, server), site.create(t, c.Pod(1))}
	site.awaitEvent(t, c.Name, wake.ReasonLeft, "cannot be steered: it uses host ports")
	require.NoError(t, site.RestartAutoscaler(t.Context()))
	return func(t *testing.T) {
		site.awaitNode(t, pods...)
		site.assertNoStandIn(t, pods...)
		launched := site.launched(c)
		assert.Equal(t, 2, launched[0]+launched[1])
	}
}

func aPodOfNoPoolIsSteeredWithTheRest(t *testing.T, site *observed, c scenario.Scenario) func(*testing.T) {
	outsider := c.Pod(0)
	outsider.Namespace = site.Namespace(t, nil)
	pods := []*corev1.Pod{site.create(t, outsider), site.create(t, c.Pod(1))}
	return func(t *testing.T) {
		site.awaitNode(t, pods...)
		launched := site.launched(c)
		assert.Equal(t, 2, launched[0]+launched[1])
	}
}

func noStandInForAPodThatTheAutoscalerPassesOver(t *testing.T, site *observed, c scenario.Scenario) func(*testing.T) {
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "expendable"}, Value: -100}
	_, err := site.Client.SchedulingV1().PriorityClasses().Create(t.Context(), class, metav1.CreateOptions{})
	require.NoError(t, err)
	expendable, gated, foreign := c.Pod(0), c.Pod(1), c.Pod(2)
	expendable.Spec.PriorityClassName = class.Name
	gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
	foreign.Spec.SchedulerName = "other"
	rig.Eventually(t, func(collect *assert.CollectT) {
		stored, err := site.CreatePod(t.Context(), expendable)
		require.NoError(collect, err)
		expendable = stored
	})
	pods := []*corev1.Pod{expendable, site.create(t, gated), site.create(t, foreign)}
	return func(t *testing.T) {
		require.NoError(t, site.Autoscaler.AwaitLoops(t.Context(), 1))
		site.assertNoStandIn(t, pods...)
		assert.Equal(t, []int{0, 0}, site.launched(c))
	}
}

func steeringStopsIfTheNodeDoesNotTakeThePod(t *testing.T, site *observed, c scenario.Scenario) func(*testing.T) {
	site.Kubelets.SetBoot(c.GroupName(c.Groups[0]), kubelet.Boot{Taints: []corev1.Taint{{Key: "from-user-data", Effect: "NoSchedule"}}})
	pod := site.create(t, c.Pod(0))
	return func(t *testing.T) {
		site.awaitEvent(t, c.Name, wake.ReasonLeft, "has not taken it")
		site.awaitRelease(t, pod)
	}
}

func noNodeStartsForRoomThatIsBeingFreed(t *testing.T, site *observed, c scenario.Scenario) func(*testing.T) {
	site.Kubelets.SetBoot(c.GroupName(c.Groups[0]), kubelet.Boot{PodsStopAfter: 12 * time.Second})
	old := c.Pod(0)
	old.Spec.TerminationGracePeriodSeconds = new(int64(30))
	site.create(t, old)
	return func(t *testing.T) {
		site.await(t, old, "runs", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
		require.NoError(t, site.Client.CoreV1().Pods(c.Name).Delete(t.Context(), old.Name, metav1.DeleteOptions{}))
		next := site.create(t, c.Pod(1))
		site.awaitNode(t, next)
		site.assertNoStandIn(t, next)
		site.awaitEvent(t, c.Name, wake.ReasonAwaitingRoom, "Terminating pods will free room")
		assert.Equal(t, []int{1, 0}, site.launched(c))
	}
}

func everyHoldEnds(t *testing.T, site *observed, c scenario.Scenario) func(*testing.T) {
	for _, g := range c.Groups {
		site.Kubelets.SetBoot(c.GroupName(g), kubelet.Boot{JoinAfter: kubelet.Never})
	}
	pod := site.create(t, c.Pod(0))
	return func(t *testing.T) {
		site.awaitEvent(t, c.Name, wake.ReasonLaunchFailed, "NodeNotJoined")
		site.awaitRelease(t, pod)
		held, _ := site.everHad(pod)
		assert.True(t, held)
	}
}

func aRetryCostsAtMostOneSpareNode(t *testing.T, site *observed, c scenario.Scenario) func(*testing.T) {
	// The retry comes after the fallback has begun. Whether it comes before the autoscaler gives the group up is left to chance.
	require.NoError(t, site.AWS.SetLaunches(c.GroupName(c.Groups[0]),
		rig.Launches{Delay: time.Second, Failure: rig.NoOnDemandCapacity, FailTimes: 1, RetryAfter: 5 * time.Second}))
	pod := site.create(t, c.Pod(0))
	return func(t *testing.T) {
		site.awaitNode(t, pod)
		launched := site.launched(c)
		assert.LessOrEqual(t, launched[0], 1)
		assert.LessOrEqual(t, launched[1], 1)
	}
}

// The twin is TestTheBaselineFallsBackByPriority: the same cases and the same autoscaler, with no nodewake.
func TestAnAutoscalerWithItsOldFlagsIsNotSteered(t *testing.T) {
	t.Parallel()
	site := observe(t, scenario.Options{OwnAutoscaler: true, ByPriority: true, Speedup: speedup(20)}, twinCases...)
	require.NoError(t, site.AwaitSteering(t.Context(), steering.NoBypass))
	results, err := site.Run(t.Context(), rig.Patience)
	require.NoError(t, err)
	for _, result := range results {
		assert.NoError(t, result.Err())
	}
	site.mu.Lock()
	defer site.mu.Unlock()
	assert.Empty(t, site.held)
	assert.Empty(t, site.stoodIn)
}
