package tagplan

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// A release must go on reading what an earlier one stored, so this text never changes.
const storedRecord = "v1/1 cpu=7910m nvidia.com/gpu=0 shed:a/b needed:memory traits:AAABAAAC retainted:1700000000 unchecked:true " +
	"settings:AAABAAACAAADAAAEAAAF"

func TestRecordOneOpens(t *testing.T) {
	r, err := readRecord(tags{RecordKey: storedRecord})
	require.NoError(t, err)
	assert.Equal(t, &record{
		settings: settings{stamp{1, 2}, 3, 4, 5}, resources: resources{"cpu": "7910m", gpu: "0"}, traits: []string{"AAAB", "AAAC"},
		shedTaints: []string{"a/b"}, needed: []corev1.ResourceName{"memory"}, lastNodeWithOldTaints: time.Unix(1700000000, 0), unchecked: true,
	}, r)
	assert.Equal(t, tags{RecordKey: storedRecord}, r.tags())
}

func TestALongRecordTakesSeveralTagsThatTheAutoscalerIgnores(t *testing.T) {
	w, capacity := newWorld(t), resources{}
	for i := range 25 {
		capacity[corev1.ResourceName(fmt.Sprint("example.com/device-", i))] = "1"
	}
	w.visit(capacity)
	require.Contains(t, w.Tags, RecordKey+"-3")
	assert.Len(t, w.learned(), 25)

	without := maps.Clone(w.Tags)
	maps.DeleteFunc(without, func(tag, _ string) bool { return IsBookkeeping(tag) })
	assert.Equal(t, w.AsAutoscalerSees(without).Template(), w.AsAutoscalerSees(w.Tags).Template())

	w.visit(resources{"memory": "180Gi"})
	assert.NotContains(t, w.Tags, RecordKey+"-2")
}

func TestAKillLosesNothingThatWasLearned(t *testing.T) {
	for calls := range 4 {
		w, want := withLearnedSlices(t)
		// This pass withdraws the slices, and changes a learned label.
		w.join(resources{"hugepages-2Mi": "1Gi"}, tags{product: "other"})
		w.callsLeft = calls
		_ = w.plan().Apply(t.Context(), w)
		w.callsLeft = -1
		w.empty()
		if calls > 0 {
			want["label/"+product] = "other"
		}
		assert.Equal(t, want, w.learned(), "killed after %d calls", calls)
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(storedRecord)
	f.Add("v1/1 memory=1e-999999999 settings:AAABAAACAAADAAAEAAAF")
	f.Add("v2/1")
	f.Fuzz(func(t *testing.T, text string) {
		w := newWorld(t)
		w.Tags[RecordKey] = text
		_, err := readRecord(w.Tags)
		assert.Equal(t, err, w.sync().Err)
	})
}
