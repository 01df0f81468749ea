package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/rig"
)

// greedyDaemonSet takes one CPU of every node.
const greedyDaemonSet = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: default}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      tolerations: [{operator: Exists}]
      containers: [{name: agent, image: example.invalid/agent, resources: {limits: {cpu: 1}}}]
`

// boundClaim is a claim in the default namespace, named after the zone of its volume.
func boundClaim(zone string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: ebs.csi.aws.com, volumeHandle: vol-1}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [%[1]s]}]}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s, namespace: default}
spec: {volumeName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---`, zone)
}

func mounting(claim string, pod *corev1.Pod) *corev1.Pod {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	return pod
}

func TestAPinNeedsProof(t *testing.T) {
	t.Parallel()
	system := rig.NodeGroup{Name: "system", Labels: map[string]string{"usage": "system"}, Taints: []corev1.Taint{onlyForAddons}}
	s := site{aws: newAWS(t, gpuNodeGroup("gpu", "g5.xlarge"), system), cluster: rig.NewCluster(t, rig.ClusterOptions{}), config: pinningPools}
	require.NoError(t, s.cluster.Apply(t.Context(), boundClaim("us-east-1a")+boundClaim("us-east-1b")+greedyDaemonSet))
	own := "--namespace=" + s.cluster.Namespace(t, nil)
	webhook := s.serve(t, "", own)

	// An empty reason means that the pod is pinned.
	expect := func(pod *corev1.Pod, reason string) {
		t.Helper()
		rig.Eventually(t, func(t *assert.CollectT) {
			stored := s.preview(t, pod)
			assert.Equal(t, reason == "", stored.Spec.NodeSelector["usage"] != "")
			assert.Equal(t, reason == "", stored.Spec.Affinity == nil)
			assert.Contains(t, stored.Annotations[routing.NotPinnedAnnotation], reason)
			assert.True(t, !fit.Repels(&dedicatedToGPUs, stored.Spec.Tolerations) || !fit.Repels(&onlyForAddons, stored.Spec.Tolerations))
		})
	}
	gpuPod := func(asks rig.Resources) *corev1.Pod { return rig.Pod("default", "train", asks) }
	fourGPUs, dns := gpuPod(rig.Resources{"nvidia.com/gpu": "4"}), rig.Pod("kube-system", "dns", nil)

	expect(gpuPod(oneNvidiaGPU), "inventory is missing")
	s.sync(t, own)
	expect(gpuPod(oneNvidiaGPU), "")
	expect(fourGPUs, "asks for 4 nvidia.com/gpu, g5.xlarge has 1")
	expect(gpuPod(rig.Resources{"nvidia.com/gpu": "1", "cpu": "3"}), "2920m beside its DaemonSets")
	expect(mounting("us-east-1a", gpuPod(oneNvidiaGPU)), "")
	expect(mounting("us-east-1b", gpuPod(oneNvidiaGPU)), "claim us-east-1b")
	expect(dns, "no ready node")
	withheld, err := webhook.Metric("nodewake_selectors_withheld_total", `pool="gpu"`, `cause="no_fit"`)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, withheld, 3.0)

	// A Fargate node proves nothing, and one of Karpenter's does.
	large := rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "4"}}
	large.Labels = map[string]string{"usage": "gpu", "eks.amazonaws.com/compute-type": "fargate"}
	s.cluster.Node(t, large)
	s.join(t, "system", rig.Node{Labels: system.Labels, Taints: system.Taints})
	s.sync(t, own)
	expect(dns, "")
	expect(fourGPUs, "g5.xlarge has 1")
	large.Labels = map[string]string{"usage": "gpu", "karpenter.sh/nodepool": "gpu"}
	s.cluster.Node(t, large)
	s.sync(t, own)
	expect(fourGPUs, "")
}
