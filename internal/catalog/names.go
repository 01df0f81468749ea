package catalog

import (
	"crypto/sha256"
	"fmt"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

// Names and tags are stored formats: groups made by one release must be known to the next.
const (
	// NamePrefix starts the name of every provisioned group, so that IAM can confine the provisioner to them.
	NamePrefix = "nw-"
	// PoolTag names a provisioned group's pool.
	PoolTag = "nodewake.io/pool"
	// OwnerTag holds the format's version and the cluster. Only a group with both tags is the provisioner's.
	OwnerTag = "nodewake.io/provisioned"

	formatVersion = "v1"
	maxNameLength = 63
)

// Tags returns the tags that mark a group as the provisioner's.
func Tags(cluster, pool string) map[string]string {
	return map[string]string{PoolTag: pool, OwnerTag: ownerValue(cluster)}
}

func ownerValue(cluster string) string { return formatVersion + ":" + cluster }

// Owner returns the pool that the provisioner created a group for.
func Owner(g *cloud.Group) (pool string, provisioned bool) {
	if g.Nodegroup == nil || !strings.HasPrefix(g.Name, NamePrefix) {
		return "", false
	}
	tags := g.Nodegroup.Tags
	return tags[PoolTag], tags[PoolTag] != "" && tags[OwnerTag] == ownerValue(g.Cluster)
}

// MayBelongTo reports whether a group could be one of the pool's, going by its name alone.
func MayBelongTo(group, pool string) bool {
	// Name may cut the pool's name short, but leaves this much of it beside any usual type and zone.
	const leastKept = 8
	start := strings.ReplaceAll(pool, ".", "-") + "-"
	if len(group) == maxNameLength {
		start = start[:min(len(start), leastKept)]
	}
	return strings.HasPrefix(group, NamePrefix+start)
}

// Closing returns the value of a group's closing taint, which says why it is closed. It is empty for an open group.
func Closing(g *cloud.Group) string {
	for _, taint := range g.DeclaredTaints() {
		if taint.Key == config.ClosingTaint {
			return taint.Value
		}
	}
	return ""
}

// Name names a pool's group of one instance type. The parts, such as its zone, follow the type; empty ones are left out.
// If the pool's name has a dot or the whole is too long for EKS, it is cut and ends in a hash.
func Name(pool, instanceType string, parts ...string) string {
	suffix := "-" + strings.ReplaceAll(instanceType, ".", "-")
	for _, part := range parts {
		if part != "" {
			suffix += "-" + part
		}
	}
	name := NamePrefix + pool + suffix
	if len(name) <= maxNameLength && !strings.Contains(pool, ".") {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	hash := fmt.Sprintf("-%x", sum[:4])
	room := maxNameLength - len(NamePrefix) - len(hash)
	pool = pool[:min(len(pool), max(room-len(suffix), 1))]
	kept := strings.ReplaceAll(pool, ".", "-") + suffix
	return NamePrefix + kept[:min(len(kept), room)] + hash
}

var capacitySuffixes = map[ekstypes.CapacityTypes]string{ekstypes.CapacityTypesSpot: "spot", ekstypes.CapacityTypesOnDemand: "on-demand"}

func (p *Pool) capacitySuffix(capacityType ekstypes.CapacityTypes) string {
	if capacityType == p.unsuffixed {
		return ""
	}
	return capacitySuffixes[capacityType]
}

// unsuffixedCapacityType is from's for a new pool. After that the pool's groups tell,
// so that spot and on-demand groups do not share a balancing label even while from changes.
func (p *Pool) unsuffixedCapacityType() ekstypes.CapacityTypes {
	unsuffixed := p.From.CapacityType()
	for _, g := range p.owned {
		if len(g.Nodegroup.InstanceTypes) == 0 {
			continue
		}
		switch instanceType := g.Nodegroup.InstanceTypes[0]; g.Nodegroup.Labels[config.BalanceLabel] {
		case Name(p.Config.Name, instanceType):
			return g.CapacityType()
		case Name(p.Config.Name, instanceType, capacitySuffixes[ekstypes.CapacityTypesSpot]):
			unsuffixed = ekstypes.CapacityTypesOnDemand
		case Name(p.Config.Name, instanceType, capacitySuffixes[ekstypes.CapacityTypesOnDemand]):
			unsuffixed = ekstypes.CapacityTypesSpot
		}
	}
	return unsuffixed
}
