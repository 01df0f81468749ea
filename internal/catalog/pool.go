// Package catalog works out every node group that a provisioned pool may have: its sizes, each in its zones.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

// Pool is all that a provisioned pool may have.
type Pool struct {
	Config *config.Pool
	// Err says why the pool cannot be provisioned. The fields below are then empty.
	Err error

	From *cloud.Group
	// Families and CapacityTypes are in order, the best first.
	Families      []string
	CapacityTypes []ekstypes.CapacityTypes
	// NotOffered lists the families of the config that none of the pool's zones offers.
	NotOffered []string
	// Sizes is ordered by choice, and then from the smallest.
	Sizes  []*Size
	Taints []corev1.Taint
	// UserTags are the groups' tags, other than those that mark them as the provisioner's.
	UserTags map[string]string

	// owned holds the groups that the provisioner has made for the pool, those that are staying first.
	owned []*cloud.Group
	// unsuffixed is the capacity type that names and labels do not mention.
	unsuffixed ekstypes.CapacityTypes
}

// Size is one instance type of a pool, with one capacity type.
type Size struct {
	*cloud.InstanceType

	CapacityType ekstypes.CapacityTypes
	// Key is unique in the pool: the instance type, followed by the capacity type if names mention that.
	Key string
	// Choice ranks the pair of capacity type and family. The pool's first choice is 0.
	Choice int
	// Smallest is set for the first size of each choice, which the pool always has.
	Smallest bool
	Groups   []*Spec
}

// Environment is what a pool is built from, besides its config.
type Environment struct {
	From *cloud.Group
	// Version is the cluster's Kubernetes version. It may be empty for from's own.
	Version string
	Subnets []Subnet
	Offers  []Offer
	// Groups are those that exist in the cluster.
	Groups []*cloud.Group
}

// Build works out the sizes and groups of a pool.
func Build(pool *config.Pool, env Environment) (*Pool, error) {
	env.Subnets = slices.SortedFunc(slices.Values(env.Subnets), func(a, b Subnet) int {
		return cmp.Or(cmp.Compare(a.Zone.Name, b.Zone.Name), cmp.Compare(a.ID, b.ID))
	})
	p := &Pool{Config: pool, From: env.From, UserTags: userTags(pool.Provision, env.From), owned: ownedBy(pool.Name, env.Groups)}
	p.Taints, p.unsuffixed = p.taints(env.Groups), p.unsuffixedCapacityType()
	families, err := p.chooseFamilies(env)
	if err != nil {
		return nil, err
	}
	for _, capacityType := range pool.Provision.CapacityType {
		p.CapacityTypes = append(p.CapacityTypes, ekstypes.CapacityTypes(capacityType))
	}
	if p.CapacityTypes == nil {
		p.CapacityTypes = append(p.CapacityTypes, env.From.CapacityType())
	}
	for i, capacityType := range p.CapacityTypes {
		for j, offers := range families {
			for k, offer := range offers {
				size := &Size{InstanceType: offer.InstanceType, CapacityType: capacityType, Choice: i*len(families) + j, Smallest: k == 0}
				if err := p.add(size, offer.in(env.Subnets), cmp.Or(env.Version, aws.ToString(env.From.Nodegroup.Version))); err != nil {
					return nil, err
				}
			}
		}
	}
	return p, cmp.Or(p.checkTemplate(), p.spreadMinimum())
}

func ownedBy(pool string, groups []*cloud.Group) []*cloud.Group {
	var staying, closed, deleting []*cloud.Group
	for _, g := range groups {
		switch owner, ours := Owner(g); {
		case !ours || owner != pool:
		case g.Deleting():
			deleting = append(deleting, g)
		case Closing(g) != "":
			closed = append(closed, g)
		default:
			staying = append(staying, g)
		}
	}
	return slices.Concat(staying, closed, deleting)
}

// add adds a size, with its groups in the subnets.
func (p *Pool) add(size *Size, subnets []Subnet, version string) error {
	ami, err := amiType(p.From, size.InstanceType)
	if err != nil {
		return err
	}
	size.Key = size.Name
	if size.CapacityType != p.unsuffixed {
		size.Key += "/" + string(size.CapacityType)
	}
	byZone := map[string][]Subnet{}
	for _, subnet := range subnets {
		var zone string
		if p.Config.Provision.IsPerZone() {
			zone = subnet.Zone.Name
		}
		byZone[zone] = append(byZone[zone], subnet)
	}
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		size.Groups = append(size.Groups, p.newSpec(size, byZone[zone], ami, version))
	}
	p.Sizes = append(p.Sizes, size)
	if size.Smallest {
		return contradicted(p.Config.NodeSelector, size.Groups[0].Node().Labels)
	}
	return nil
}

// spreadMinimum spreads the pool's minNodes over the zones of the smallest size of its first choice.
func (p *Pool) spreadMinimum() error {
	provision, smallest := p.Config.Provision, p.Sizes[0]
	groups := int32(len(smallest.Groups))
	if room := int64(groups) * int64(provision.MaxNodesPerGroup); int64(provision.MinNodes) > room {
		return fmt.Errorf("minNodes is %d, but the groups of %s hold %d: raise maxNodesPerGroup", provision.MinNodes, smallest.Name, room)
	}
	for i, spec := range smallest.Groups {
		share := provision.MinNodes / groups
		if int32(i) < provision.MinNodes%groups {
			share++
		}
		spec.Nodegroup.ScalingConfig.MinSize, spec.Nodegroup.ScalingConfig.DesiredSize = &share, &share
	}
	return nil
}

// MaxVCPUs is what the pool has with every group of every size at its maximum.
func (p *Pool) MaxVCPUs() (total int64) {
	for _, size := range p.Sizes {
		total += size.VCPUs * int64(len(size.Groups)) * int64(p.Config.Provision.MaxNodesPerGroup)
	}
	return total
}

// Refusals joins the errors of the pools that cannot be provisioned.
func Refusals(pools []*Pool) error {
	var errs []error
	for _, p := range pools {
		if p.Err != nil {
			errs = append(errs, fmt.Errorf("pool %q: %w", p.Config.Name, p.Err))
		}
	}
	return errors.Join(errs...)
}
