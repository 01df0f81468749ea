package cloud

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
)

// Launch is one version of a launch template, or a launch configuration.
type Launch struct {
	// A launch configuration has only a name.
	ID, Name string
	Version  int64

	InstanceType, ImageID string
	// VolumesGiB holds the sizes that are set, by device name.
	VolumesGiB    map[string]int64
	EFAInterfaces int64
	// SecurityGroups are the IDs that the instances get, if the settings name any.
	SecurityGroups []string
	// MayConfigureKubelet is set unless the user data is empty, or is known to leave the kubelet's defaults alone.
	MayConfigureKubelet bool
	// MayUseInstanceStore is set if the user data looks as if it moves the kubelet's files to local disks.
	MayUseInstanceStore bool
	// NodeLabels and NodeTaints are those that the user data gives the kubelet, as far as they can be read.
	NodeLabels map[string]string
	NodeTaints []corev1.Taint

	// The fields below tie a template to some instance types or zones. They are zero if it does not set them.
	NetworkCards, CPUCores int64
	PlacementGroup, Zone   string
	// CapacityReservation is a reservation's ID, the ARN of a group of them, or the preference to use nothing else.
	CapacityReservation string
}

// Image is an AMI.
type Image struct {
	Name       string
	Windows    bool
	VolumesGiB map[string]int64
}

func launchFromTemplate(version *ec2types.LaunchTemplateVersion) *Launch {
	l := &Launch{
		ID: aws.ToString(version.LaunchTemplateId), Name: aws.ToString(version.LaunchTemplateName),
		Version: aws.ToInt64(version.VersionNumber), VolumesGiB: map[string]int64{},
	}
	data := version.LaunchTemplateData
	if data == nil {
		return l
	}
	l.InstanceType, l.ImageID = string(data.InstanceType), aws.ToString(data.ImageId)
	l.readUserData(data.UserData)
	for _, mapping := range data.BlockDeviceMappings {
		if mapping.Ebs != nil {
			addVolume(l.VolumesGiB, mapping.DeviceName, mapping.Ebs.VolumeSize)
		}
	}
	l.SecurityGroups = slices.Clone(data.SecurityGroupIds)
	for _, nic := range data.NetworkInterfaces {
		l.SecurityGroups = append(l.SecurityGroups, nic.Groups...)
		if kind := aws.ToString(nic.InterfaceType); kind == "efa" || kind == "efa-only" {
			l.EFAInterfaces++
		}
		l.NetworkCards = max(l.NetworkCards, count(nic.NetworkCardIndex)+1)
	}
	if data.CpuOptions != nil {
		l.CPUCores = count(data.CpuOptions.CoreCount)
	}
	if p := data.Placement; p != nil {
		l.PlacementGroup, l.Zone = cmp.Or(aws.ToString(p.GroupName), aws.ToString(p.GroupId)), aws.ToString(p.AvailabilityZone)
	}
	if r := data.CapacityReservationSpecification; r != nil {
		if target := r.CapacityReservationTarget; target != nil {
			l.CapacityReservation = cmp.Or(aws.ToString(target.CapacityReservationId), aws.ToString(target.CapacityReservationResourceGroupArn))
		}
		if r.CapacityReservationPreference == ec2types.CapacityReservationPreferenceCapacityReservationsOnly {
			l.CapacityReservation = cmp.Or(l.CapacityReservation, string(r.CapacityReservationPreference))
		}
	}
	return l
}

func launchFromConfiguration(c *asgtypes.LaunchConfiguration) *Launch {
	l := &Launch{
		Name: aws.ToString(c.LaunchConfigurationName), InstanceType: aws.ToString(c.InstanceType),
		ImageID: aws.ToString(c.ImageId), VolumesGiB: map[string]int64{}, SecurityGroups: c.SecurityGroups,
	}
	l.readUserData(c.UserData)
	for _, mapping := range c.BlockDeviceMappings {
		if mapping.Ebs != nil {
			addVolume(l.VolumesGiB, mapping.DeviceName, mapping.Ebs.VolumeSize)
		}
	}
	return l
}

func newImage(from *ec2types.Image) *Image {
	image := &Image{
		Name: aws.ToString(from.Name), Windows: strings.EqualFold(string(from.Platform), "windows"),
		VolumesGiB: map[string]int64{},
	}
	for _, mapping := range from.BlockDeviceMappings {
		if mapping.Ebs != nil {
			addVolume(image.VolumesGiB, mapping.DeviceName, mapping.Ebs.VolumeSize)
		}
	}
	return image
}

func addVolume(volumes map[string]int64, device *string, sizeGiB *int32) {
	if count(sizeGiB) > 0 {
		volumes["/dev/"+strings.TrimPrefix(aws.ToString(device), "/dev/")] = count(sizeGiB)
	}
}

// Launched reports whether the instance was started from this very template version or configuration.
func (l *Launch) Launched(instance *asgtypes.Instance) bool {
	from := instance.LaunchTemplate
	if l.ID == "" || from == nil {
		return l.ID == "" && aws.ToString(instance.LaunchConfigurationName) == l.Name
	}
	sameTemplate := aws.ToString(from.LaunchTemplateId) == l.ID || aws.ToString(from.LaunchTemplateName) == l.Name
	ref := templateRef{version: aws.ToString(from.Version)}
	return sameTemplate && (ref.isAlias() || ref.version == strconv.FormatInt(l.Version, 10))
}

// templateRef names a launch template version. The zero value names none.
type templateRef struct {
	// One of id and name is set.
	id, name, version string
}

const defaultVersion = "$Default"

func newTemplateRef(id, name, version *string) templateRef {
	ref := templateRef{id: aws.ToString(id), version: cmp.Or(aws.ToString(version), defaultVersion)}
	if ref.id == "" {
		ref.name = aws.ToString(name)
	}
	return ref
}

// isAlias reports whether the version is $Latest or $Default, whose meaning can change.
func (r templateRef) isAlias() bool { return r.version == "" || r.version[0] == '$' }

// launchRef is the template that the ASG uses for its first instance type.
func (g *Group) launchRef() templateRef {
	spec := g.ASG.LaunchTemplate
	if mixed := g.ASG.MixedInstancesPolicy; mixed != nil && mixed.LaunchTemplate != nil {
		spec = cmp.Or(mixed.LaunchTemplate.LaunchTemplateSpecification, spec)
		if overrides := mixed.LaunchTemplate.Overrides; len(overrides) > 0 {
			spec = cmp.Or(overrides[0].LaunchTemplateSpecification, spec)
		}
	}
	if spec == nil {
		return templateRef{}
	}
	return newTemplateRef(spec.LaunchTemplateId, spec.LaunchTemplateName, spec.Version)
}

func (g *Group) ownLaunchRef() templateRef {
	if g.Nodegroup == nil || g.Nodegroup.LaunchTemplate == nil {
		return templateRef{}
	}
	spec := g.Nodegroup.LaunchTemplate
	return newTemplateRef(spec.Id, spec.Name, spec.Version)
}

// typeNames lists the group's instance types, from the ASG if it names any, and otherwise from EKS.
func (g *Group) typeNames() []string {
	if mixed := g.ASG.MixedInstancesPolicy; mixed != nil && mixed.LaunchTemplate != nil && len(mixed.LaunchTemplate.Overrides) > 0 {
		var names []string
		for _, override := range mixed.LaunchTemplate.Overrides {
			if override.InstanceType != nil {
				names = append(names, *override.InstanceType)
			}
		}
		return names
	}
	for _, launch := range []*Launch{g.Launch, g.OwnLaunch} {
		if launch != nil && launch.InstanceType != "" {
			return []string{launch.InstanceType}
		}
	}
	if g.Nodegroup != nil {
		return g.Nodegroup.InstanceTypes
	}
	return nil
}
