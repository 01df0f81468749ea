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
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// readEC2 adds launch settings, images, instance types and zone IDs to groups that have an ASG.
func (r *Reader) readEC2(ctx context.Context, groups []*Group) {
	r.templates.nextReading()
	r.configurations.nextReading()
	r.images.nextReading()
	r.types.nextReading()

	numbered := r.resolveAliases(ctx, groups)
	Each(groups, func(g *Group) { r.readLaunch(ctx, g, numbered) })
	r.readTypes(ctx, groups)
	r.readZoneIDs(ctx, groups)
}

// note records a failed read. Each cause is kept once, so that one pass names every missing permission.
func (g *Group) note(err error) {
	switch err = Named(err); {
	case err == nil:
	case g.Partial == nil:
		g.Partial = err
	case !strings.Contains(g.Partial.Error(), err.Error()):
		g.Partial = fmt.Errorf("%w; %w", g.Partial, err)
	}
}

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
			// One deleted template fails the whole call. Each alias is then asked for by itself, and fails by itself.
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
	g.note(err)
	// The ASG launches EKS's copy, so the user's template may be gone with no harm done.
	if g.OwnLaunch, err = template(g.ownLaunchRef()); !isTemplateGone(err) {
		g.note(err)
	}

	if name := aws.ToString(g.ASG.LaunchConfigurationName); name != "" && g.Nodegroup == nil {
		g.Launch, err = r.configurations.get(name, func() (*Launch, error) { return r.describeConfiguration(ctx, name) })
		g.note(err)
	}
	if g.CustomAMI() && g.Launch != nil && strings.HasPrefix(g.Launch.ImageID, "ami-") {
		g.Image, err = r.images.get(g.Launch.ImageID, func() (*Image, error) { return r.describeImage(ctx, g.Launch.ImageID) })
		g.note(err)
	}
}

func isTemplateGone(err error) bool {
	return HasCode(err, "InvalidLaunchTemplateId.NotFound", "InvalidLaunchTemplateId.VersionNotFound", "InvalidLaunchTemplateName.NotFoundException")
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
	out, err := r.AutoScaling.DescribeLaunchConfigurations(ctx, &autoscaling.DescribeLaunchConfigurationsInput{LaunchConfigurationNames: []string{name}})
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

func (r *Reader) readTypes(ctx context.Context, groups []*Group) {
	var wanted []string
	for _, g := range groups {
		wanted = append(wanted, g.typeNames()...)
	}
	slices.Sort(wanted)
	// A repeated name would fail the call.
	for chunk := range slices.Chunk(slices.DeleteFunc(slices.Compact(wanted), r.types.has), pageSize) {
		r.fetchTypes(ctx, chunk)
	}
	for _, g := range groups {
		for _, name := range g.typeNames() {
			t, err := r.types.get(name, func() (*InstanceType, error) { return nil, fmt.Errorf("EC2 does not know instance type %s", name) })
			if g.note(err); err != nil {
				break
			}
			g.Types = append(g.Types, t)
		}
	}
}

func (r *Reader) fetchTypes(ctx context.Context, names []string) {
	input := &ec2.DescribeInstanceTypesInput{}
	for _, name := range names {
		input.InstanceTypes = append(input.InstanceTypes, ec2types.InstanceType(name))
	}
	types, err := r.InstanceTypes(ctx, input)
	if HasCode(err, "InvalidInstanceType") && len(names) > 1 {
		// One unknown name fails the whole call, so close in on it.
		r.fetchTypes(ctx, names[:len(names)/2])
		r.fetchTypes(ctx, names[len(names)/2:])
		return
	}
	for _, t := range types {
		_, _ = r.types.get(t.Name, func() (*InstanceType, error) { return t, nil })
	}
	if err != nil {
		for _, name := range names {
			_, _ = r.types.get(name, func() (*InstanceType, error) { return nil, err })
		}
	}
}

// InstanceTypes reads every page of instance types that the input asks for.
func (c *Clients) InstanceTypes(ctx context.Context, input *ec2.DescribeInstanceTypesInput) ([]*InstanceType, error) {
	var types []*InstanceType
	for pages := ec2.NewDescribeInstanceTypesPaginator(c.EC2, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, Named(err)
		}
		for i := range page.InstanceTypes {
			types = append(types, NewInstanceType(&page.InstanceTypes[i]))
		}
	}
	return types, nil
}

// InstanceTypesLike reads the instance types whose names match a pattern such as m5.*.
func (c *Clients) InstanceTypesLike(ctx context.Context, patterns []string) ([]*InstanceType, error) {
	return c.InstanceTypes(ctx, &ec2.DescribeInstanceTypesInput{Filters: ByInstanceType(patterns)})
}

// ByInstanceType filters an EC2 call by names or patterns of instance types.
func ByInstanceType(values []string) []ec2types.Filter {
	return []ec2types.Filter{{Name: aws.String("instance-type"), Values: values}}
}

func (r *Reader) readZoneIDs(ctx context.Context, groups []*Group) {
	var err error
	if r.zoneIDs == nil && len(groups) > 0 {
		r.zoneIDs, err = r.describeZones(ctx)
	}
	for _, g := range groups {
		g.note(err)
		for i := range g.Zones {
			g.Zones[i].ID = r.zoneIDs[g.Zones[i].Name]
		}
	}
}

func (r *Reader) describeZones(ctx context.Context) (map[string]string, error) {
	out, err := r.EC2.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{AllAvailabilityZones: aws.Bool(true)})
	if err != nil {
		return nil, err
	}
	ids := map[string]string{}
	for _, zone := range out.AvailabilityZones {
		ids[aws.ToString(zone.ZoneName)] = aws.ToString(zone.ZoneId)
	}
	return ids, nil
}
