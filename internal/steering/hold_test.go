package steering

import (
	"encoding/json"
	"maps"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var created = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

func newPod(annotations map[string]string) *corev1.Pod {
	meta := metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created), Annotations: map[string]string{"team": "ml"}}
	maps.Copy(meta.Annotations, annotations)
	return &corev1.Pod{ObjectMeta: meta}
}

func patched(t *testing.T, pod *corev1.Pod, patch []byte) (result *corev1.Pod) {
	t.Helper()
	encoded, err := json.Marshal(pod)
	require.NoError(t, err)
	encoded, err = jsonpatch.MergePatch(encoded, patch)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(encoded, &result))
	return result
}

func TestHoldLapsesAfterThePodsAge(t *testing.T) {
	pod := newPod(nil)
	held := patched(t, pod, HoldPatch(pod, created.Add(41200*time.Millisecond)))
	assert.Equal(t, map[string]string{"team": "ml", DelayAnnotation: "42s", HoldAnnotation: "42s"}, held.Annotations)
	assert.True(t, HoldOf(held).Active(created.Add(41*time.Second)))
	assert.False(t, HoldOf(held).Active(created.Add(43*time.Second)))
	assert.Zero(t, HoldOf(held).UserUntil)
	assert.Equal(t, pod.Annotations, patched(t, held, ReleasePatch(held)).Annotations)
}

func TestUsersDelayIsNeitherShortenedNorLost(t *testing.T) {
	for delay, want := range map[string]time.Duration{
		"5s": time.Minute, "1m": time.Minute, "1h": time.Hour, "": time.Minute, `"soon", was 3s`: time.Minute, "-1s": time.Minute,
	} {
		pod := newPod(map[string]string{DelayAnnotation: delay})
		require.False(t, HoldOf(pod).Active(created), delay)
		held := patched(t, pod, HoldPatch(pod, created.Add(HoldLength)))
		renewed := patched(t, held, HoldPatch(held, created.Add(time.Minute)))

		assert.Equal(t, want.String(), renewed.Annotations[DelayAnnotation], delay)
		assert.True(t, HoldOf(pod).UserUntil.Equal(HoldOf(renewed).UserUntil), delay)
		assert.Equal(t, pod.Annotations, patched(t, renewed, ReleasePatch(renewed)).Annotations, delay)
		assert.Equal(t, pod.Annotations, WithoutHold(renewed.Annotations), delay)
	}
}

func TestDelayThatIsChangedDuringAHoldIsTheUsers(t *testing.T) {
	pod := newPod(map[string]string{DelayAnnotation: "10m", HoldAnnotation: "45s, was 5s"})
	assert.Equal(t, Hold{UserUntil: created.Add(10 * time.Minute)}, HoldOf(pod))
	assert.Equal(t, map[string]string{"team": "ml", DelayAnnotation: "10m"}, patched(t, pod, ReleasePatch(pod)).Annotations)
}
