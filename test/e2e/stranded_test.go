package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/stranded"
	"github.com/nodewake/nodewake/test/rig"
)

// poolWorkload is a Deployment or StatefulSet of one pod, in the namespace default.
func poolWorkload(kind, name, pool, selector string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: %s
metadata: {name: %[2]s, namespace: default}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s, nodewake.io/pool: %[3]s}}
    spec: {nodeSelector: {%[4]s}, containers: [{name: main, image: example.invalid/app}]}
`, kind, name, pool, selector)
}

func TestStrandedPods(t *testing.T) {
	t.Parallel()
	group := func(name string) rig.NodeGroup {
		return rig.NodeGroup{Name: name, Labels: map[string]string{"usage": name}}
	}
	release := chartRelease{
		Cluster: rig.NewCluster(t, rig.ClusterOptions{Scheduler: true, ControllerManager: true}),
		account: newAWS(t, group("deleted"), group("relabelled"), group("kept")),
	}
	release.Node(t, rig.Node{Name: "outside"})
	release.upgrade(t, `config: {pools: [{name: deleted, nodeSelector: {usage: deleted}},
  {name: relabelled, nodeSelector: {usage: relabelled}}, {name: kept, nodeSelector: {usage: kept}}]}`)

	t.Run("the syncer may delete only routed pods with no node", release.testDeleteRights)
	t.Run("a pod whose pin no longer holds is replaced or reported", release.testReplacement)
}

func (r chartRelease) testDeleteRights(t *testing.T) {
	asSyncer := *r.Config
	asSyncer.Impersonate.UserName = "system:serviceaccount:nodewake:nodewake-sync"
	namespace, ctx := r.Namespace(t, nil), t.Context()
	pods := kubernetes.NewForConfigOrDie(&asSyncer).CoreV1().Pods(namespace)
	routed := map[string]string{routing.RoutedAnnotation: "kept"}
	add := func(name, node string, annotations map[string]string) {
		pod := rig.Pod(namespace, name, nil)
		pod.Annotations, pod.Spec.NodeName, pod.Spec.SchedulerName = annotations, node, "none"
		_, err := r.CreatePod(ctx, pod)
		require.NoError(t, err)
	}
	add("routed", "", routed)
	add("running", "outside", routed)
	add("plain", "", nil)
	add("audited", "", map[string]string{routing.WouldRouteAnnotation: "kept"})

	const refusal = "only routed pods that have no node"
	rig.Eventually(t, func(t *assert.CollectT) {
		assert.ErrorContains(t, pods.Delete(ctx, "plain", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}), refusal)
	})
	for _, name := range []string{"running", "plain", "audited"} {
		assert.ErrorContains(t, pods.Delete(ctx, name, metav1.DeleteOptions{}), refusal, name)
	}
	mark := []byte(`{"metadata": {"annotations": {"nodewake.io/routed-to": "kept"}}}`)
	_, patchErr := pods.Patch(ctx, "plain", types.MergePatchType, mark, metav1.PatchOptions{})
	for attempt, err := range map[string]error{
		"mark a pod as routed": patchErr,
		"evict":                pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: "running"}}),
		"delete all":           pods.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
	} {
		assert.True(t, apierrors.IsForbidden(err), "%s: %v", attempt, err)
	}
	assert.NoError(t, pods.Delete(ctx, "routed", metav1.DeleteOptions{}))
	assert.NoError(t, r.Client.CoreV1().Pods(namespace).Delete(ctx, "plain", metav1.DeleteOptions{}), "the policy binds nobody else")
}

func (r chartRelease) testReplacement(t *testing.T) {
	ctx, s := t.Context(), site{cluster: r.Cluster}
	address := rig.FreeAddress()
	rig.Start(t, r.command(t, "webhook", "--listen", address, "--url", "https://"+address+"/mutate"))
	syncer := rig.Start(t, r.command(t, "sync", "--interval=500ms"))
	bare := rig.Pod("default", "bare", nil)
	bare.Labels = map[string]string{"app": "bare", routing.PoolLabel: "deleted"}
	rig.Eventually(t, func(t *assert.CollectT) { assert.NotEmpty(t, s.preview(t, bare).Spec.NodeSelector) })
	s.create(t, bare)
	require.NoError(t, r.Apply(ctx, poolWorkload("Deployment", "web", "deleted", "")+poolWorkload("StatefulSet", "db", "relabelled", "")+
		poolWorkload("Deployment", "waits", "kept", "")+poolWorkload("Deployment", "own", "deleted", "usage: deleted")))
	byApp := func(t require.TestingT) map[string]corev1.Pod {
		list, err := r.Client.CoreV1().Pods("default").List(context.Background(), metav1.ListOptions{})
		require.NoError(t, err)
		pods := map[string]corev1.Pod{}
		for _, pod := range list.Items {
			pods[pod.Labels["app"]] = pod
		}
		require.Len(t, pods, 5)
		return pods
	}
	var before map[string]corev1.Pod
	rig.Eventually(t, func(t *assert.CollectT) { before = byApp(t) })
	for app, pod := range before {
		require.NotEmpty(t, pod.Spec.NodeSelector, app)
	}

	require.NoError(t, r.account.DeleteNodeGroup(ctx, "deleted"))
	require.NoError(t, r.account.UpdateNodeGroup(ctx, "relabelled", rig.NodeGroupUpdate{SetLabels: map[string]string{"usage": "other"}}))

	rig.Eventually(t, func(t *assert.CollectT) {
		after := byApp(t)
		assert.Equal(t, "outside", after["web"].Spec.NodeName)
		assert.Equal(t, "outside", after["db"].Spec.NodeName)
		events, err := r.Client.CoreV1().Events("default").List(ctx, metav1.ListOptions{FieldSelector: "reason=" + stranded.ReasonStranded})
		require.NoError(t, err)
		require.Len(t, events.Items, 1)
		assert.Equal(t, "bare", events.Items[0].InvolvedObject.Name)
		assert.Contains(t, events.Items[0].Message, "no node group or node has the labels usage=deleted. Delete the pod and create it again")
	})
	for _, app := range []string{"bare", "waits", "own"} {
		assert.Equal(t, before[app].UID, byApp(t)[app].UID, "%s is left alone", app)
	}
	deleted, err := syncer.Metric("nodewake_stranded_pods_deleted_total")
	require.NoError(t, err)
	assert.EqualValues(t, 2, deleted)
}
