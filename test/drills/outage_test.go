package drills

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/rig"
)

func TestEveryReplicaDead(t *testing.T) {
	t.Parallel()
	gpu, neuron := pool("gpu", "verify: false"), pool("neuron", "verify: false")
	i := newInstall(t, rig.ClusterOptions{Scheduler: true}, gpu, neuron)
	node := i.Node(t, rig.Node{
		Labels: map[string]string{"usage": "gpu"}, Taints: []corev1.Taint{taintOf("gpu")},
		Capacity: rig.Resources{resourceOf["gpu"]: "100"},
	})

	t.Run("every pod is admitted, and caught up later", func(t *testing.T) {
		replicas := i.startWebhooks(t, 2)
		i.awaitRouting(t, "gpu")
		i.kill(replicas...)

		var missed []*corev1.Pod
		for range 50 {
			pod, err := i.CreatePod(t.Context(), podFor("gpu"))
			require.NoError(t, err)
			require.False(t, tolerates(pod, "gpu"))
			missed = append(missed, pod)
		}
		unrelated, err := i.CreatePod(t.Context(), podFor(""))
		require.NoError(t, err)

		start := time.Now()
		back := i.startWebhooks(t, 1)[0]
		report(t, "replica ready after", start)
		rig.Eventually(t, func(t *assert.CollectT) {
			assert.EqualValues(t, len(missed), metric(t, back, "nodewake_pods_caught_up_total", `pool="gpu"`))
		})
		report(t, "50 pods caught up after", start)
		for _, pod := range missed {
			placed, err := i.AwaitScheduled(t.Context(), pod)
			require.NoError(t, err)
			assert.Equal(t, node.Name, placed)
		}
		report(t, "50 pods scheduled after", start)

		live, err := i.Client.CoreV1().Pods(unrelated.Namespace).Get(t.Context(), unrelated.Name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, unrelated.Spec, live.Spec)
		i.kill(back)
	})

	t.Run("replicas that hang delay only the pods that they would route", func(t *testing.T) {
		hung := i.startWebhooks(t, 1)[0]
		defer i.kill(hung)
		i.awaitRouting(t, "gpu")
		require.NoError(t, syscall.Kill(hung.PID(), syscall.SIGSTOP))
		for _, pod := range []struct{ kind, pool string }{{"an unrelated", ""}, {"a GPU", "gpu"}} {
			start := time.Now()
			admitted, err := i.dryRun(podFor(pod.pool))
			require.NoError(t, err)
			assert.Empty(t, admitted.Annotations)
			report(t, pod.kind+" pod admitted after", start)
		}
	})

	t.Run("with Fail only that pool's pods are refused", func(t *testing.T) {
		i.helmUpgrade(t, "", pool("gpu", "verify: false", "failurePolicy: Fail"), neuron)
		replicas := i.startWebhooks(t, 2)
		awaitInStep(t, replicas...)
		i.awaitRouting(t, "gpu")
		i.kill(replicas...)

		rig.Eventually(t, func(t *assert.CollectT) {
			_, err := i.dryRun(podFor("gpu"))
			assert.ErrorContains(t, err, "failed calling webhook")
		})
		system, own, optedOut := podFor("gpu"), podFor("gpu"), podFor("gpu")
		system.Namespace = metav1.NamespaceSystem
		own.Labels = map[string]string{"app.kubernetes.io/name": "nodewake"}
		optedOut.Labels = map[string]string{"nodewake.io/pool": "none"}
		for name, pod := range map[string]*corev1.Pod{
			"no pool": podFor(""), "another pool": podFor("neuron"), "kube-system": system, "nodewake's own": own, "opted out": optedOut,
		} {
			_, err := i.CreatePod(t.Context(), pod)
			assert.NoError(t, err, name)
		}

		generation := i.registration(t).Generation
		awaitInStep(t, i.startWebhooks(t, 1)...)
		i.awaitRouting(t, "gpu")
		assert.Equal(t, generation, i.registration(t).Generation, "Fail stays on while a replica starts")
	})
}

func TestControlPlaneFaults(t *testing.T) {
	t.Parallel()
	i := newInstall(t, rig.ClusterOptions{}, pool("gpu"))
	i.aws = rig.NewAWS(t, rig.AWSOptions{Cluster: "drills"}, rig.NodeGroup{
		Name: "gpu", InstanceTypes: []string{"g5.xlarge"}, AMIType: "AL2023_x86_64_NVIDIA",
		Labels: map[string]string{"usage": "gpu"}, Taints: []corev1.Taint{taintOf("gpu")},
	})
	// A pass a minute, as in the chart, would be most of what this drill measures.
	syncers := []replica{i.launch(t, "sync", "--interval=2s"), i.launch(t, "sync", "--interval=2s")}
	webhooks := i.startWebhooks(t, 2)
	i.awaitSync(t, "at-start", webhooks)
	i.awaitRouting(t, "gpu")

	var back time.Time
	t.Run("the API server is away for a minute", func(t *testing.T) {
		assertNotDenied(t, slices.Concat(webhooks, syncers)...)
		i.denialsExpected = true // An API server that is starting answers before it has read the roles.
		i.StopAPIServer()
		time.Sleep(time.Minute)
		for _, r := range slices.Concat(webhooks, syncers) {
			_, err := r.Get("/healthz")
			require.NoError(t, err, "the kubelet would restart it")
		}
		require.NoError(t, i.StartAPIServer(t.Context()))
		back = time.Now()

		first, err := i.CreatePod(t.Context(), podFor("gpu"))
		require.NoError(t, err)
		assert.True(t, routed(first, "gpu"), "the first pod afterwards is routed")

		emptied := i.registration(t)
		emptied.Webhooks = nil
		_, err = i.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Update(t.Context(), emptied, metav1.UpdateOptions{})
		require.NoError(t, err)
		i.awaitTag(t, "after-outage")
		report(t, "tags follow again after", back)
	})

	t.Run("the webhook's watches resume", func(t *testing.T) {
		rig.Eventually(t, func(t *assert.CollectT) { assert.NotEmpty(t, i.registration(t).Webhooks) })
		report(t, "the emptied registration is repaired after", back)
		i.awaitSync(t, "after-outage", webhooks)
		report(t, "the new inventory is in use after", back)
	})

	t.Run("a second syncer takes over from a killed one", func(t *testing.T) {
		var leader, standby replica
		rig.Eventually(t, func(t *assert.CollectT) {
			if leader, standby = syncers[0], syncers[1]; metric(t, standby, "nodewake_leader") == 1 {
				leader, standby = standby, leader
			}
			assert.Equal(t, []float64{1, 0}, []float64{metric(t, leader, "nodewake_leader"), metric(t, standby, "nodewake_leader")})
		})
		leader.Kill()
		start := time.Now()
		i.awaitTag(t, "after-takeover")
		report(t, "tags follow again after", start)
		assert.Equal(t, 1.0, metric(t, standby, "nodewake_leader"))
	})
}

// awaitTag gives the node group a label, and waits for a syncer to tag the ASG with it.
func (i *install) awaitTag(t *testing.T, label string) {
	t.Helper()
	require.NoError(t, i.aws.UpdateNodeGroup(t.Context(), "gpu", rig.NodeGroupUpdate{SetLabels: map[string]string{label: "true"}}))
	ctx := t.Context()
	rig.Eventually(t, func(t *assert.CollectT) {
		tags, err := i.aws.Tags(ctx, "gpu")
		require.NoError(t, err)
		assert.Contains(t, tags, "k8s.io/cluster-autoscaler/node-template/label/"+label)
	})
}

// awaitSync follows a new label further, until verification lets a pod that needs it be pinned.
func (i *install) awaitSync(t *testing.T, label string, webhooks []replica) {
	t.Helper()
	i.awaitTag(t, label)
	rig.Eventually(t, func(t *assert.CollectT) {
		for _, r := range webhooks {
			require.NotZero(t, metric(t, r, "nodewake_inventory_timestamp_seconds"))
		}
		pod := podFor("gpu")
		pod.Spec.NodeSelector = map[string]string{label: "true"}
		pod, err := i.dryRun(pod)
		require.NoError(t, err)
		assert.True(t, routed(pod, "gpu"), "annotations: %v", pod.Annotations)
	})
}
