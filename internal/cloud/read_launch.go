package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// resolveAliases finds what $Latest and $Default mean now, in one call for many templates.
func (r *Reader) resolveAliases(ctx context.Context, groups []*Group) map[templateRef]templateRef {
	var ids []string
	for _, g := range groups {
		for _, ref := range []templateRef{g.launchRef(), g.ownLaunchRef()} {
			if ref.id != "" && ref.isAlias() && !slices.Contains(ids, ref.id) {
				ids = append(ids, ref.id)
			}
		}
	}
	numbered := map[templateRef]templateRef{}
	for chunk := range slices.Chunk(ids, pageSize) {
		out, err := r.EC2.DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{LaunchTemplateIds: chunk})
		if err != nil {
			// One deleted template fails the whole call. Each alias is then read with a call of its own.
			continue
		}
		for _, template := range out.LaunchTemplates {
			id := aws.ToString(template.LaunchTemplateId)
			for alias, number := range map[string]*int64{"$Latest": template.LatestVersionNumber, defaultVersion: template.DefaultVersionNumber} {
				numbered[templateRef{id: id, version: alias}] = templateRef{id: id, version: strconv.FormatInt(aws.ToInt64(number), 10)}
			}
		}
	}
	return numbered
}

func (r *Reader) readLaunch(ctx context.Context, g *Group, numbered map[templateRef]templateRef) {
	template := func(ref templateRef) (*Launch, error) {
		if ref == (templateRef{}) {
			return nil, nil
		}
		return r.template(ctx, cmp.Or(numbered[ref], ref))
	}
	var err error
	g.Launch, err = template(g.launchRef())
	g.addFailure(err)
	g.OwnLaunch, err = template(g.ownLaunchRef())
	// The ASG launches EKS's copy, so the user's template may be gone with no harm done.
	if !isTemplateGone(err) {
		g.addFailure(err)
	}

	if name := aws.ToString(g.ASG.LaunchConfigurationName); name != "" && g.Nodegroup == nil {
		g.Launch, err = r.configurations.get(name, func() (*Launch, error) { return r.describeConfiguration(ctx, name) })
		g.addFailure(err)
	}
	if g.CustomAMI() && g.Launch != nil && strings.HasPrefix(g.Launch.ImageID, "ami-") {
		g.Image, err = r.images.get(g.Launch.ImageID, func() (*Image, error) { return r.describeImage(ctx, g.Launch.ImageID) })
		g.addFailure(err)
	}
}

func isTemplateGone(err error) bool {
	return HasCode(err,
		"InvalidLaunchTemplateId.NotFound", "InvalidLaunchTemplateId.VersionNotFound", "InvalidLaunchTemplateName.NotFoundException")
}

func (r *Reader) template(ctx context.Context, ref templateRef) (*Launch, error) {
	describe := func() (*Launch, error) {
		input := &ec2.DescribeLaunchTemplateVersionsInput{Versions: []string{ref.version}, LaunchTemplateId: &ref.id}
		if ref.id == "" {
			input.LaunchTemplateId, input.LaunchTemplateName = nil, &ref.name
		}
		out, err := r.EC2.DescribeLaunchTemplateVersions(ctx, input)
		if err != nil {
			return nil, err
		}
		if len(out.LaunchTemplateVersions) == 0 {
			return nil, fmt.Errorf("launch template %s has no version %s", ref.id+ref.name, ref.version)
		}
		return launchFromTemplate(&out.LaunchTemplateVersions[0]), nil
	}
	if ref.isAlias() {
		return describe()
	}
	return r.templates.get(ref, describe)
}

func (r *Reader) describeConfiguration(ctx context.Context, name string) (*Launch, error) {
	input := &autoscaling.DescribeLaunchConfigurationsInput{LaunchConfigurationNames: []string{name}}
	out, err := r.AutoScaling.DescribeLaunchConfigurations(ctx, input)
	if err != nil {
		return nil, err
	}
	if len(out.LaunchConfigurations) == 0 {
		return nil, fmt.Errorf("launch configuration %s does not exist", name)
	}
	return launchFromConfiguration(&out.LaunchConfigurations[0]), nil
}

// describeImage returns nil for an AMI that is deregistered or no longer shared.
func (r *Reader) describeImage(ctx context.Context, id string) (*Image, error) {
	out, err := r.EC2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}})
	if HasCode(err, "InvalidAMIID.NotFound", "InvalidAMIID.Unavailable", "InvalidAMIID.Malformed") || err == nil && len(out.Images) == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return newImage(&out.Images[0]), nil
}
