package explain

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/verdict"
)

func TestOnlyLikePodsFold(t *testing.T) {
	cfg, err := config.Parse([]byte("pools: [{name: a, match: [{podSelector: {matchLabels: {team: a}}}]}]"))
	require.NoError(t, err)
	for change, folds := range map[string]bool{
		"metadata: {labels: {index: '7'}}":                                            true,
		"spec: {containers: [{name: other}]}":                                         true,
		"metadata: {labels: {team: a}}":                                               false,
		"metadata: {labels: {nodewake.io/pool: a}}":                                   false,
		"metadata: {namespace: other}":                                                false,
		"spec: {priority: -100}":                                                      false,
		"spec: {nodeName: a}":                                                         false,
		"spec: {containers: [{resources: {requests: {cpu: 1}}}]}":                     false,
		"status: {conditions: [{type: PodScheduled, reason: Unschedulable}]}":         false,
		"status: {containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}":   false,
		"metadata: {ownerReferences: [{kind: DaemonSet, name: a, controller: true}]}": false,
	} {
		first := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}}
		second := first.DeepCopy()
		require.NoError(t, yaml.Unmarshal([]byte(change), second))
		sets := likeSets([]Subject{{Pod: first, foldable: true}, {Pod: second, foldable: true}}, selectedLabels(cfg, nil, nil))
		assert.Equal(t, folds, len(sets) == 1, change)
	}
}

func TestLikePodsSplitWhereTheirVerdictChanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lengths := rapid.SliceOfN(rapid.IntRange(1, 40), 1, 4).Draw(t, "lengths")
		var set []Subject
		for run, length := range lengths {
			for range length {
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(len(set))}}
				set = append(set, Subject{Kind: fmt.Sprint(run), Pod: pod})
			}
		}
		var got []int
		for _, x := range explainLike(slices.Clone(set), func(s Subject) Explanation {
			return Explanation{Verdict: verdict.Verdict{Reason: verdict.Reason(s.Kind)}}
		}) {
			got = append(got, 1+len(x.LikePods))
		}
		assert.Equal(t, lengths, got)
	})
}
