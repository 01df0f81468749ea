package e2e

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/test/rig"
)

func TestLearningOverAGroupsLife(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, gpuNodeGroup("gpu", "g5.xlarge")), cluster: sharedCluster(t)}
	sharing := rig.Node{Capacity: rig.Resources{"nvidia.com/gpu": "4", "memory": "14Gi"}}
	sharing.Taints = []corev1.Taint{dedicatedToGPUs, {Key: t.Name(), Effect: corev1.TaintEffectNoSchedule}}
	expect := func(gpus, memory, why string) {
		t.Helper()
		tags := s.templateTags(t, "gpu")
		assert.Equal(t, []string{gpus, memory}, []string{tags["resources/nvidia.com/gpu"], tags["resources/memory"]}, why)
	}

	node := s.join(t, "gpu", sharing)
	assert.EqualValues(t, "learned", s.sync(t)["gpu"].Sources[autoscaler.TemplatePrefix+"resources/memory"])
	site{aws: s.aws}.sync(t)
	expect("4", "14Gi", "with no access to Kubernetes")

	require.NoError(t, s.aws.RollOut(t.Context(), "gpu", rig.LaunchTemplate{}))
	s.sync(t)
	expect("4", "15391Mi", "after a roll-out, which the old node knows nothing of")

	s.empty(t, "gpu", node)
	s.sync(t, "--forget", "gpu")
	expect("", "15391Mi", "after --forget")
	assert.Equal(t, 2, rig.Run(t, s.command(t, "sync", "--forget", "gpus")).ExitCode)
}

func TestSelfManagedGroupsAreOptIn(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t), cluster: sharedCluster(t)}
	windows := s.aws.AddImage(rig.Image{Name: "Windows_Server-2022-English-Core-EKS_Optimized", Windows: true,
		RootDevice: "/dev/sda1", DiskGiB: 50})
	for _, group := range []rig.SelfManagedGroup{
		{Name: "inf", LaunchTemplate: rig.LaunchTemplate{InstanceType: "inf2.xlarge"}},
		{Name: "old", LaunchTemplate: rig.LaunchTemplate{InstanceType: "m5.large", ImageId: windows}, LaunchConfiguration: true},
	} {
		require.NoError(t, s.aws.CreateSelfManagedGroup(t.Context(), group))
	}
	node := s.join(t, "inf", rig.Node{
		Labels: map[string]string{"usage": "inference"}, Capacity: rig.Resources{"aws.amazon.com/neuroncore": "2"},
		Taints: []corev1.Taint{{Key: "inference", Effect: "NoSchedule"}, {Key: "maintenance", Effect: "NoSchedule"}},
	})
	assert.Empty(t, s.sync(t))

	s.config = "sync: {selfManaged: true}\n" +
		"pools: [{name: a, nodeSelector: {usage: inference}, tolerations: [{key: inference, operator: Exists}]}]"
	s.sync(t)
	s.empty(t, "inf", node)
	s.sync(t)
	tags := s.templateTags(t, "inf")
	assert.Subset(t, tags, map[string]string{
		"label/usage": "inference", "taint/inference": ":NoSchedule", "resources/aws.amazon.com/neuroncore": "2",
	})
	assert.NotContains(t, tags, "taint/maintenance")
	assert.Subset(t, s.templateTags(t, "old"), map[string]string{
		"label/kubernetes.io/os": "windows", "label/node.kubernetes.io/windows-build": "10.0.20348", "resources/ephemeral-storage": "45Gi",
	})
}

func TestASinglePassKeepsToTheInstalledConfig(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, rig.NodeGroup{Name: "a"}, rig.NodeGroup{Name: "b"}), cluster: rig.NewCluster(t, rig.ClusterOptions{})}
	s.install(t, "default", "sync: {learnLabels: [rack]}")
	nodes := map[string]*corev1.Node{}
	for _, group := range []string{"a", "b"} {
		nodes[group] = s.join(t, group, rig.Node{Labels: map[string]string{"rack": "7"}})
	}
	s.sync(t)
	for group, node := range nodes {
		s.empty(t, group, node)
	}
	assert.Len(t, s.sync(t, "--forget", "a"), 1)
	s.sync(t)
	assert.NotContains(t, s.templateTags(t, "a"), "label/rack")
	assert.Contains(t, s.templateTags(t, "b"), "label/rack")
}

func TestAGroupOutlivesItsOwnLaunchTemplate(t *testing.T) {
	t.Parallel()
	disk := []ec2types.LaunchTemplateBlockDeviceMappingRequest{rig.Disk("/dev/xvda", 100)}
	s := site{aws: newAWS(t, rig.NodeGroup{Name: "a", LaunchTemplate: &rig.LaunchTemplate{BlockDeviceMappings: disk}})}
	group, err := s.aws.NodeGroup(t.Context(), "a")
	require.NoError(t, err)
	_, err = s.aws.EC2.DeleteLaunchTemplate(t.Context(), &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: group.LaunchTemplate.Id})
	require.NoError(t, err)
	s.sync(t)
	assert.Equal(t, "89Gi", s.templateTags(t, "a")["resources/ephemeral-storage"])
}
