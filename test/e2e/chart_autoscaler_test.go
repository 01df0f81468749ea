package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/rig"
)

// A real Cluster Autoscaler, with the chart's flags and rights and the printed
// policy, grows a pool evenly over its zones and drains an idle node.
func TestChartAutoscaler(t *testing.T) {
	t.Parallel()
	binary := os.Getenv("CLUSTER_AUTOSCALER")
	if binary == "" {
		t.Skip("set CLUSTER_AUTOSCALER to the path of a Cluster Autoscaler binary")
	}
	pool := map[string]string{"usage": "batch", "nodewake.io/balance-group": "batch-large"}
	r, ctx := chartRelease{
		Cluster: rig.NewCluster(t, rig.ClusterOptions{Scheduler: true}),
		account: newAWS(t,
			rig.NodeGroup{Name: "batch-a", Labels: pool, Zones: []string{"us-east-1a"}},
			rig.NodeGroup{Name: "batch-b", Labels: pool, Zones: []string{"us-east-1b"}},
			rig.NodeGroup{Name: "idle"}),
	}, t.Context()
	require.NoError(t, r.Apply(ctx, `{apiVersion: v1, kind: Namespace, metadata: {name: scaling}}`))
	r.upgrade(t, `autoscaler: {enabled: true, leaseNamespace: scaling, extraArgs: [--scan-interval=1s, --scale-down-unneeded-time=1s,
  --scale-down-delay-after-add=1s, --node-delete-delay-after-taint=0s]}`)

	instances, err := r.account.Scale(ctx, "idle", 1)
	require.NoError(t, err)
	idle := r.Node(t, rig.Node{ProviderID: instances[0].ProviderID()})
	r.Node(t, rig.Node{Name: "elsewhere", ProviderID: "aws:///us-east-1a/i-elsewhere"})
	stray := rig.Pod("default", "stray", rig.Resources{"cpu": "100m"})
	stray.Spec.NodeName, stray.Annotations = idle.Name, map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
	pods := []*corev1.Pod{stray}
	for _, name := range []string{"a", "b", "c", "d"} {
		pod := rig.Pod("default", name, rig.Resources{"cpu": "1500m"})
		pod.Spec.NodeSelector = map[string]string{"usage": "batch"}
		pods = append(pods, pod)
	}
	for _, pod := range pods {
		_, err := r.CreatePod(ctx, pod)
		require.NoError(t, err)
	}

	spec := r.podSpec(t, "autoscaler")
	kubeconfig, err := r.KubeconfigFor(ctx, "nodewake", spec.ServiceAccountName)
	require.NoError(t, err)
	autoscaler := rig.Launch(t, rig.Command{Program: binary, AWS: r.account, Args: append(spec.Containers[0].Args,
		"--kubeconfig", kubeconfig, "--address", rig.FreeAddress(),
		"--cloud-config", rig.WriteFile(t, "cloud.ini", r.account.AutoscalerCloudConfig()))})
	rig.Eventually(t, func(t *assert.CollectT) {
		for group, want := range map[string]int32{"batch-a": 2, "batch-b": 2, "idle": 0} {
			desired, err := r.account.DesiredCapacity(ctx, group)
			require.NoError(t, err)
			assert.Equal(t, want, desired, group)
		}
	})

	_, err = r.Client.CoreV1().Pods("default").Get(ctx, stray.Name, metav1.GetOptions{})
	assert.ErrorContains(t, err, "not found")
	leases, err := r.Client.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=cluster-autoscaler"})
	require.NoError(t, err)
	require.Len(t, leases.Items, 1)
	assert.Equal(t, "scaling", leases.Items[0].Namespace)
	assert.NotContains(t, autoscaler.Logs(), "forbidden")
	assertPolicyAllowsCalls(t, printedPolicy(t, r.account, "autoscaler"), r.account)
}
