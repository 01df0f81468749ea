package suggest

import (
	"fmt"
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

func TestPreferPutsSpotFirstThenFewerAccelerators(t *testing.T) {
	type kind struct {
		capacity     ekstypes.CapacityTypes
		instanceType string
		gpus         int64
	}
	const spot, onDemand = ekstypes.CapacityTypesSpot, ekstypes.CapacityTypesOnDemand
	for name, tc := range map[string]struct {
		groups []kind
		ranks  []int
	}{
		"alike":           {[]kind{{onDemand, "g5.xlarge", 1}, {onDemand, "g6.xlarge", 1}}, []int{0, 0}},
		"capacity types":  {[]kind{{onDemand, "g5.xlarge", 1}, {spot, "g5.xlarge", 1}}, []int{1, 0}},
		"sizes":           {[]kind{{onDemand, "p4d.24xlarge", 8}, {onDemand, "g5.xlarge", 1}, {onDemand, "g6.xlarge", 1}}, []int{1, 0, 0}},
		"sizes, all spot": {[]kind{{spot, "p4d.24xlarge", 8}, {spot, "g5.12xlarge", 4}, {spot, "g5.xlarge", 1}}, []int{2, 1, 0}},
		"both": {
			[]kind{{onDemand, "g5.48xlarge", 8}, {onDemand, "g5.xlarge", 1}, {spot, "g5.48xlarge", 8}, {spot, "g5.xlarge", 1}}, []int{3, 2, 1, 0},
		},
	} {
		var groups []*cloud.Group
		for i, k := range tc.groups {
			g := managed(fmt.Sprint("gpu-", i), accelerator.NvidiaGPU, "usage=gpu")
			g.Nodegroup.CapacityType, g.Type().Name, g.Type().Accelerators[accelerator.NvidiaGPU] = k.capacity, k.instanceType, k.gpus
			groups = append(groups, g)
		}
		cfg, written := suggested(t, groups)
		var ranks []int
		for _, k := range tc.groups {
			ranks = append(ranks, cfg.Pools[0].Prefer.Rank("", []string{k.instanceType}, config.CapacityType(k.capacity)))
		}
		assert.Equal(t, tc.ranks, ranks, "%s:\n%s", name, written)
	}
}

func TestSystemPodsAreNotSentToSpotFirst(t *testing.T) {
	spot := with(managed("b", "", "usage=system"), func(g *cloud.Group) { g.Nodegroup.CapacityType = ekstypes.CapacityTypesSpot })
	cfg, _ := suggested(t, []*cloud.Group{managed("a", "", "usage=system"), spot})
	assert.Empty(t, cfg.Pools[0].Prefer)
}
