package rig_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

func errorCode(t *testing.T, err error) string {
	t.Helper()
	var refusal smithy.APIError
	require.ErrorAs(t, err, &refusal)
	return refusal.ErrorCode()
}

func noRetries(account *rig.AWS) aws.Config {
	config := account.Config.Copy()
	config.RetryMaxAttempts = 1
	return config
}

func launchedTemplate(t *testing.T, account *rig.AWS, group string) *ec2types.ResponseLaunchTemplateData {
	t.Helper()
	asg, err := account.ASG(t.Context(), group)
	require.NoError(t, err)
	reference := asg.LaunchTemplate
	if asg.MixedInstancesPolicy != nil {
		require.Nil(t, reference)
		reference = asg.MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification
	}
	found, err := account.EC2.DescribeLaunchTemplateVersions(t.Context(), &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateId: reference.LaunchTemplateId, Versions: []string{*reference.Version},
	})
	require.NoError(t, err)
	return found.LaunchTemplateVersions[0].LaunchTemplateData
}

func TestNodeGroupGetsAnASG(t *testing.T) {
	t.Parallel()
	account, ctx := rig.NewAWS(t, rig.AWSOptions{Cluster: "prod"}, rig.NodeGroup{
		Name: "gpu", InstanceTypes: []string{"g5.xlarge", "g6.xlarge"}, AMIType: ekstypes.AMITypesBottlerocketX8664Nvidia,
		CapacityType: ekstypes.CapacityTypesSpot, DiskGiB: 100, Zones: []string{"us-east-1b", "us-east-1c"},
	}), t.Context()

	tags, err := account.Tags(ctx, "gpu")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{
		"eks:cluster-name": "prod", "eks:nodegroup-name": "gpu", "kubernetes.io/cluster/prod": "owned",
		"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/prod": "owned",
	}, tags)
	data := launchedTemplate(t, account, "gpu").BlockDeviceMappings[1]
	assert.Equal(t, "/dev/xvdb 100", fmt.Sprint(*data.DeviceName, " ", *data.Ebs.VolumeSize))

	instances, err := account.Scale(ctx, "gpu", 2)
	require.NoError(t, err)
	require.Len(t, instances, 2)
	assert.ElementsMatch(t, []string{"us-east-1b", "us-east-1c"}, []string{instances[0].Zone, instances[1].Zone})
	assert.Equal(t, "g5.xlarge", instances[0].Type)
	group, err := account.NodeGroup(ctx, "gpu")
	require.NoError(t, err)
	assert.EqualValues(t, 2, *group.ScalingConfig.DesiredSize)
	assert.Nil(t, group.RemoteAccess)

	_, err = account.EKS.UpdateNodegroupConfig(ctx, &eks.UpdateNodegroupConfigInput{
		ClusterName: &account.Cluster, NodegroupName: new("gpu"), ScalingConfig: &ekstypes.NodegroupScalingConfig{MaxSize: new(int32(2))},
	})
	require.NoError(t, err)
	_, err = account.Scale(ctx, "gpu", 3)
	assert.Equal(t, "ValidationError", errorCode(t, err))

	require.NoError(t, account.DeleteNodeGroup(ctx, "gpu"))
	_, err = account.ASG(ctx, *group.Resources.AutoScalingGroups[0].Name)
	assert.ErrorContains(t, err, "no ASG")
	assert.Empty(t, account.Calls("*"), "the test's own calls")
}

func TestRollOutLeavesOldInstancesBehind(t *testing.T) {
	t.Parallel()
	account, ctx := rig.NewAWS(t, rig.AWSOptions{}, rig.NodeGroup{
		Name: "own", Min: 1, LaunchTemplate: &rig.LaunchTemplate{InstanceType: "m5.xlarge", UserData: rig.UserData("mine")},
	}, rig.NodeGroup{Name: "plain", Min: 1}), t.Context()
	require.NoError(t, account.CreateSelfManagedGroup(ctx, rig.SelfManagedGroup{Name: "self", Min: 1}))

	for group, newType := range map[string]ec2types.InstanceType{"own": "c5.xlarge", "plain": "", "self": "c5.large"} {
		require.NoError(t, account.RollOut(ctx, group, rig.LaunchTemplate{InstanceType: newType}))
		instances, err := account.Scale(ctx, group, 2)
		require.NoError(t, err)
		assert.Equal(t, []int64{1, 2}, []int64{instances[0].TemplateVersion, instances[1].TemplateVersion}, group)
		assert.Equal(t, newType, launchedTemplate(t, account, group).InstanceType, group)
	}
	own, err := account.NodeGroup(ctx, "own")
	require.NoError(t, err)
	assert.Equal(t, "2", *own.LaunchTemplate.Version)
	assert.Nil(t, own.DiskSize)
	assert.Empty(t, own.InstanceTypes)
}

func TestCustomImage(t *testing.T) {
	t.Parallel()
	account, ctx := rig.NewAWS(t, rig.AWSOptions{}), t.Context()
	template := rig.LaunchTemplate{ImageId: account.AddImage(rig.Image{Windows: true, DiskGiB: 80})}
	require.NoError(t, account.CreateNodeGroup(ctx, rig.NodeGroup{Name: "custom", LaunchTemplate: &template}))
	require.NoError(t, account.CreateSelfManagedGroup(ctx, rig.SelfManagedGroup{
		Name: "old", Min: 1, LaunchTemplate: template, LaunchConfiguration: true,
	}))

	group, err := account.NodeGroup(ctx, "custom")
	require.NoError(t, err)
	assert.Equal(t, ekstypes.AMITypesCustom, group.AmiType)
	imageID := *launchedTemplate(t, account, "custom").ImageId
	images, err := account.EC2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{imageID}})
	require.NoError(t, err)
	assert.EqualValues(t, "windows", images.Images[0].Platform)
	assert.EqualValues(t, 80, *images.Images[0].BlockDeviceMappings[0].Ebs.VolumeSize)
}

func TestTagLimits(t *testing.T) {
	t.Parallel()
	account, ctx := rig.NewAWS(t, rig.AWSOptions{}, rig.NodeGroup{Name: "web"}), t.Context()
	tag := func(key, value string) asgtypes.Tag {
		return asgtypes.Tag{ResourceId: new(account.ASGName("web")), ResourceType: new("auto-scaling-group"), Key: &key, Value: &value}
	}
	put := func(tags ...asgtypes.Tag) error {
		_, err := account.AutoScaling.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: tags})
		return err
	}
	var many []asgtypes.Tag
	for i := range 46 {
		many = append(many, tag(fmt.Sprint("key", i), "value"))
	}

	assert.Equal(t, "ValidationError", errorCode(t, put(many[:26]...)))
	assert.Equal(t, "ValidationError", errorCode(t, put(tag(strings.Repeat("k", 129), ""))))
	assert.Equal(t, "ValidationError", errorCode(t, put(tag("key", strings.Repeat("v", 257)))))
	assert.Equal(t, "ValidationError", errorCode(t, account.PutTags(ctx, "missing", map[string]string{"key": ""})))
	require.NoError(t, put(many[:25]...))
	assert.Equal(t, "LimitExceeded", errorCode(t, put(many[25:]...)))
	require.NoError(t, put(many[25:45]...))
	require.NoError(t, put(tag("key0", strings.Repeat("v", 256))), "overwriting needs no room")

	_, err := account.AutoScaling.DeleteTags(ctx, &autoscaling.DeleteTagsInput{
		Tags: []asgtypes.Tag{tag("key1", "wrong"), tag("key2", "value")},
	})
	require.NoError(t, err)
	require.NoError(t, account.DeleteTags(ctx, "web", "key3"))
	tags, err := account.Tags(ctx, "web")
	require.NoError(t, err)
	assert.Len(t, tags, 48)
	assert.Contains(t, tags, "key1")

	_, err = account.AutoScaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{
		AutoScalingGroupNames: strings.Split(strings.Repeat("x", 51), ""),
	})
	assert.Equal(t, "ValidationError", errorCode(t, err))
}

func TestNodeGroupLimits(t *testing.T) {
	t.Parallel()
	account := rig.NewAWS(t, rig.AWSOptions{NodeGroupQuota: 1})
	create := func(name string) error {
		_, err := eks.NewFromConfig(account.Config).CreateNodegroup(t.Context(), &eks.CreateNodegroupInput{
			ClusterName: &account.Cluster, NodegroupName: &name,
			NodeRole: new("arn:aws:iam::" + account.Account + ":role/node"), Subnets: []string{account.Subnets["us-east-1a"]},
		})
		return err
	}
	assert.Equal(t, "InvalidParameterException", errorCode(t, create(strings.Repeat("n", 64))))
	require.NoError(t, create("first"))
	assert.Equal(t, "ResourceInUseException", errorCode(t, create("first")))
	assert.Equal(t, "ResourceLimitExceededException", errorCode(t, create("second")))
	assert.Equal(t, []string{"first"}, account.NodeGroupNames())
}

func TestFaults(t *testing.T) {
	t.Parallel()
	account, ctx := rig.NewAWS(t, rig.AWSOptions{}, rig.NodeGroup{Name: "a"}, rig.NodeGroup{Name: "b"}), t.Context()
	config := noRetries(account)
	describe := func(group string) error {
		input := &eks.DescribeNodegroupInput{ClusterName: &account.Cluster, NodegroupName: &group}
		_, err := eks.NewFromConfig(config).DescribeNodegroup(ctx, input)
		return err
	}
	tag := func(group string) error {
		_, err := autoscaling.NewFromConfig(config).CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: []asgtypes.Tag{
			{ResourceId: new(account.ASGName(group)), ResourceType: new("auto-scaling-group"), Key: new("team"), Value: new("ml")},
		}})
		return err
	}
	zones := func() error {
		_, err := ec2.NewFromConfig(config).DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
		return err
	}

	remove := account.Inject(rig.Fault{Group: "a", Failure: rig.Denied})
	assert.Equal(t, "AccessDeniedException", errorCode(t, describe("a")))
	assert.Equal(t, "AccessDenied", errorCode(t, tag("a")))
	require.NoError(t, tag("b"))
	remove()
	require.NoError(t, describe("a"))

	account.Inject(rig.Fault{Action: "ec2:*", Failure: rig.Throttled, Times: 1})
	assert.Equal(t, "RequestLimitExceeded", errorCode(t, zones()))
	require.NoError(t, zones())

	account.ResetCalls()
	account.BeforeCall(func(call rig.Call) rig.Failure {
		if call.Number > 1 {
			return rig.Contention
		}
		return rig.NoFailure
	})
	require.NoError(t, describe("a"))
	assert.Equal(t, "ResourceContention", errorCode(t, tag("a")))
	require.Len(t, account.Writes(), 1)
	write := account.Writes()[0]
	assert.Equal(t, "autoscaling:CreateOrUpdateTags", write.Action)
	assert.Equal(t, map[string]string{"team": "ml"}, write.Tags)
	assert.Equal(t, []string{"a"}, write.NodeGroups)
}

func TestUnhealthyGroup(t *testing.T) {
	t.Parallel()
	account := rig.NewAWS(t, rig.AWSOptions{}, rig.NodeGroup{Name: "gpu"})
	issue := ekstypes.Issue{Code: ekstypes.NodegroupIssueCodeAsgInstanceLaunchFailures, Message: new("no capacity")}
	require.NoError(t, account.SetStatus("gpu", ekstypes.NodegroupStatusDegraded, issue))
	require.NoError(t, account.RecordLaunch("gpu", "no capacity"))

	group, err := account.NodeGroup(t.Context(), "gpu")
	require.NoError(t, err)
	assert.Equal(t, ekstypes.NodegroupStatusDegraded, group.Status)
	assert.Equal(t, []ekstypes.Issue{issue}, group.Health.Issues)
	history, err := account.AutoScaling.DescribeScalingActivities(t.Context(), &autoscaling.DescribeScalingActivitiesInput{})
	require.NoError(t, err)
	assert.Equal(t, "no capacity", *history.Activities[0].StatusMessage)
}
