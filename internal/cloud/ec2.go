package cloud

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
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

// addFailure adds a failed read to g.Partial. It keeps one failure for each action, so that one pass names every missing permission.
func (g *Group) addFailure(err error) {
	if err == nil {
		return
	}
	err = Named(err)
	if call, ok := errors.AsType[*CallError](err); ok {
		if slices.Contains(g.failedActions, call.Action) {
			return
		}
		g.failedActions = append(g.failedActions, call.Action)
	}
	if g.Partial != nil {
		err = fmt.Errorf("%w; %w", g.Partial, err)
	}
	g.Partial = err
}

func (r *Reader) readZoneIDs(ctx context.Context, groups []*Group) {
	var err error
	if r.zoneIDs == nil && len(groups) > 0 {
		r.zoneIDs, err = r.describeZones(ctx)
	}
	for _, g := range groups {
		g.addFailure(err)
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
