package kube

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/randfill"
)

type message[T any] interface {
	*T
	Marshal() ([]byte, error)
	Unmarshal(data []byte) error
}

// Every field is filled, so that one which trimming comes to keep cannot stay among the unused.
func assertStrippingLosesNothing[T any, P message[T]](t *testing.T, r Resource[T]) {
	t.Helper()
	filler := randfill.NewWithSeed(1).NilChance(0).NumElements(1, 3)
	for range 20 {
		var filled, whole, stripped T
		filler.Fill(&filled)
		encoded, err := P(&filled).Marshal()
		require.NoError(t, err)
		require.NoError(t, P(&whole).Unmarshal(encoded))
		shorter := r.unused.strip(encoded)
		require.Less(t, len(shorter), len(encoded))
		require.NoError(t, P(&stripped).Unmarshal(shorter))
		require.Equal(t, r.trim(&whole), r.trim(&stripped))
	}
}

func TestOnlyWhatTrimmingDropsIsLeftUndecoded(t *testing.T) {
	assertStrippingLosesNothing(t, Pods)
	assertStrippingLosesNothing(t, Nodes)
}

func TestStrippingLeavesABrokenObjectBroken(t *testing.T) {
	encoded, err := (&corev1.Pod{Spec: corev1.PodSpec{NodeName: "n"}}).Marshal()
	require.NoError(t, err)
	assert.Error(t, new(corev1.Pod).Unmarshal(unusedInPod.strip(encoded[:len(encoded)-1])))
}

func TestOnlyEqualSpecsShareTheirParts(t *testing.T) {
	spec := func(change func(*corev1.PodSpec)) corev1.PodSpec {
		s := corev1.PodSpec{Containers: []corev1.Container{{Image: "a"}}, InitContainers: []corev1.Container{}}
		change(&s)
		kept := trimPodSpec(&s)
		require.Equal(t, s, kept)
		return kept
	}
	first := spec(func(*corev1.PodSpec) {})
	assert.Same(t, &first.Containers[0], &spec(func(s *corev1.PodSpec) { s.NodeName = "another" }).Containers[0])
	for i, change := range []func(*corev1.PodSpec){
		func(s *corev1.PodSpec) { s.Containers[0].Image = "b" },
		func(s *corev1.PodSpec) { s.InitContainers = s.Containers },
		func(s *corev1.PodSpec) { s.NodeSelector = map[string]string{"a": "b"} },
		func(s *corev1.PodSpec) { s.Tolerations = []corev1.Toleration{{Key: "a"}} },
	} {
		assert.NotSame(t, &first.Containers[0], &spec(change).Containers[0], "change %d", i)
	}
	long := func(s *corev1.PodSpec) { s.Containers[0].Image = strings.Repeat("a", maxTemplateBytes) }
	first = spec(long)
	assert.NotSame(t, &first.Containers[0], &spec(long).Containers[0], "a long one is not held on to")
}
