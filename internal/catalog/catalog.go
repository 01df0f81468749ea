package catalog

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
)

// catalogLifetime is how long it takes to notice that a zone has begun to offer a type.
const catalogLifetime = 6 * time.Hour

// Offer is an instance type and the zones that have it.
type Offer struct {
	*cloud.InstanceType

	Zones []string
}

// Subnet is a subnet that nodes may start in.
type Subnet struct {
	ID     string
	Zone   fit.Zone
	Public bool
}

// Catalog works out pools' sizes from what EC2 offers, and remembers EC2's answers. It is not for concurrent use.
type Catalog struct {
	clients *cloud.Clients
	offers  answers[[]Offer]
	subnets answers[[]Subnet]
}

// New returns a catalog that has read nothing yet.
func New(clients *cloud.Clients) *Catalog {
	return &Catalog{clients: clients, offers: answers[[]Offer]{}, subnets: answers[[]Subnet]{}}
}

// Pools returns the sizes of each pool that provisions. One that cannot be built has its Err set.
// New groups get the Kubernetes version given or, if that is empty, are taken to get that of the group they copy.
func (c *Catalog) Pools(ctx context.Context, cfg *config.Config, groups []*cloud.Group, version string) []*Pool {
	var pools []*Pool
	for i := range cfg.Pools {
		if pool := &cfg.Pools[i]; pool.Provision != nil {
			pl, err := c.pool(ctx, pool, groups, version)
			if err != nil {
				pl = &Pool{Config: pool, Err: err}
			}
			pools = append(pools, pl)
		}
	}
	return pools
}

func (c *Catalog) pool(ctx context.Context, pool *config.Pool, groups []*cloud.Group, version string) (*Pool, error) {
	from, err := source(pool.Provision.From, groups)
	if err != nil {
		return nil, err
	}
	subnets, err := c.subnets.get(ctx, from.Nodegroup.Subnets, c.readSubnets)
	if err != nil {
		return nil, err
	}
	offers, err := c.offers.get(ctx, typePatterns(pool.Provision, from.Type()), c.readOffers)
	if err != nil {
		return nil, err
	}
	return Build(pool, Environment{From: from, Version: version, Subnets: subnets, Offers: offers, Groups: groups})
}

func (c *Catalog) readSubnets(ctx context.Context, ids []string) ([]Subnet, error) {
	out, err := c.clients.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: ids})
	if err != nil {
		return nil, cloud.Named(err)
	}
	subnets := make([]Subnet, len(out.Subnets))
	for i, s := range out.Subnets {
		zone := fit.Zone{Name: aws.ToString(s.AvailabilityZone), ID: aws.ToString(s.AvailabilityZoneId)}
		subnets[i] = Subnet{ID: aws.ToString(s.SubnetId), Zone: zone, Public: aws.ToBool(s.MapPublicIpOnLaunch)}
	}
	return subnets, nil
}

func (c *Catalog) readOffers(ctx context.Context, patterns []string) ([]Offer, error) {
	types, err := c.clients.InstanceTypesLike(ctx, patterns)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.Name
	}
	zones, err := c.clients.ZonesOffering(ctx, names)
	if err != nil {
		return nil, err
	}
	offers := make([]Offer, len(types))
	for i, t := range types {
		offers[i] = Offer{InstanceType: t, Zones: zones[t.Name]}
	}
	return offers, nil
}

// answers remembers what was read for each list of names.
type answers[V any] map[string]answer[V]

type answer[V any] struct {
	value V
	read  time.Time
}

// get prefers an old answer to a failure.
func (a answers[V]) get(ctx context.Context, names []string, read func(context.Context, []string) (V, error)) (V, error) {
	key := strings.Join(slices.Sorted(slices.Values(names)), " ")
	known, ok := a[key]
	if ok && time.Since(known.read) < catalogLifetime {
		return known.value, nil
	}
	value, err := read(ctx, names)
	if err == nil {
		a[key] = answer[V]{value: value, read: time.Now()}
	} else if ok {
		return known.value, nil
	}
	return value, err
}
