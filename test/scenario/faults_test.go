package scenario_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/internal/wake"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/scenario"
)

// restartSyncer stops the syncer, which hands over the lease, and starts another. Settings, if given, are added to its config.
func (s *observed) restartSyncer(t *testing.T, want steering.Reason, settings ...string) {
	t.Helper()
	_, err := s.Syncer.Terminate()
	require.NoError(t, err)
	var args []string
	if len(settings) > 0 {
		path := filepath.Join(t.TempDir(), "config.yaml")
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(settings, "\n")), 0o600))
		args = append(args, "--config="+path)
	}
	s.Syncer, err = s.StartComponent(t.Context(), "sync", args...)
	require.NoError(t, err)
	require.NoError(t, s.AwaitSteering(t.Context(), want))
}

// slowLaunch creates a pod whose launch AWS answers only after the delay, and waits until the syncer holds it for that launch.
func (s *observed) slowLaunch(t *testing.T, c scenario.Scenario, delay time.Duration) *corev1.Pod {
	t.Helper()
	require.NoError(t, s.AWS.SetLaunches(c.GroupName(c.Groups[0]), rig.Launches{Delay: delay}))
	pod := s.create(t, c.Pod(0))
	s.awaitStandIn(t, pod)
	s.awaitNoStandIns(t)
	s.awaitRenewal(t, pod)
	return pod
}

func TestPodsGetTheirNodesWhenNodewakeIsKilled(t *testing.T) {
	t.Parallel()
	undecided, asking, launching, ignored := pool("undecided"), pool("asking"), pool("launching"), pool("ignored")
	site := observe(t, scenario.Options{Speedup: speedup(5)}, undecided, asking, launching, ignored)

	// One kill meets a pod at each step. With the autoscaler stopped, a stand-in stays.
	pods := []*corev1.Pod{site.slowLaunch(t, launching, 20*time.Second)}
	site.awaitEvent(t, launching.Name, wake.ReasonWaking, "launching-first")
	site.Autoscaler.Stop()
	pods = append(pods, site.create(t, asking.Pod(0)))
	site.awaitStandIn(t, pods[1])
	site.Syncer.Kill()
	pods = append(pods, site.create(t, undecided.Pod(0)))
	assert.True(t, isHeld(pods[2]), "the webhook has not yet seen that the syncer is gone")

	site.awaitNoStandIns(t)
	// From 1.36 a restarted autoscaler does not count the nodes that it asked for earlier, with or without nodewake.
	site.awaitNode(t, pods[0])
	require.NoError(t, site.RestartAutoscaler(t.Context()))
	site.awaitNode(t, pods...)
	for _, c := range []scenario.Scenario{undecided, asking, launching} {
		launched := site.launched(c)
		assert.Equal(t, 1, launched[0]+launched[1], c.Name)
	}

	// Another syncer takes over. A stopped autoscaler ignores its stand-in, and must get the pod back.
	site.restartSyncer(t, steering.Steering)
	site.Autoscaler.Stop()
	pod := site.create(t, ignored.Pod(0))
	site.awaitStandIn(t, pod)
	site.awaitEvent(t, ignored.Name, wake.ReasonLeft, "the autoscaler did not act on a stand-in")
	site.awaitRelease(t, pod)
	site.awaitNoStandIns(t)
}

func TestNodewakeLetsGoWhenItCannotOrMayNotSteer(t *testing.T) {
	t.Parallel()
	stopped, cutOff, denied, refused := pool("stopped"), pool("cut-off"), pool("denied"), pool("refused")
	audited, disabled, locked := pool("audited"), pool("disabled"), pool("locked-out")
	site := observe(t, scenario.Options{Speedup: speedup(10)}, stopped, cutOff, denied, refused, audited, disabled, locked)
	// Each pod's node is awaited at the end, so that the cases do not wait for each other's nodes.
	var pods []*corev1.Pod
	poolOf := func(c scenario.Scenario) string {
		return "pools: [{name: gpu, match: [{namespaces: [" + c.Name + "]}], prefer: " + c.Prefer + "}]"
	}

	t.Run("AWS throttles every call", func(t *testing.T) {
		pod := site.slowLaunch(t, cutOff, 30*time.Second)
		restore := site.AWS.Inject(rig.Fault{Action: "autoscaling:Describe*", Failure: rig.Throttled})
		site.AWS.ResetCalls()
		require.NoError(t, site.AwaitSteering(t.Context(), steering.CannotRead))
		assert.LessOrEqual(t, len(site.AWS.Calls("autoscaling:DescribeScalingActivities")), 7, "calls must back off")
		site.await(t, pod, "has no hold", func(pod *corev1.Pod) bool { return !scenario.HasHoldMarker(pod) })
		restore()
		require.NoError(t, site.AwaitSteering(t.Context(), steering.Steering))
		pods = append(pods, pod)
	})
	t.Run("a policy refuses stand-ins", func(t *testing.T) {
		require.NoError(t, site.Apply(t.Context(),
			"{apiVersion: v1, kind: ResourceQuota, metadata: {name: none, namespace: nodewake}, spec: {hard: {pods: '0'}}}"))
		quotas := site.Client.CoreV1().ResourceQuotas(scenario.Namespace)
		rig.Eventually(t, func(c *assert.CollectT) {
			quota, err := quotas.Get(t.Context(), "none", metav1.GetOptions{})
			require.NoError(c, err)
			assert.NotEmpty(c, quota.Status.Used)
		})
		pod := site.create(t, refused.Pod(0))
		site.awaitEvent(t, refused.Name, wake.ReasonLeft, "exceeded quota")
		require.NoError(t, site.AwaitSteering(t.Context(), steering.StandInsRefused))
		site.await(t, pod, "has no hold", func(pod *corev1.Pod) bool { return !scenario.HasHoldMarker(pod) })
		require.NoError(t, quotas.Delete(t.Context(), "none", metav1.DeleteOptions{}))
		pods = append(pods, pod)
	})
	t.Run("audit mode only logs", func(t *testing.T) {
		site.restartSyncer(t, steering.AuditMode, "mode: audit", poolOf(audited))
		site.Autoscaler.Stop()
		pod := site.create(t, audited.Pod(0))
		rig.Eventually(t, func(c *assert.CollectT) {
			assert.Contains(c, site.Syncer.Logs(), "would hold a pod and send a stand-in")
		})
		require.NoError(t, site.RestartAutoscaler(t.Context()))
		site.assertNoStandIn(t, pod)
		pods = append(pods, pod)
	})
	t.Run("waking is turned off", func(t *testing.T) {
		site.restartSyncer(t, steering.Disabled, "wake: {enabled: false}", poolOf(disabled))
		site.AWS.ResetCalls()
		pod := site.create(t, disabled.Pod(0))
		site.awaitNode(t, append(pods, pod)...)
		site.assertNoStandIn(t, pod)
		assert.Empty(t, site.AWS.Calls("autoscaling:DescribeScalingActivities"))
	})
	t.Run("the role may not read scaling activities", func(t *testing.T) {
		defer site.AWS.Inject(rig.Fault{Action: "autoscaling:DescribeScalingActivities", Failure: rig.Denied})()
		site.restartSyncer(t, steering.Steering)
		pod := site.create(t, denied.Pod(0))
		require.NoError(t, site.AwaitSteering(t.Context(), steering.ActivitiesDenied))
		site.awaitNode(t, pod)
		site.assertNoStandIn(t, pod)
		assert.Equal(t, 1, strings.Count(site.Syncer.Logs(), "grant autoscaling:DescribeScalingActivities"))
	})
	t.Run("the syncer is stopped", func(t *testing.T) {
		site.restartSyncer(t, steering.Steering)
		site.Autoscaler.Stop()
		pod := site.create(t, stopped.Pod(0))
		site.awaitStandIn(t, pod)
		_, err := site.Syncer.Terminate()
		require.NoError(t, err)
		assert.Empty(t, site.standIns(t.Context(), t))
		stored, err := site.Client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.False(t, scenario.HasHoldMarker(stored))
		require.NoError(t, site.RestartAutoscaler(t.Context()))
		pods = []*corev1.Pod{pod}
	})
	t.Run("the API server refuses all of the syncer's calls", func(t *testing.T) {
		site.restartSyncer(t, steering.Steering)
		site.awaitNoStandIns(t)
		site.Autoscaler.Stop()
		pod := site.create(t, locked.Pod(0))
		site.awaitStandIn(t, pod)
		_, err := site.Kubectl(t.Context(), "delete", "--namespace="+scenario.Namespace, "rolebinding,clusterrolebinding",
			"--selector=app.kubernetes.io/name=nodewake,app.kubernetes.io/component=sync")
		require.NoError(t, err)
		require.NoError(t, site.RestartAutoscaler(t.Context()))
		require.NoError(t, site.AwaitSteering(t.Context(), steering.NoSyncer))
		site.awaitNode(t, append(pods, pod)...)
		site.awaitNoStandIns(t)
	})
}
