package rig_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.Cleanup()
	m.Run()
}

func TestClusterActsAsEKS(t *testing.T) {
	t.Parallel()
	cluster, ctx := rig.NewCluster(t, rig.ClusterOptions{Scheduler: true, ControllerManager: true}), t.Context()
	namespace := cluster.Namespace(t, nil)

	t.Run("a GPU pod tolerates the taint named after its resource", func(t *testing.T) {
		gpu := rig.Resources{"nvidia.com/gpu": "1"}
		node := cluster.Node(t, rig.Node{Capacity: gpu, Taints: []corev1.Taint{{Key: "nvidia.com/gpu", Effect: "NoSchedule"}}})
		pod, err := cluster.CreatePod(ctx, rig.Pod(namespace, "train", gpu))
		require.NoError(t, err)
		placed, err := cluster.AwaitScheduled(ctx, pod)
		require.NoError(t, err)
		assert.Equal(t, node.Name, placed)
	})

	t.Run("a webhook is called at once, for its namespace only", func(t *testing.T) {
		guarded := cluster.Namespace(t, nil)
		cluster.Webhook(t, rig.Webhook{URL: "https://" + rig.FreeAddress(), Namespace: guarded})
		_, err := cluster.CreatePod(ctx, rig.Pod(guarded, "web", nil))
		require.ErrorContains(t, err, "failed calling webhook")
		_, err = cluster.CreatePod(ctx, rig.Pod(namespace, "web", nil))
		require.NoError(t, err)
	})

	t.Run("a service account's token outlasts a restart and has no rights", func(t *testing.T) {
		rig.Eventually(t, func(t *assert.CollectT) {
			_, err := cluster.Client.CoreV1().ServiceAccounts(namespace).Get(ctx, "default", metav1.GetOptions{})
			assert.NoError(t, err)
		})
		kubeconfig, err := cluster.KubeconfigFor(ctx, namespace, "default")
		require.NoError(t, err)
		cluster.StopAPIServer()
		require.NoError(t, cluster.StartAPIServer(ctx))

		result := rig.Run(t, rig.Command{Program: "kubectl", Args: []string{"get", "nodes"}, Kubeconfig: kubeconfig})
		assert.Contains(t, result.Stderr, `User "system:serviceaccount:`+namespace+`:default" cannot list`)
	})
}

func TestChildrenInheritNoCredentials(t *testing.T) {
	t.Setenv("AWS_PROFILE", "production")
	t.Setenv("KUBECONFIG", "production")
	env := rig.Output(t, rig.Command{Program: "env"})
	assert.NotContains(t, env, "production")
	assert.Contains(t, env, "AWS_ENDPOINT_URL=http://127.0.0.1:")
}
