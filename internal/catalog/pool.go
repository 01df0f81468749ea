// Package catalog works out every node group that a provisioned pool may have: its sizes, each in its zones.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// Pool is a pool's sizes, from the smallest.
type Pool struct {
	Config *config.Pool
	// Err says why the pool cannot be provisioned. The fields below are then empty.
	Err error

	From   *cloud.Group
	Family string
	Sizes  []*Size
}

// Size is one instance type of a pool.
type Size struct {
	*cloud.InstanceType

	Groups []*Spec
}

// Spec is a node group as the provisioner would create it.
type Spec struct {
	// Group is what AWS would say of it, less the Auto Scaling group.
	*cloud.Group

	Subnets []Subnet
}

// Node returns the most that a node of the group could offer.
func (s *Spec) Node() fit.Node { return nodemodel.New(s.Group).Node() }

// MaxVCPUs is what the pool has with every group of every size at its maximum.
func (pl *Pool) MaxVCPUs() (total int64) {
	for _, size := range pl.Sizes {
		total += size.VCPUs * int64(len(size.Groups)) * int64(pl.Config.Provision.MaxNodesPerGroup)
	}
	return total
}

// Refusals joins the errors of the pools that cannot be provisioned.
func Refusals(pools []*Pool) error {
	var errs []error
	for _, pl := range pools {
		if pl.Err != nil {
			errs = append(errs, fmt.Errorf("pool %q: %w", pl.Config.Name, pl.Err))
		}
	}
	return errors.Join(errs...)
}

// Build works out the sizes of a pool that copies from. The version may be empty for from's own.
func Build(pool *config.Pool, from *cloud.Group, version string, subnets []Subnet, offers []Offer) (*Pool, error) {
	subnets = slices.SortedFunc(slices.Values(subnets), func(a, b Subnet) int {
		return cmp.Or(cmp.Compare(a.Zone.Name, b.Zone.Name), cmp.Compare(a.ID, b.ID))
	})
	offers, err := chooseSizes(pool.Provision, from.Type(), subnets, offers)
	if err != nil {
		return nil, err
	}
	pl := &Pool{Config: pool, From: from, Family: cloud.Family(offers[0].Name)}
	for _, offer := range offers {
		size, err := pl.newSize(offer, offer.in(subnets), cmp.Or(version, aws.ToString(from.Nodegroup.Version)))
		if err != nil {
			return nil, err
		}
		pl.Sizes = append(pl.Sizes, size)
	}
	if err := contradicted(pool.NodeSelector, pl.Sizes[0].Groups[0].Node().Labels); err != nil {
		return nil, err
	}
	return pl, pl.spreadMinimum()
}

func (pl *Pool) newSize(offer Offer, subnets []Subnet, version string) (*Size, error) {
	ami, err := amiType(pl.From, offer.InstanceType)
	if err != nil {
		return nil, err
	}
	size := &Size{InstanceType: offer.InstanceType}
	var spec *Spec
	for _, subnet := range subnets {
		var zone string
		if pl.Config.Provision.IsPerZone() {
			zone = subnet.Zone.Name
		}
		if name := Name(pl.Config.Name, offer.Name, zone); spec == nil || spec.Name != name {
			spec = pl.newSpec(name, offer.InstanceType, ami, version)
			size.Groups = append(size.Groups, spec)
		}
		spec.Subnets, spec.Nodegroup.Subnets = append(spec.Subnets, subnet), append(spec.Nodegroup.Subnets, subnet.ID)
		if !slices.Contains(spec.Zones, subnet.Zone) {
			spec.Zones = append(spec.Zones, subnet.Zone)
		}
	}
	return size, nil
}

func (pl *Pool) newSpec(name string, t *cloud.InstanceType, ami ekstypes.AMITypes, version string) *Spec {
	from := pl.From
	ng := &ekstypes.Nodegroup{
		ClusterName: &from.Cluster, NodegroupName: &name, Version: &version,
		NodeRole: from.Nodegroup.NodeRole, CapacityType: cmp.Or(from.Nodegroup.CapacityType, ekstypes.CapacityTypesOnDemand),
		InstanceTypes: []string{t.Name}, AmiType: ami,
		Labels: Labels(pl.Config, t), Taints: cloud.EKSTaints(pl.Config.GroupTaints()), Tags: Tags(from.Cluster, pl.Config.Name),
		ScalingConfig: &ekstypes.NodegroupScalingConfig{MinSize: aws.Int32(0), DesiredSize: aws.Int32(0), MaxSize: &pl.Config.Provision.MaxNodesPerGroup},
	}
	if own := from.OwnLaunch; own != nil {
		ng.LaunchTemplate = &ekstypes.LaunchTemplateSpecification{Id: &own.ID, Version: aws.String(strconv.FormatInt(own.Version, 10))}
	} else {
		ng.DiskSize = from.Nodegroup.DiskSize
	}
	return &Spec{Group: &cloud.Group{
		Name: name, Cluster: from.Cluster, Region: from.Region, Nodegroup: ng,
		Types: []*cloud.InstanceType{t}, Launch: from.Launch, OwnLaunch: from.OwnLaunch, Image: from.Image,
	}}
}

// spreadMinimum spreads the pool's minNodes over the zones of its smallest size.
func (pl *Pool) spreadMinimum() error {
	p, smallest := pl.Config.Provision, pl.Sizes[0]
	groups := int32(len(smallest.Groups))
	if room := int64(groups) * int64(p.MaxNodesPerGroup); int64(p.MinNodes) > room {
		return fmt.Errorf("minNodes is %d, but the groups of %s hold %d: raise maxNodesPerGroup", p.MinNodes, smallest.Name, room)
	}
	for i, spec := range smallest.Groups {
		share := p.MinNodes / groups
		if int32(i) < p.MinNodes%groups {
			share++
		}
		spec.Nodegroup.ScalingConfig.MinSize, spec.Nodegroup.ScalingConfig.DesiredSize = &share, &share
	}
	return nil
}
