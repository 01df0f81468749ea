package e2e

import (
	"fmt"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/test/rig"
)

// flagCase is a setup whose growth depends on the autoscaler's flags. Its groups are m5.large, and each pod needs a node.
type flagCase struct {
	name   string
	groups []flagGroup
	pods   int
	// selects and asks are added to each pod. With claimsDevice, it also claims a DRA device.
	selects      map[string]string
	asks         rig.Resources
	claimsDevice bool
	want         flagOutcomes
	// wantFrom136 replaces want for Cluster Autoscaler 1.36 and later, if it is set.
	wantFrom136 *flagOutcomes
}

// flagOutcomes are the sizes that a case's groups end with, from the smallest.
type flagOutcomes struct {
	// without is a cluster with no nodewake.
	without []int32
	// chart is with nodewake's tags and the chart's defaults.
	chart []int32
	// optedIn is with the two flags that the chart leaves out: a balancing label and a short node cache.
	optedIn []int32
}

type nodeHistory int

const (
	neverHadNode nodeHistory = iota
	hasFullNode
	// hadNode is a group whose only node the autoscaler saw and then removed.
	hadNode
)

type flagGroup struct {
	rig.NodeGroup
	history nodeHistory
	// nodeLabels are on its node and nowhere else.
	nodeLabels map[string]string
	asgTags    map[string]string
}

// perZone returns two groups that differ only in their zone, and in what change does to each.
func perZone(history nodeHistory, change func(i int, g *flagGroup)) []flagGroup {
	groups := make([]flagGroup, 2)
	for i, zone := range []string{"us-east-1a", "us-east-1b"} {
		groups[i] = flagGroup{NodeGroup: rig.NodeGroup{Zones: []string{zone}}, history: history}
		change(i, &groups[i])
	}
	return groups
}

func flagCases() []flagCase {
	unchanged := func(int, *flagGroup) {}
	provisioned := func(set string) func(int, *flagGroup) {
		return func(_ int, g *flagGroup) { g.Labels = map[string]string{config.BalanceLabel: set} }
	}
	firstIsSpot := func(i int, g *flagGroup) {
		if i == 0 {
			g.CapacityType = ekstypes.CapacityTypesSpot
		}
	}
	userData := rig.NodeGroup{LaunchTemplate: &rig.LaunchTemplate{UserData: rig.UserData("--node-labels=disk=nvme")}}
	nvme := map[string]string{"disk": "nvme"}
	return []flagCase{{
		name: "label-from-user-data", pods: 1, selects: nvme,
		groups: []flagGroup{{NodeGroup: userData, history: hadNode, nodeLabels: nvme}},
		want:   flagOutcomes{without: []int32{1}, chart: []int32{1}, optedIn: []int32{0}},
	}, {
		name: "dra", pods: 1, claimsDevice: true,
		groups: []flagGroup{{history: hadNode}},
		want:   flagOutcomes{without: []int32{1}, chart: []int32{1}, optedIn: []int32{0}},
	}, {
		name: "resource-tag-on-live-group", pods: 1, asks: rig.Resources{"example.com/licence": "1"},
		groups: []flagGroup{{history: hasFullNode, asgTags: map[string]string{autoscaler.ResourceKey("example.com/licence").Tag(): "1"}}},
		want:   flagOutcomes{without: []int32{2}, chart: []int32{2}, optedIn: []int32{1}},
		// 1.36 does not grow a live group for a resource that only a tag has, whatever its flags.
		wantFrom136: &flagOutcomes{without: []int32{1}, chart: []int32{1}, optedIn: []int32{1}},
	}, {
		name: "own-live-zones", pods: 4, groups: perZone(hasFullNode, unchanged),
		want: flagOutcomes{without: []int32{3, 3}, chart: []int32{3, 3}, optedIn: []int32{1, 5}},
	}, {
		name: "own-launch-templates", pods: 4,
		groups: perZone(hasFullNode, func(i int, g *flagGroup) {
			g.nodeLabels = map[string]string{"eks.amazonaws.com/sourceLaunchTemplateId": fmt.Sprint("lt-", i)}
		}),
		want: flagOutcomes{without: []int32{1, 5}, chart: []int32{3, 3}, optedIn: []int32{1, 5}},
	}, {
		name: "provisioned-empty-zones", pods: 4, groups: perZone(neverHadNode, provisioned("empty")),
		want: flagOutcomes{without: []int32{0, 4}, chart: []int32{2, 2}, optedIn: []int32{2, 2}},
	}, {
		name: "provisioned-live-zones", pods: 4, groups: perZone(hasFullNode, provisioned("live")),
		want: flagOutcomes{without: []int32{3, 3}, chart: []int32{3, 3}, optedIn: []int32{3, 3}},
	}, {
		// The autoscaler's own comparison never finds a template like a real node. Only a balancing label spreads these.
		name: "provisioned-empty-zone-beside-live", pods: 1, asks: rig.Resources{"memory": "100Mi"},
		groups: perZone(neverHadNode, func(i int, g *flagGroup) {
			provisioned("mixed")(i, g)
			if i == 0 {
				g.history = hasFullNode
			}
		}),
		want: flagOutcomes{without: []int32{0, 2}, chart: []int32{0, 2}, optedIn: []int32{1, 1}},
	}, {
		name: "empty-spot-and-on-demand", pods: 4, groups: perZone(neverHadNode, firstIsSpot),
		want: flagOutcomes{without: []int32{0, 4}, chart: []int32{0, 4}, optedIn: []int32{0, 4}},
	}, {
		name: "live-spot-and-on-demand", pods: 4, groups: perZone(hasFullNode, firstIsSpot),
		want: flagOutcomes{without: []int32{1, 5}, chart: []int32{1, 5}, optedIn: []int32{1, 5}},
	}}
}
