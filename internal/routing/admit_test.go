package routing_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/sample"
)

func admitToSamplePools(t *testing.T) func(*corev1.Pod) *corev1.Pod {
	cfg, err := config.Parse([]byte(sample.Pools))
	require.NoError(t, err)
	return func(pod *corev1.Pod) *corev1.Pod {
		admitted, _ := routing.Admit(cfg, pod, &routing.Cluster{}, time.Now())
		return admitted
	}
}

func TestASecondReviewGivesWhatOneReviewOfTheChangedPodWould(t *testing.T) {
	admit, source, moved := admitToSamplePools(t), sample.New(1), 0
	for range 2000 {
		pod, other := source.Pod("ml", "pod"), source.Pod("ml", "pod")
		change := func(pod *corev1.Pod) *corev1.Pod {
			pod = pod.DeepCopy()
			pod.Labels, pod.Spec.Containers = other.Labels, other.Spec.Containers
			return pod
		}
		first := admit(pod)
		want, got := admit(change(pod)), admit(change(first))
		require.True(t, equality.Semantic.DeepEqual(
			[]any{want.Annotations, want.Spec.NodeSelector, want.Spec.Tolerations, routing.Preferences(&want.Spec)},
			[]any{got.Annotations, got.Spec.NodeSelector, got.Spec.Tolerations, routing.Preferences(&got.Spec)},
		), "want %v\ngot %v", want, got)
		if first.Annotations[routing.RoutedAnnotation] != got.Annotations[routing.RoutedAnnotation] {
			moved++
		}
	}
	assert.Greater(t, moved, 500)
}

func TestAPodWithFullAnnotationsIsPinnedOnlyIfThatCanBeWithdrawn(t *testing.T) {
	admit, pod := admitToSamplePools(t), &corev1.Pod{}
	pod.Labels = map[string]string{"kind": "batch"}
	pod.Annotations = map[string]string{"a": strings.Repeat("x", validation.TotalAnnotationSizeLimitB-1)}

	pinned := admit(pod)
	assert.Len(t, pinned.Spec.NodeSelector, 2)
	assert.Equal(t, map[string]string{"kind": "batch", routing.PinnedLabel: "batch"}, pinned.Labels)
	delete(pinned.Labels, "kind")
	withdrawn := admit(pinned)
	assert.Empty(t, withdrawn.Spec.NodeSelector)
	assert.Empty(t, withdrawn.Labels)

	pod.Spec.NodeSelector = map[string]string{"disk": "ssd"}
	preferred := admit(pod)
	assert.Equal(t, pod.Spec.NodeSelector, preferred.Spec.NodeSelector)
	assert.Len(t, routing.Preferences(&preferred.Spec), 1)
}

func TestARecordThatCannotBeReadIsNotFound(t *testing.T) {
	for _, record := range []string{"", "gpu", `{"nodeSelector":["a"]}`, `{"tolerations":[` + strings.Repeat("{},", 20_000) + `{}]}`} {
		pod := &corev1.Pod{}
		pod.Annotations = map[string]string{routing.AddedAnnotation: record}
		_, found := routing.Recorded(pod)
		assert.False(t, found, "%.30s", record)
	}
}
