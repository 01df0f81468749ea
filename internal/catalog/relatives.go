package catalog

import (
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nodewake/nodewake/internal/cloud"
)

// Relatives indexes the provisioner's groups by pool and instance type. What nodes show holds for all groups of one such kind.
type Relatives map[string][]*cloud.Group

func kindOf(g *cloud.Group) (kind string, provisioned bool) {
	pool, provisioned := Owner(g)
	if !provisioned {
		return "", false
	}
	return fmt.Sprint(pool, g.Nodegroup.InstanceTypes), true
}

// NewRelatives indexes a cluster's groups.
func NewRelatives(groups []*cloud.Group) Relatives {
	relatives := Relatives{}
	for _, g := range groups {
		if kind, provisioned := kindOf(g); provisioned && !g.Deleting() {
			relatives[kind] = append(relatives[kind], g)
		}
	}
	return relatives
}

// Of returns the groups that a group may replace and then, unless it is already tagged, the others of its kind.
// A tagged group takes nothing from those, so that it does not get back what it was told to forget.
func (r Relatives) Of(g *cloud.Group, tagged bool) []*cloud.Group {
	kind, _ := kindOf(g)
	var replaced, others []*cloud.Group
	for _, other := range r[kind] {
		switch {
		case other == g:
		case other.CapacityType() == g.CapacityType() && sameZones(g, other) &&
			!aws.ToTime(other.Nodegroup.CreatedAt).After(aws.ToTime(g.Nodegroup.CreatedAt)):
			replaced = append(replaced, other)
		case !tagged:
			others = append(others, other)
		}
	}
	return slices.Concat(replaced, others)
}
