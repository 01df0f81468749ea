package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

// history plays random events on a world with the pools "p" and "q".
// The world itself refuses a second creation, and the deletion of a group that is open or has nodes.
type history struct {
	*world

	r     *rapid.T
	minor int
}

func pick[T any](h *history, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(h.r, label)
}

func (h *history) editConfig() {
	text := "pools:\n"
	for _, name := range []string{"p", "q"} {
		text += fmt.Sprintf("- {name: %[1]s, nodeSelector: {usage: %[1]s}, provision: {from: base, maxNodesPerGroup: 2, %s%s%s}}\n", name,
			pick(h, "families", "", "instanceFamily: g5, ", "instanceFamily: [g6, g5], "),
			pick(h, "capacity", "", "capacityType: SPOT, ", "capacityType: [SPOT, ON_DEMAND], "),
			pick(h, "other", "", "perZone: false", "minNodes: 1", "tags: {a: b}", "resources: {requests: {cpu: 8}}",
				"resources: {limits: {cpu: 4}}"))
	}
	h.configure(text)
}

func (h *history) editFrom() {
	switch from := h.from.Nodegroup; pick(h, "setting", "version", "disk", "capacity") {
	case "version":
		h.minor++
		h.version = fmt.Sprint("1.", h.minor)
	case "disk":
		from.DiskSize = new(pick[int32](h, "disk", 20, 100))
	default:
		from.CapacityType = pick(h, "capacity", ekstypes.CapacityTypesSpot, ekstypes.CapacityTypesOnDemand)
	}
}

// onGroup applies an event to a random group with this status, if there is one.
func (h *history) onGroup(status ekstypes.NodegroupStatus, event func(*cloud.Group)) {
	if names := slices.DeleteFunc(h.names(), func(name string) bool { return !h.groups[name].Is(status) }); len(names) > 0 {
		event(h.groups[pick(h, "group", names...)])
	}
}

func (h *history) emptyAll() {
	h.pods = nil
	for _, g := range h.groups {
		for _, node := range h.nodes.Of(g) {
			h.leave(g.Name, node)
		}
		if g.ASG != nil {
			*g.ASG.DesiredCapacity = *g.Nodegroup.ScalingConfig.MinSize
		}
	}
}

func (h *history) poolsWithAWorkingGroup() map[string]bool {
	pools := map[string]bool{}
	for _, g := range h.groups {
		if pool, _ := catalog.Owner(g); g.Is(ekstypes.NodegroupStatusActive) && catalog.Closing(g) == "" {
			pools[pool] = true
		}
	}
	return pools
}

// checkedPass makes a pass in which, if faulty, any call may be refused, get lost or be the last before a kill.
func (h *history) checkedPass(faulty bool) (done []string) {
	before, larger := h.poolsWithAWorkingGroup(), 0
	h.untagged = faulty && rapid.Bool().Draw(h.r, "tagging fails")
	h.intercept = func(a *Action) (bool, error) {
		if a.urgency >= forPod {
			larger++
		}
		if !faulty {
			return false, nil
		}
		switch fault := pick(h, "fault", "", "", "", "kill", "kill after", "lost", codeInUse, "InvalidRequestException"); {
		case fault == "":
			return false, nil
		case fault == "kill after":
			h.apply(a)
			return true, context.Canceled
		case fault == "kill":
			return true, context.Canceled
		case fault == "lost" && a.Verb != Create:
			return true, nil
		default:
			return true, awsError(fault)
		}
	}
	done = h.pass()
	require.LessOrEqual(h.r, len(h.groups), h.Quota, "the quota holds")
	require.LessOrEqual(h.r, larger, maxLargerPerPass)
	require.Subset(h.r, h.poolsWithAWorkingGroup(), before, "no pool loses its last working group")
	capacityTypes := map[string]ekstypes.CapacityTypes{}
	for _, g := range h.groups {
		label := g.Nodegroup.Labels[config.BalanceLabel]
		require.Equal(h.r, cmp.Or(capacityTypes[label], g.CapacityType()), g.CapacityType(), "spot and on-demand share %s", label)
		capacityTypes[label] = g.CapacityType()
	}
	return done
}

// converge makes passes with no faults until two in a row change nothing. Only EKS's work takes time, so no window ends.
func (h *history) converge() {
	h.lag = 0
	h.advance(time.Minute)
	for quiet, passes := 0, 0; quiet < 2; passes++ {
		done := h.checkedPass(false)
		require.Less(h.r, passes, 150, "the passes go on for ever: %v", done)
		if quiet++; len(done) > 0 {
			quiet = 0
		}
	}
	require.Empty(h.r, h.checkedPass(false), "a further pass changes nothing")
	h.lag = time.Minute
}

func TestNoHistoryOfConfigsFaultsAndKillsBreaksAPool(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(r *rapid.T) {
		h := &history{world: newWorld(t, "ab", "maxNodesPerGroup: 2"), r: r, minor: 34}
		h.t, h.lag, h.Quota = failsRapid{t, r}, time.Minute, rapid.IntRange(2, 16).Draw(r, "quota")
		h.editConfig()
		faultyPass := func() { h.checkedPass(true) }
		events := []func(){
			h.converge, h.editConfig, h.editFrom, h.emptyAll, faultyPass, faultyPass, faultyPass,
			func() { h.checkedPass(false) },
			func() { h.advance(pick(h, "wait", time.Minute, time.Minute, 10*time.Minute, 2*time.Hour)) },
			func() {
				h.pod(pick(h, "cpu", "1", "3", "6", "12", "40"), "1Gi").Spec.NodeSelector["usage"] = pick(h, "pool", "p", "q")
			},
			func() { h.state = `{"version": 1}` },
			func() { h.onGroup(ekstypes.NodegroupStatusActive, func(g *cloud.Group) { h.fill(g.Name, "1") }) },
			func() {
				h.onGroup(ekstypes.NodegroupStatusActive, func(g *cloud.Group) { h.failLaunch(g.Name, pick(h, "cause", noCapacity, overQuota)) })
			},
			func() {
				h.onGroup(ekstypes.NodegroupStatusCreating, func(g *cloud.Group) { g.Nodegroup.Status = ekstypes.NodegroupStatusCreateFailed })
			},
		}
		for range 20 {
			events[rapid.IntRange(0, len(events)-1).Draw(r, "event")]()
		}

		h.converge()
		if pick(h, "ending", 1, 2, 3) > 1 {
			return
		}
		// With room and no pods, every history ends in the smallest sizes, up to date.
		h.Quota = 40
		h.configure(twoPools)
		for range 3 {
			h.emptyAll()
			h.advance(maxBackoff)
			h.converge()
		}
		require.Len(r, h.groups, 8, "%v", h.names())
		for _, g := range h.groups {
			require.Empty(r, catalog.Closing(g))
			require.Equal(r, h.version, *g.Nodegroup.Version)
		}
	})
}

// failsRapid sends a world's failures to the property test, which can shrink them.
type failsRapid struct {
	testing.TB

	r *rapid.T
}

func (f failsRapid) Errorf(format string, args ...any) { f.r.Errorf(format, args...) }
func (f failsRapid) FailNow()                          { f.r.FailNow() }
