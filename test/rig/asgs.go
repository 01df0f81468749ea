package rig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// SelfManagedGroup describes an ASG that belongs to the cluster but to no node
// group. Only Name is needed, with the defaults of [NodeGroup].
type SelfManagedGroup struct {
	Name     string
	Zones    []string
	Min, Max int32
	// Tags are added to the cluster's ownership and discovery tags.
	Tags           map[string]string
	LaunchTemplate LaunchTemplate
	// TemplateVersion is "$Latest" by default.
	TemplateVersion string
	// InstanceTypes, if any, go into a mixed instances policy.
	InstanceTypes []string
	// LaunchConfiguration puts the template's image, type and disks into a
	// launch configuration instead.
	LaunchConfiguration bool
}

// CreateSelfManagedGroup creates the ASG.
func (a *AWS) CreateSelfManagedGroup(ctx context.Context, group SelfManagedGroup) error {
	data := group.LaunchTemplate
	data.ImageId = cmp.Or(data.ImageId, a.AddImage(Image{}))
	if len(group.InstanceTypes) == 0 {
		data.InstanceType = cmp.Or(data.InstanceType, ec2types.InstanceTypeM5Large)
	}
	input := &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &group.Name,
		MinSize:              &group.Min, DesiredCapacity: &group.Min, MaxSize: new(cmp.Or(group.Max, 10)),
		VPCZoneIdentifier: new(strings.Join(a.subnetsIn(group.Zones), ",")),
		Tags:              asgTags(group.Name, a.clusterTags(group.Tags)),
	}
	if !group.LaunchConfiguration {
		return a.createASG(ctx, input, data, cmp.Or(group.TemplateVersion, "$Latest"), group.InstanceTypes, false)
	}

	configuration := &autoscaling.CreateLaunchConfigurationInput{
		LaunchConfigurationName: &group.Name, ImageId: data.ImageId, InstanceType: new(string(data.InstanceType)),
	}
	for _, disk := range data.BlockDeviceMappings {
		configuration.BlockDeviceMappings = append(configuration.BlockDeviceMappings,
			asgtypes.BlockDeviceMapping{DeviceName: disk.DeviceName, Ebs: &asgtypes.Ebs{VolumeSize: disk.Ebs.VolumeSize}})
	}
	if _, err := a.AutoScaling.CreateLaunchConfiguration(ctx, configuration); err != nil {
		return err
	}
	input.LaunchConfigurationName = &group.Name
	return a.startASG(ctx, input, launch{instanceType: string(data.InstanceType)}, false)
}

func (a *AWS) clusterTags(more map[string]string) map[string]string {
	tags := map[string]string{
		"kubernetes.io/cluster/" + a.Cluster:     "owned",
		"k8s.io/cluster-autoscaler/" + a.Cluster: "owned",
		"k8s.io/cluster-autoscaler/enabled":      "true",
	}
	maps.Copy(tags, more)
	return tags
}

func asgTags(asg string, tags map[string]string) (converted []asgtypes.Tag) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		converted = append(converted, asgtypes.Tag{
			ResourceId: &asg, ResourceType: new("auto-scaling-group"), Key: &key, Value: new(tags[key]), PropagateAtLaunch: new(false),
		})
	}
	return converted
}

// ASGName returns the name of a node group's ASG. It returns any other name
// unchanged, so every helper accepts the name of a node group or of an ASG.
func (a *AWS) ASGName(group string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if managed := a.nodeGroups[group]; managed != nil {
		return managed.asg
	}
	return group
}

func (a *AWS) editASG(group string, edit func(*asgState)) error {
	name := a.ASGName(group)
	a.mu.Lock()
	defer a.mu.Unlock()
	asg := a.asgs[name]
	if asg == nil {
		return fmt.Errorf("no ASG %s", name)
	}
	edit(asg)
	return nil
}

// ASG describes a group's ASG.
func (a *AWS) ASG(ctx context.Context, group string) (asgtypes.AutoScalingGroup, error) {
	name := a.ASGName(group)
	input := &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}}
	described, err := a.AutoScaling.DescribeAutoScalingGroups(ctx, input)
	if err != nil {
		return asgtypes.AutoScalingGroup{}, err
	}
	if len(described.AutoScalingGroups) == 0 {
		return asgtypes.AutoScalingGroup{}, fmt.Errorf("no ASG %s", name)
	}
	return described.AutoScalingGroups[0], nil
}

// Tags returns every tag of a group's ASG.
func (a *AWS) Tags(ctx context.Context, group string) (map[string]string, error) {
	asg, err := a.ASG(ctx, group)
	tags := map[string]string{}
	for _, tag := range asg.Tags {
		tags[*tag.Key] = aws.ToString(tag.Value)
	}
	return tags, err
}

// PutTags writes tags on a group's ASG, as someone other than nodewake would.
func (a *AWS) PutTags(ctx context.Context, group string, tags map[string]string) error {
	for batch := range slices.Chunk(asgTags(a.ASGName(group), tags), maxTagsPerCall) {
		if _, err := a.AutoScaling.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: batch}); err != nil {
			return err
		}
	}
	return nil
}

// DeleteTags takes tags off a group's ASG.
func (a *AWS) DeleteTags(ctx context.Context, group string, keys ...string) error {
	for _, key := range keys {
		tag := asgtypes.Tag{ResourceId: new(a.ASGName(group)), ResourceType: new("auto-scaling-group"), Key: &key}
		if _, err := a.AutoScaling.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: []asgtypes.Tag{tag}}); err != nil {
			return err
		}
	}
	return nil
}

// Instance is a member of an ASG.
type Instance struct {
	ID, Type, Zone  string
	TemplateVersion int64
}

// ProviderID ties a [Node] to the instance.
func (i Instance) ProviderID() string { return "aws:///" + i.Zone + "/" + i.ID }

// Scale sets a group's desired capacity, and returns the instances that it has
// at that moment, with those of older launch template versions first.
func (a *AWS) Scale(ctx context.Context, group string, desired int32) ([]Instance, error) {
	_, err := a.AutoScaling.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{
		AutoScalingGroupName: new(a.ASGName(group)), DesiredCapacity: &desired,
	})
	if err != nil {
		return nil, err
	}
	return a.Instances(ctx, group)
}

// Instances returns a group's instances in the order of [AWS.Scale].
func (a *AWS) Instances(ctx context.Context, group string) (instances []Instance, err error) {
	asg, err := a.ASG(ctx, group)
	for _, member := range asg.Instances {
		instance := Instance{ID: *member.InstanceId, Type: aws.ToString(member.InstanceType), Zone: *member.AvailabilityZone}
		if member.LaunchTemplate != nil {
			instance.TemplateVersion, _ = strconv.ParseInt(aws.ToString(member.LaunchTemplate.Version), 10, 64)
		}
		instances = append(instances, instance)
	}
	slices.SortFunc(instances, func(x, y Instance) int {
		return cmp.Or(cmp.Compare(x.TemplateVersion, y.TemplateVersion), cmp.Compare(x.ID, y.ID))
	})
	return instances, err
}

// DesiredCapacity returns how many nodes a group has been asked for.
func (a *AWS) DesiredCapacity(ctx context.Context, group string) (int32, error) {
	asg, err := a.ASG(ctx, group)
	return aws.ToInt32(asg.DesiredCapacity), err
}
