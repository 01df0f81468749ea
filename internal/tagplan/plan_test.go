package tagplan

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/test/sample"
)

func TestFirstPass(t *testing.T) {
	w := newWorld(t)
	w.Nodegroup.Labels["usage"] = "gpu"
	w.taint("nvidia.com/gpu", "", ekstypes.TaintEffectNoSchedule)
	w.taint("ebs.csi.aws.com/agent-not-ready", "", ekstypes.TaintEffectNoExecute)
	w.Nodegroup.Tags = tags{"team": "ml", prefix + "autoscaling-options/scaledownunneededtime": "2m", prefix + "resources/cpu": "40"}
	plan := w.sync()
	assert.Equal(t, tags{
		"label/usage": "gpu", "taint/nvidia.com/gpu": ":NoSchedule", "autoscaling-options/scaledownunneededtime": "2m", "resources/cpu": "40",
		"resources/memory": "188146Mi", "resources/pods": "251", "resources/ephemeral-storage": "17Gi",
		"label/eks.amazonaws.com/nodegroup": "gpu", "label/eks.amazonaws.com/capacityType": "SPOT", "label/topology.k8s.aws/zone-id": "use1-az1",
	}, w.template(), "GPUs, OS and architecture are left to the autoscaler, which knows them")
	assert.Equal(t, nodemodel.Declared, plan.Sources[prefix+"resources/cpu"])
	assert.Equal(t, nodemodel.Derived, plan.Sources[prefix+"resources/memory"])
}

func TestOwnership(t *testing.T) {
	w := newWorld(t)
	others := tags{prefix + "label/theirs": "x", prefix + "resources/memory": "100Gi", prefix + "taint/unbacked": "true"}
	maps.Copy(w.Tags, others)
	maps.Copy(w.Tags, tags{prefix + "label/same": "a", prefix + "label/contrary": "old", prefix + "taint/garbled": "true"})
	w.Nodegroup.Labels = tags{"same": "a", "contrary": "new", "ours": "a", "brief": "a"}
	w.taint("garbled", "true", ekstypes.TaintEffectNoExecute)
	w.sync()
	assert.Subset(t, w.Tags, others)
	assert.Subset(t, w.template(), tags{"label/contrary": "new", "taint/garbled": "true:NoExecute"})

	delete(w.Nodegroup.Labels, "brief")
	delete(w.Nodegroup.Labels, "same")
	assert.Equal(t, []string{prefix + "label/brief", prefix + "label/same"}, w.sync().Remove, "written and adopted tags go with their label")

	require.NoError(t, w.PlanRemoval(w.read()).Apply(t.Context(), w))
	assert.Equal(t, tags{
		"label/theirs": "x", "resources/memory": "100Gi", "taint/unbacked": "true", "label/contrary": "new", "taint/garbled": "true:NoExecute",
	}, w.template(), "what was there before stays")
	assert.NotContains(t, w.Tags, MarkerKey)
}

func TestWhatCannotBeWrittenIsReported(t *testing.T) {
	w := newWorld(t)
	long := strings.Repeat("a", 40) + "/" + strings.Repeat("b", 60)
	w.Nodegroup.Labels = tags{"nodegroup-name": "other", long: "x"}
	w.Nodegroup.Tags[prefix+"resources/example.com/fpga"] = "lots"
	w.taint("both", "a", ekstypes.TaintEffectPreferNoSchedule)
	w.taint("both", "b", ekstypes.TaintEffectNoSchedule)
	plan := w.sync()
	var skipped []string
	for _, s := range plan.Skipped {
		skipped = append(skipped, strings.TrimPrefix(s.Key, prefix))
	}
	assert.ElementsMatch(t, []string{"label/nodegroup-name", "label/" + long, "resources/example.com/fpga", "taint/both"}, skipped)
	assert.Equal(t, "b:NoSchedule", w.template()["taint/both"])
	assert.Len(t, plan.Model.Node().Taints, 2)
}

func TestAMalformedOverrideLeavesTheDerivedValue(t *testing.T) {
	w := newWorld(t)
	w.Nodegroup.Tags[prefix+"resources/ephemeral-storage"] = "100GB"
	plan := w.sync()
	assert.Len(t, plan.Skipped, 1)
	assert.Equal(t, "17Gi", w.template()["resources/ephemeral-storage"])
	assert.Equal(t, "17Gi", new(plan.Model.Node().Allocatable).StorageEphemeral().String())
}

func TestBudget(t *testing.T) {
	order := []string{
		"taint/dedicated", "label/usage", "resources/example.com/fpga", "resources/ephemeral-storage", "resources/cpu",
		"resources/memory", "resources/pods",
		"label/eks.amazonaws.com/capacityType", "label/eks.amazonaws.com/nodegroup", "label/topology.k8s.aws/zone-id",
		"label/nvidia.com/gpu.product",
	}
	for free := range len(order) + 2 {
		w := newWorld(t)
		w.Nodegroup.Labels["usage"] = "gpu"
		w.taint("dedicated", "gpu", ekstypes.TaintEffectNoSchedule)
		w.join(resources{"example.com/fpga": "1"}, tags{"nvidia.com/gpu.product": "A10G"})
		w.fill(free)
		plan, fitting := w.sync(), max(free-1, 0)
		assert.Len(t, w.template(), fitting, "the marker takes one of %d", free)
		assert.Len(t, plan.Skipped, len(order)-fitting)
		for _, key := range order[:fitting] {
			assert.Contains(t, w.template(), key)
		}
	}
}

func TestANewTaintDisplacesALesserTag(t *testing.T) {
	w := newWorld(t)
	w.sync()
	w.fill(0)
	w.taint("dedicated", "gpu", ekstypes.TaintEffectNoSchedule)
	assert.Equal(t, []string{prefix + "label/topology.k8s.aws/zone-id"}, w.sync().Remove)
	assert.Contains(t, w.template(), "taint/dedicated")
}

func TestAFullGroupStillHasItsTaintRepaired(t *testing.T) {
	w := newWorld(t)
	w.Tags[prefix+"taint/dedicated"] = "gpu"
	w.taint("dedicated", "gpu", ekstypes.TaintEffectNoSchedule)
	w.fill(0)
	assert.Equal(t, tags{prefix + "taint/dedicated": "gpu:NoSchedule"}, w.sync().Set)
}

func TestAPartialReadRemovesNothing(t *testing.T) {
	w := newWorld(t)
	w.Nodegroup.Labels["old"] = "x"
	w.join(resources{"memory": "180Gi", "nvidia.com/gpu": "16"}, nil)
	w.sync()
	w.empty()
	before, whole := w.template(), *w.Group

	w.Partial, w.Types, w.Launch = errors.New("denied"), nil, nil
	w.Nodegroup.Labels = tags{"new": "x"}
	assert.Error(t, w.sync().Err)
	before["label/new"] = "x"
	assert.Contains(t, w.Tags, RecordKey)
	assert.Equal(t, before, w.template())

	w.Partial, w.Types, w.Launch = nil, whole.Types, whole.Launch
	w.Nodegroup.Labels = tags{"old": "x"}
	assert.Equal(t, []string{prefix + "label/new"}, w.sync().Remove)
	assert.Equal(t, "180Gi", w.template()["resources/memory"], "what was learned outlasts the outage")
}

func TestGroupsThatAreLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*world)
		fails   bool
	}{
		"unread":         {func(w *world) { w.Err = errors.New("throttled") }, true},
		"newer marker":   {func(w *world) { w.Tags[MarkerKey] = "2:AAAAAAAA:AAAAB" }, true},
		"garbled marker": {func(w *world) { w.Tags[MarkerKey] = "true" }, true},
		"no ASG yet":     {func(w *world) { w.ASG = nil }, false},
		"being deleted":  {func(w *world) { w.Nodegroup.Status = ekstypes.NodegroupStatusDeleting }, false},
		"excluded":       {func(w *world) { w.Config.Sync.Exclude = config.Globs{"g*"} }, false},
	} {
		w := newWorld(t)
		c.arrange(w)
		plan := w.sync()
		assert.Empty(t, plan.calls(), name)
		assert.Equal(t, c.fails, plan.Err != nil, name)
	}
}

// change edits the group or its nodes at random.
func (w *world) change(s sample.Source) {
	w.Nodegroup.Labels, w.Nodegroup.Taints = tags{}, nil
	for range sample.Pick(s, 0, 3, 30, 70) {
		w.Nodegroup.Labels[fmt.Sprint("label-", s.IntN(70))] = sample.Pick(s, "a", "b")
	}
	for i := range s.IntN(3) {
		w.taint(fmt.Sprint("taint-", i), sample.Pick(s, "a", ""), ekstypes.TaintEffectNoSchedule)
	}
	w.Launch.Version += int64(s.IntN(2))
	if w.empty(); s.OneIn(2) {
		w.join(resources{"memory": sample.Pick(s, "170Gi", "180Gi"), "nvidia.com/gpu": sample.Pick(s, "4", "16")},
			tags{"nvidia.com/gpu.product": "A10G"})
	}
}

func TestAKillBetweenAnyTwoCallsLeavesNoOrphan(t *testing.T) {
	kills := 0
	for seed := range uint64(300) {
		s, w := sample.New(seed), newWorld(t)
		w.Tags[prefix+"label/theirs"], w.Tags[prefix+"resources/cpu"] = "x", "7"
		w.fill(sample.Pick(s, 2, 10, 40))
		others := maps.Clone(w.Tags)

		for range 4 {
			w.change(s)
			w.callsLeft = s.IntN(5)
			if w.plan().Apply(t.Context(), w) != nil {
				kills++
			}
			require.Subset(t, w.Tags, others)
			owned, err := readMarker(w.Tags)
			require.NoError(t, err)
			for key := range w.Tags {
				_, isOthers := others[key]
				require.True(t, isOthers || IsBookkeeping(key) || owned.ownership(key) != foreign, "seed %d: %s is an orphan", seed, key)
			}
			// The derived memory must never pass for a learned one.
			require.False(t, w.template()["resources/memory"] == "188146Mi" && owned.ownership(prefix+"resources/memory") == learned,
				"seed %d", seed)
			if w.callsLeft = -1; s.OneIn(2) {
				w.sync()
			}
		}

		w.sync()
		for key := range w.template() {
			if label, ok := strings.CutPrefix(key, "label/label-"); ok {
				assert.Equal(t, w.Nodegroup.Labels["label-"+label], w.template()[key], "seed %d: %s", seed, key)
			}
		}
		w.callsLeft = s.IntN(3)
		_ = w.PlanRemoval(w.read()).Apply(t.Context(), w)
		w.callsLeft = -1
		require.NoError(t, w.PlanRemoval(w.read()).Apply(t.Context(), w))
		require.Equal(t, others, w.Tags, "seed %d", seed)
	}
	assert.Greater(t, kills, 300)
}
