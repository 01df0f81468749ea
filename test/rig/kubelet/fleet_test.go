package kubelet_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/rig/kubelet"
)

func TestMain(m *testing.M) {
	defer rig.Cleanup()
	m.Run()
}

func TestInstancesBecomeNodes(t *testing.T) {
	const step = 10 * time.Millisecond
	cluster, account, ctx := rig.NewCluster(t, rig.ClusterOptions{}), rig.NewAWS(t, rig.AWSOptions{}), t.Context()
	fleet := kubelet.New(t, cluster, account, kubelet.Boot{})
	dedicated := corev1.Taint{Key: "nvidia.com/gpu", Value: "true", Effect: corev1.TaintEffectNoSchedule}
	launch := func(t *testing.T, group string, boot kubelet.Boot) (nodeName string) {
		fleet.SetBoot(group, boot)
		require.NoError(t, account.CreateNodeGroup(ctx, rig.NodeGroup{
			Name: group, InstanceTypes: []string{"g5.12xlarge"}, Labels: map[string]string{"usage": "gpu"}, Taints: []corev1.Taint{dedicated},
		}))
		instances, err := account.Scale(ctx, group, 1)
		require.NoError(t, err)
		return kubelet.NodeName(instances[0])
	}
	node := func(t require.TestingT, name string) *corev1.Node {
		found, err := cluster.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		require.NoError(t, err)
		return found
	}

	t.Run("a node boots, runs a pod and goes", func(t *testing.T) {
		name := launch(t, "gpu", kubelet.Boot{
			JoinAfter: step, ReadyAfter: step, DevicesAfter: step, ShedAfter: step,
			StartupTaints: []corev1.Taint{{Key: "cni/not-ready", Effect: corev1.TaintEffectNoExecute}},
		})
		rig.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, []corev1.Taint{dedicated}, node(t, name).Spec.Taints) })
		booted := node(t, name)
		zones, err := account.EC2.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{ZoneNames: []string{"us-east-1a"}})
		require.NoError(t, err)
		assert.Subset(t, booted.Labels, map[string]string{
			"usage": "gpu", "eks.amazonaws.com/nodegroup": "gpu", "eks.amazonaws.com/capacityType": "ON_DEMAND",
			fit.LabelZoneID: *zones.AvailabilityZones[0].ZoneId,
		})
		assert.Equal(t, corev1.ConditionTrue, booted.Status.Conditions[0].Status)
		assert.Equal(t, "47810m", booted.Status.Allocatable.Cpu().String())
		assert.EqualValues(t, 4, booted.Status.Allocatable.Name("nvidia.com/gpu", "").Value())

		pod, pods := rig.Pod("default", "train", nil), cluster.Client.CoreV1().Pods("default")
		pod.Spec.NodeName, pod.Spec.TerminationGracePeriodSeconds = name, new(int64(3600))
		_, err = cluster.CreatePod(ctx, pod)
		require.NoError(t, err)
		rig.Eventually(t, func(t *assert.CollectT) {
			live, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
			require.NoError(t, err)
			assert.Equal(t, corev1.PodRunning, live.Status.Phase)
		})
		require.NoError(t, pods.Delete(ctx, pod.Name, metav1.DeleteOptions{}))
		rig.Eventually(t, func(t *assert.CollectT) {
			_, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
			assert.True(t, apierrors.IsNotFound(err))
		})

		_, err = account.Scale(ctx, "gpu", 0)
		require.NoError(t, err)
		rig.Eventually(t, func(t *assert.CollectT) {
			_, err := cluster.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
			assert.True(t, apierrors.IsNotFound(err))
		})
	})

	t.Run("a node that is never ready has no devices", func(t *testing.T) {
		name := launch(t, "stuck", kubelet.Boot{ReadyAfter: kubelet.Never})
		rig.Eventually(t, func(t *assert.CollectT) {
			assert.Equal(t, corev1.ConditionFalse, node(t, name).Status.Conditions[0].Status)
		})
		assert.NotContains(t, node(t, name).Status.Allocatable, corev1.ResourceName("nvidia.com/gpu"))
	})

	t.Run("a DRA driver publishes a slice and no resource", func(t *testing.T) {
		name := launch(t, "dra", kubelet.Boot{DRADriver: "gpu.nvidia.com"})
		rig.Eventually(t, func(t *assert.CollectT) {
			slice, err := cluster.Client.ResourceV1().ResourceSlices().Get(ctx, name, metav1.GetOptions{})
			require.NoError(t, err)
			assert.Len(t, slice.Spec.Devices, 4)
		})
		assert.NotContains(t, node(t, name).Status.Allocatable, corev1.ResourceName("nvidia.com/gpu"))
	})
}
