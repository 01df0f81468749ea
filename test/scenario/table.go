// Package scenario holds the cases by which waking is judged, and runs them singly or all at once in one cluster.
// The tests check their outcome, and the benchmarks their time.
package scenario

import (
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/test/rig"
)

// Scenario is one pool, its groups, and the pods that come to it.
type Scenario struct {
	// Name is the name of the pool and of the pods' namespace, and starts the name of each group.
	Name, Title string
	Groups      []Group
	// Prefer is the pool's setting, in YAML. The baseline gets the same order from the groups' Priority.
	Prefer string
	// StartTimeout is the pool's setting, or 0. Speedup does not change it.
	StartTimeout time.Duration

	Pods int
	Asks rig.Resources
	// DRA gives each pod a claim for one GPU, and each node a DRA driver in place of the device plugin.
	DRA bool
	// Interval is the time between two pods. Without it they come together.
	Interval time.Duration

	// IdleTimeout makes it a case of scale-down: the pods run at the start and are then deleted.
	// The baseline gets it as a tag.
	IdleTimeout time.Duration
	// Target is the most time that nodewake may take, when AWS takes [AnswerTime] for each launch. 0 is no target.
	Target time.Duration
}

// Group is a node group of a scenario.
type Group struct {
	Name, InstanceType string
	// Zone is a letter. The default is a.
	Zone string
	Spot bool
	// Priority is for the baseline's priority expander. The highest wins.
	Priority int
	// Failure is AWS's answer after InstancesLeft launches.
	Failure       rig.LaunchFailure
	InstancesLeft int
	// PluginDelay is the time from Ready to the node's devices, if that is longer than usual.
	PluginDelay time.Duration
	// Want is how many instances the group must launch, no more and no fewer.
	Want int
}

// AnswerTime is how long AWS takes to answer a launch.
const AnswerTime = 8 * time.Second

var oneGPU = rig.Resources{"cpu": "1", "memory": "4Gi", accelerator.NvidiaGPU: "1"}

// A failure in one case must not rule out a group of another. So no two cases share an instance type,
// and only the case with the quota uses the P family.
var (
	OnePod = Scenario{
		Name: "one", Title: "One pod, one healthy group", Pods: 1, Asks: oneGPU, Target: 12 * time.Second,
		Groups: []Group{{Name: "good", InstanceType: "g5.xlarge", Want: 1}},
	}
	EightPods = Scenario{
		Name: "eight", Title: "Eight pods that need two nodes", Pods: 8, Asks: oneGPU, Target: 12 * time.Second,
		Groups: []Group{{Name: "good", InstanceType: "g5.12xlarge", Want: 2}},
	}
	DrySpot = Scenario{
		Name: "spot", Title: "Spot is dry; on-demand is next", Pods: 1, Asks: oneGPU, Target: 24 * time.Second,
		Prefer: "[{capacityTypes: [" + string(ekstypes.CapacityTypesSpot) + "]}]",
		Groups: []Group{
			{Name: "dry", InstanceType: "g6.xlarge", Spot: true, Priority: 1, Failure: rig.NoSpotCapacity},
			{Name: "on-demand", InstanceType: "g6.xlarge", Want: 1},
		},
	}
	FiveDryGroups = Scenario{
		Name: "five", Title: "Five dry groups ahead of a good one; two pods", Pods: 2, Asks: oneGPU, Target: 72 * time.Second,
		Prefer: "[{groups: [five-a]}, {groups: [five-b]}, {groups: [five-c]}, {groups: [five-d]}, {groups: [five-e]}]",
		Groups: []Group{
			{Name: "a", InstanceType: "g5.2xlarge", Zone: "a", Priority: 5, Failure: rig.NoOnDemandCapacity},
			{Name: "b", InstanceType: "g5.2xlarge", Zone: "b", Priority: 4, Failure: rig.NoOnDemandCapacity.Bare()},
			{Name: "c", InstanceType: "g5.2xlarge", Zone: "c", Priority: 3, Failure: rig.NoOnDemandCapacity},
			{Name: "d", InstanceType: "g5.2xlarge", Zone: "d", Priority: 2, Failure: rig.UnfulfillableCapacity},
			{Name: "e", InstanceType: "g5.2xlarge", Zone: "e", Priority: 1, Failure: rig.TypeNotInZone},
			{Name: "good", InstanceType: "g5.2xlarge", Zone: "f", Want: 2},
		},
	}
	ZeroQuota = Scenario{
		Name: "quota", Title: "A vCPU quota of 0 on three groups; another family is next", Pods: 1, Asks: oneGPU, Target: 24 * time.Second,
		Prefer: `[{instanceTypes: ["p*"]}]`,
		Groups: []Group{
			{Name: "p4d", InstanceType: "p4d.24xlarge", Priority: 1, Failure: rig.VCPUQuota},
			{Name: "p4de", InstanceType: "p4de.24xlarge", Zone: "b", Priority: 1, Failure: rig.VCPUQuota},
			{Name: "p5", InstanceType: "p5.48xlarge", Priority: 1, Failure: rig.VCPUQuota},
			{Name: "g4dn", InstanceType: "g4dn.xlarge", Want: 1},
		},
	}
	OneInstanceLeft = Scenario{
		Name: "left", Title: "Three pods; the first group has one instance left", Pods: 3, Asks: oneGPU, Target: 24 * time.Second,
		Prefer: "[{groups: [left-first]}]",
		Groups: []Group{
			{Name: "first", InstanceType: "g6.2xlarge", Priority: 1, Failure: rig.NoOnDemandCapacity, InstancesLeft: 1, Want: 1},
			{Name: "second", InstanceType: "g6.4xlarge", Want: 2},
		},
	}
	DRAClaim = Scenario{
		Name: "dra", Title: "A pod with a DRA claim, and a group that has never had a node", Target: 12 * time.Second,
		Pods: 1, Asks: rig.Resources{"cpu": "1", "memory": "4Gi"}, DRA: true,
		Groups: []Group{{Name: "good", InstanceType: "g5.4xlarge", Want: 1}},
	}
	SlowPlugin = Scenario{
		Name: "neuron", Title: "A Neuron plugin that registers 40 s after its node is Ready", Target: 12 * time.Second,
		Pods: 1, Asks: rig.Resources{"cpu": "1", "memory": "4Gi", accelerator.Neuron: "1"},
		Groups: []Group{{Name: "good", InstanceType: "inf2.xlarge", PluginDelay: 40 * time.Second, Want: 1}},
	}

	// IdleNode is meant to run beside GrowingPool, whose scale-ups keep idle nodes under the autoscaler's default flags.
	IdleNode = Scenario{
		Name: "idle", Title: "An idle node goes, with idleTimeout: 1m", Pods: 1, Asks: oneGPU,
		IdleTimeout: time.Minute, Target: 100 * time.Second,
		Groups: []Group{{Name: "good", InstanceType: "g4dn.2xlarge", Want: 1}},
	}
	GrowingPool = Scenario{
		Name: "growing", Title: "Another pool gets a pod every 20 s", Pods: 5, Asks: rig.Resources{"cpu": "1500m"}, Interval: 20 * time.Second,
		Groups: []Group{{Name: "good", InstanceType: "c5.large", Want: 5}},
	}
)

// All returns every scenario.
func All() []Scenario {
	return []Scenario{OnePod, EightPods, DrySpot, FiveDryGroups, ZeroQuota, OneInstanceLeft, DRAClaim, SlowPlugin, IdleNode, GrowingPool}
}

// GroupName returns the full name of one of the scenario's groups.
func (s Scenario) GroupName(g Group) string { return s.Name + "-" + g.Name }

// Want returns how many instances each group must launch, by its full name.
func (s Scenario) Want() map[string]int {
	want := map[string]int{}
	for _, g := range s.Groups {
		want[s.GroupName(g)] = g.Want
	}
	return want
}
