package cloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/fit"
)

// pageSize is the most that these APIs list, or take by name, in one call.
const pageSize = 100

// Reader reads one cluster's groups. It remembers what cannot change, so that a second reading
// costs one call for each group and a few more. It is not for concurrent use.
type Reader struct {
	*Clients
	Cluster string

	templates      memo[templateRef, *Launch]
	configurations memo[string, *Launch]
	images         memo[string, *Image]
	types          memo[string, *InstanceType]
	zoneIDs        map[string]string
}

// NewReader returns a reader that has read nothing yet.
func NewReader(clients *Clients, cluster string) *Reader {
	return &Reader{Clients: clients, Cluster: cluster}
}

// UnlistedSelfManaged names the group that stands for all self-managed ones when they cannot be listed.
const UnlistedSelfManaged = "(self-managed groups)"

// Groups reads the cluster's groups, in order of name. It fails only if they cannot be listed:
// a failure to read one of them is in its Err or Partial.
func (r *Reader) Groups(ctx context.Context, selfManaged bool) ([]*Group, error) {
	groups, err := r.managedGroups(ctx)
	if err != nil {
		return nil, err
	}
	r.readASGs(ctx, groups)
	if selfManaged {
		own, err := r.SelfManagedGroups(ctx)
		if err != nil {
			// The managed groups can still be used.
			own = []*Group{{Name: UnlistedSelfManaged, Err: err}}
		}
		groups = append(groups, own...)
	}
	r.readEC2(ctx, slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return g.ASG == nil || g.Deleting() }))
	slices.SortFunc(groups, func(a, b *Group) int { return cmp.Compare(a.Name, b.Name) })
	return groups, ctx.Err()
}

func (r *Reader) newGroup(name string) *Group {
	return &Group{Name: name, Cluster: r.Cluster, Region: r.Region}
}

func (r *Reader) managedGroups(ctx context.Context) ([]*Group, error) {
	var groups []*Group
	pages := eks.NewListNodegroupsPaginator(r.EKS, &eks.ListNodegroupsInput{ClusterName: &r.Cluster, MaxResults: aws.Int32(pageSize)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if IsGone(err) {
			return nil, fmt.Errorf("there is no EKS cluster %q in %s", r.Cluster, r.Region)
		}
		if err != nil {
			return nil, fmt.Errorf("list the node groups of cluster %q: %w", r.Cluster, Named(err))
		}
		for _, name := range page.Nodegroups {
			groups = append(groups, r.newGroup(name))
		}
	}
	Each(groups, func(g *Group) {
		out, err := r.EKS.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &r.Cluster, NodegroupName: &g.Name})
		if err != nil {
			g.Err = Named(err)
			return
		}
		g.Nodegroup = out.Nodegroup
	})
	return slices.DeleteFunc(groups, func(g *Group) bool { return IsGone(g.Err) }), nil
}

func (r *Reader) readASGs(ctx context.Context, groups []*Group) {
	byASG := map[string]*Group{}
	for _, g := range groups {
		if ng := g.Nodegroup; ng != nil && ng.Resources != nil && len(ng.Resources.AutoScalingGroups) > 0 {
			byASG[aws.ToString(ng.Resources.AutoScalingGroups[0].Name)] = g
		}
	}
	// No chunk is empty, which matters: a call without names returns every group in the region.
	Each(slices.Collect(slices.Chunk(slices.Sorted(maps.Keys(byASG)), MaxASGsPerCall)), func(names []string) {
		asgs, err := r.ASGs(ctx, names)
		for _, name := range names {
			switch g, asg := byASG[name], asgs[name]; {
			case asg != nil:
				g.setASG(asg)
			case err != nil:
				g.Err = err
			case !g.Deleting() && !g.Is(ekstypes.NodegroupStatusCreating, ekstypes.NodegroupStatusCreateFailed):
				g.Err = fmt.Errorf("its Auto Scaling group %s does not exist", name)
			}
		}
	})
}

// SelfManagedGroups lists the cluster's self-managed Auto Scaling groups. It reads nothing from EC2.
func (r *Reader) SelfManagedGroups(ctx context.Context) ([]*Group, error) {
	clusterTag := "kubernetes.io/cluster/" + r.Cluster
	asgs, err := r.describeASGs(ctx, &autoscaling.DescribeAutoScalingGroupsInput{
		Filters: []asgtypes.Filter{{Name: aws.String("tag-key"), Values: []string{clusterTag}}},
	})
	var groups []*Group
	for name, asg := range asgs {
		g := r.newGroup(name)
		g.setASG(asg)
		_, ours := g.Tags[clusterTag]
		if _, managed := g.Tags["eks:nodegroup-name"]; ours && !managed {
			groups = append(groups, g)
		}
	}
	return groups, err
}

func (g *Group) setASG(asg *asgtypes.AutoScalingGroup) {
	g.ASG, g.Tags = asg, make(map[string]string, len(asg.Tags))
	for _, tag := range asg.Tags {
		g.Tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	for _, zone := range asg.AvailabilityZones {
		if zone := (fit.Zone{Name: zone}); !slices.Contains(g.Zones, zone) {
			g.Zones = append(g.Zones, zone)
		}
	}
}

// DescribeCluster reads the EKS cluster itself.
func (r *Reader) DescribeCluster(ctx context.Context) (*ekstypes.Cluster, error) {
	out, err := r.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &r.Cluster})
	if err != nil {
		return nil, Named(err)
	}
	return out.Cluster, nil
}
