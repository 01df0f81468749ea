package clusterautoscaler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/rig/clusterautoscaler"
	"github.com/nodewake/nodewake/test/rig/kubelet"
)

func TestMain(m *testing.M) {
	defer rig.Cleanup()
	m.Run()
}

// With CLUSTER_AUTOSCALER set, this test shows that the real autoscaler does what the model does.
func TestWhatWakingReliesOn(t *testing.T) {
	group := func(name, usage, instanceType string) rig.NodeGroup {
		return rig.NodeGroup{Name: name, InstanceTypes: []string{instanceType}, Labels: map[string]string{"usage": usage}}
	}
	cluster, ctx := rig.NewCluster(t, rig.ClusterOptions{Scheduler: true}), t.Context()
	account := rig.NewAWS(t, rig.AWSOptions{}, rig.NodeGroup{Name: "system", Min: 1},
		group("dry", "fallback", "g5.xlarge"), group("larger", "fallback", "g5.2xlarge"), group("largest", "fallback", "g5.4xlarge"),
		group("held", "held", "g5.xlarge"), group("slow", "slow", "g5.xlarge"), group("idle", "idle", "m5.large"))
	require.NoError(t, account.SetLaunches("dry", rig.Launches{Delay: 100 * time.Millisecond, Failure: rig.NoOnDemandCapacity}))
	require.NoError(t, account.SetLaunches("slow", rig.Launches{Delay: time.Hour}))
	idleTag := autoscaler.Key{Kind: autoscaler.Option, Name: "scaledownunneededtime"}.Tag()
	require.NoError(t, account.PutTags(ctx, "idle", map[string]string{idleTag: "1s"}))
	_, err := account.Scale(ctx, "idle", 1)
	require.NoError(t, err)
	_, err = cluster.Client.SchedulingV1().PriorityClasses().Create(ctx,
		&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 1000}, metav1.CreateOptions{})
	require.NoError(t, err)

	kubelet.New(t, cluster, account, kubelet.Boot{})
	running := clusterautoscaler.New(t, cluster, account, clusterautoscaler.Options{
		Flags:  []string{"--scan-interval=200ms", "--bypassed-scheduler-names=nobody", "--scale-down-delay-type-local"},
		Timers: clusterautoscaler.Timers{Refresh: time.Second},
	})
	create := func(t *testing.T, name, usage string, edit func(*corev1.Pod)) *corev1.Pod {
		pod := rig.Pod("default", name, rig.Resources{"cpu": "1", "nvidia.com/gpu": "1"})
		pod.Spec.NodeSelector = map[string]string{"usage": usage}
		edit(pod)
		created, err := cluster.CreatePod(ctx, pod)
		require.NoError(t, err)
		return created
	}
	hold := func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/pod-scale-up-delay": "1h"}
	}
	settlesAt := func(t *testing.T, group string, want int32) {
		hasSize := func(t *assert.CollectT) {
			desired, err := account.DesiredCapacity(ctx, group)
			require.NoError(t, err)
			assert.Equal(t, want, desired)
		}
		rig.Eventually(t, hasSize)
		require.NoError(t, running.AwaitLoops(ctx, 3))
		rig.Eventually(t, hasSize)
	}

	t.Run("a held pod wakes nothing", func(t *testing.T) {
		create(t, "held", "held", hold)
		settlesAt(t, "held", 0)
	})

	t.Run("a held pod takes a coming node only from pods of a lower priority", func(t *testing.T) {
		create(t, "stand-in", "slow", func(pod *corev1.Pod) { pod.Spec.SchedulerName = "nobody" })
		settlesAt(t, "slow", 1)
		create(t, "urgent", "slow", func(pod *corev1.Pod) {
			hold(pod)
			pod.Spec.PriorityClassName = "high"
		})
		settlesAt(t, "slow", 2)
	})

	t.Run("a failed group is reset and backed off, and the least wasteful one is next", func(t *testing.T) {
		_, err := cluster.AwaitScheduled(ctx, create(t, "fallback", "fallback", func(*corev1.Pod) {}))
		require.NoError(t, err)
		settlesAt(t, "dry", 0)
		assert.Len(t, account.Launched("larger"), 1)
		assert.Empty(t, account.Launched("largest"))

		configMap, err := cluster.Client.CoreV1().ConfigMaps("kube-system").Get(ctx, "cluster-autoscaler-status", metav1.GetOptions{})
		require.NoError(t, err)
		var status struct {
			NodeGroups []struct {
				Name    string
				ScaleUp struct{ BackoffInfo struct{ ErrorCode string } }
			}
		}
		require.NoError(t, yaml.Unmarshal([]byte(configMap.Data["status"]), &status))
		codes := map[string]string{}
		for _, g := range status.NodeGroups {
			codes[g.Name] = g.ScaleUp.BackoffInfo.ErrorCode
		}
		assert.Equal(t, "placeholder-cannot-be-fulfilled", codes[account.ASGName("dry")])
	})

	t.Run("an idle node goes by its group's tag", func(t *testing.T) {
		settlesAt(t, "idle", 0)
		assert.NotZero(t, account.Launched("idle")[0].TerminatedAt)
	})
	assert.Empty(t, account.Calls("*"), "the autoscaler's calls are not recorded")
}
