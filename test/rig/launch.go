package rig

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// LaunchTemplate is the data of one launch template version.
type LaunchTemplate = ec2types.RequestLaunchTemplateData

// Disk maps one EBS volume in a launch template.
func Disk(device string, gib int32) ec2types.LaunchTemplateBlockDeviceMappingRequest {
	return ec2types.LaunchTemplateBlockDeviceMappingRequest{
		DeviceName: &device,
		Ebs:        &ec2types.LaunchTemplateEbsBlockDeviceRequest{VolumeSize: &gib, VolumeType: ec2types.VolumeTypeGp3},
	}
}

// UserData encodes user data for a launch template.
func UserData(text string) *string { return new(base64.StdEncoding.EncodeToString([]byte(text))) }

// Image describes an AMI. The default is x86_64 Linux on 20 GiB of /dev/xvda.
type Image struct {
	Name         string
	Architecture ec2types.ArchitectureValues
	Windows      bool
	RootDevice   string
	DiskGiB      int32
}

// AddImage makes an AMI known to DescribeImages, and returns its id.
func (a *AWS) AddImage(image Image) *string {
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, known := range a.images {
		if known == image {
			return &id
		}
	}
	id := fmt.Sprintf("ami-%017x", len(a.images)+1)
	a.images[id] = image
	return &id
}

// describeImages answers by id. moto keeps neither the architecture nor the
// disks of an image that is registered with it.
func (a *AWS) describeImages(r *request) reply {
	a.mu.Lock()
	defer a.mu.Unlock()
	found := branch("imagesSet")
	for _, id := range r.list("ImageId.%d") {
		image, known := a.images[id]
		if !known {
			return r.refuse(http.StatusBadRequest, "InvalidAMIID.NotFound", "the image %s does not exist", id)
		}
		root := cmp.Or(image.RootDevice, "/dev/xvda")
		item := branch("item",
			leaf("imageId", id), leaf("name", cmp.Or(image.Name, id)), leaf("imageState", "available"),
			leaf("architecture", string(cmp.Or(image.Architecture, ec2types.ArchitectureValuesX8664))),
			leaf("platformDetails", "Linux/UNIX"), leaf("virtualizationType", "hvm"),
			leaf("rootDeviceType", "ebs"), leaf("rootDeviceName", root),
			branch("blockDeviceMapping", branch("item",
				leaf("deviceName", root), branch("ebs", leaf("volumeSize", fmt.Sprint(cmp.Or(image.DiskGiB, 20)))))))
		if image.Windows {
			item.put(leaf("platform", "windows"))
			item.put(leaf("platformDetails", "Windows"))
		}
		found.Children = append(found.Children, item)
	}
	return branch("DescribeImagesResponse", found).reply()
}

// ephemeralDisk names the device that holds pods' storage, and its default size.
func ephemeralDisk(amiType ekstypes.AMITypes) (device string, gib int32) {
	switch family, _, _ := strings.Cut(string(amiType), "_"); family {
	case "BOTTLEROCKET":
		return "/dev/xvdb", 20
	case "WINDOWS":
		return "/dev/sda1", 50
	default:
		return "/dev/xvda", 20
	}
}

// resolveTemplate reads a user's launch template, and completes the reference
// to it with the id, the name and a numeric version.
func (a *AWS) resolveTemplate(ctx context.Context, reference *ekstypes.LaunchTemplateSpecification) (data LaunchTemplate, err error) {
	if reference == nil {
		return data, nil
	}
	if (reference.Id == nil) == (reference.Name == nil) {
		return data, errors.New("a launch template takes an id or a name, not both")
	}
	found, err := a.EC2.DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateId: reference.Id, LaunchTemplateName: reference.Name,
		Versions: []string{cmp.Or(aws.ToString(reference.Version), "$Default")},
	})
	if err != nil {
		return data, err
	}
	version := found.LaunchTemplateVersions[0]
	reference.Id, reference.Name = version.LaunchTemplateId, version.LaunchTemplateName
	reference.Version = new(fmt.Sprint(*version.VersionNumber))
	// The SDK's request and response types differ in name only.
	encoded, err := json.Marshal(version.LaunchTemplateData)
	return data, errors.Join(err, json.Unmarshal(encoded, &data))
}

// eksTemplate is EKS's own copy of the user's template, which the ASG launches.
func (a *AWS) eksTemplate(group *nodeGroupState, data LaunchTemplate) LaunchTemplate {
	if data.ImageId != nil {
		return data
	}
	amiType := string(group.input.AmiType)
	device, size := ephemeralDisk(group.input.AmiType)
	image := Image{Name: "amazon-eks-" + amiType, Windows: strings.HasPrefix(amiType, "WINDOWS"), RootDevice: device, DiskGiB: size}
	if strings.Contains(amiType, "ARM_64") {
		image.Architecture = ec2types.ArchitectureValuesArm64
	}
	defaults := []ec2types.LaunchTemplateBlockDeviceMappingRequest{Disk(device, *cmp.Or(group.input.DiskSize, &size))}
	if strings.HasPrefix(amiType, "BOTTLEROCKET") {
		image.RootDevice, image.DiskGiB = "/dev/xvda", 2
		defaults = slices.Insert(defaults, 0, Disk(image.RootDevice, image.DiskGiB))
	}
	if len(data.BlockDeviceMappings) == 0 {
		data.BlockDeviceMappings = defaults
	}
	userData, _ := base64.StdEncoding.DecodeString(aws.ToString(data.UserData))
	data.ImageId, data.UserData = a.AddImage(image), UserData(string(userData)+"\n# EKS joins the node to "+a.Cluster)
	return data
}

func (a *AWS) createManagedASG(ctx context.Context, group *nodeGroupState, userTemplate LaunchTemplate) error {
	in := group.input
	tags := a.clusterTags(map[string]string{"eks:cluster-name": a.Cluster, nodeGroupTag: *in.NodegroupName})
	return a.createASG(ctx, &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &group.asg,
		MinSize:              in.ScalingConfig.MinSize,
		MaxSize:              in.ScalingConfig.MaxSize,
		DesiredCapacity:      in.ScalingConfig.DesiredSize,
		VPCZoneIdentifier:    new(strings.Join(in.Subnets, ",")),
		Tags:                 asgTags(group.asg, tags),
	}, a.eksTemplate(group, userTemplate), "1", in.InstanceTypes, in.CapacityType == ekstypes.CapacityTypesSpot)
}

// createASG gives the group a launch template of its own. Instance types that
// are not in the template go into a mixed instances policy.
func (a *AWS) createASG(ctx context.Context, in *autoscaling.CreateAutoScalingGroupInput,
	data LaunchTemplate, version string, instanceTypes []string, spot bool,
) error {
	id, err := a.createTemplate(ctx, *in.AutoScalingGroupName, data)
	if err != nil {
		return err
	}
	next := launch{templateID: *id, instanceType: string(data.InstanceType), version: 1}
	in.LaunchTemplate = &asgtypes.LaunchTemplateSpecification{LaunchTemplateId: id, Version: &version}
	if len(instanceTypes) > 0 {
		policy := &asgtypes.MixedInstancesPolicy{LaunchTemplate: &asgtypes.LaunchTemplate{LaunchTemplateSpecification: in.LaunchTemplate}}
		for _, name := range instanceTypes {
			policy.LaunchTemplate.Overrides = append(policy.LaunchTemplate.Overrides, asgtypes.LaunchTemplateOverrides{InstanceType: &name})
		}
		if spot {
			policy.InstancesDistribution = &asgtypes.InstancesDistribution{
				OnDemandBaseCapacity: new(int32(0)), OnDemandPercentageAboveBaseCapacity: new(int32(0)),
			}
		}
		in.LaunchTemplate, in.MixedInstancesPolicy, next.instanceType = nil, policy, instanceTypes[0]
	}
	return a.startASG(ctx, in, next, spot)
}

// startASG creates the group, says what it launches, and launches its first instances.
func (a *AWS) startASG(ctx context.Context, in *autoscaling.CreateAutoScalingGroupInput, next launch, spot bool) error {
	if _, err := a.AutoScaling.CreateAutoScalingGroup(ctx, in); err != nil {
		return err
	}
	return a.editASG(*in.AutoScalingGroupName, func(asg *asgState) {
		asg.next, asg.spot = next, spot
		a.scaleToDesired(asg)
	})
}

func (a *AWS) createTemplate(ctx context.Context, name string, data LaunchTemplate) (id *string, err error) {
	created, err := a.EC2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{LaunchTemplateName: &name, LaunchTemplateData: &data})
	if err != nil {
		return nil, err
	}
	return created.LaunchTemplate.LaunchTemplateId, nil
}

func (a *AWS) addTemplateVersion(ctx context.Context, id string, data LaunchTemplate) (version int64, err error) {
	input := &ec2.CreateLaunchTemplateVersionInput{LaunchTemplateId: &id, LaunchTemplateData: &data}
	created, err := a.EC2.CreateLaunchTemplateVersion(ctx, input)
	if err != nil {
		return 0, err
	}
	return *created.LaunchTemplateVersion.VersionNumber, nil
}

// RollOut moves a group to a new launch template version, and leaves its
// instances on the old one. data replaces the user's template. A node group
// that has none takes an empty one, and gets a new AMI release.
func (a *AWS) RollOut(ctx context.Context, group string, data LaunchTemplate) error {
	asg, exists := a.asgSnapshot(a.ASGName(group))
	if !exists {
		return fmt.Errorf("no ASG %s", group)
	}
	next := asg.next
	next.instanceType = cmp.Or(string(data.InstanceType), next.instanceType)

	var managed *nodeGroupState
	a.locked(func() { managed = a.nodeGroups[group] })
	launched := data
	if managed != nil {
		launched = a.eksTemplate(managed, data)
	}
	var err error
	if next.version, err = a.addTemplateVersion(ctx, next.templateID, launched); err != nil {
		return err
	}

	switch {
	case managed == nil:
	case managed.input.LaunchTemplate == nil:
		a.locked(func() {
			managed.fields["releaseVersion"] = fmt.Sprintf("%s.0-%d", managed.fields["version"], 20260100+next.version)
		})
	default:
		version, err := a.addTemplateVersion(ctx, *managed.input.LaunchTemplate.Id, data)
		if err != nil {
			return err
		}
		a.locked(func() { managed.input.LaunchTemplate.Version = new(fmt.Sprint(version)) })
	}
	return a.editASG(group, func(asg *asgState) { asg.next = next })
}
