package fit_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/test/rig/packing"
)

func cpus(count int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(count, resource.DecimalSI)}
}

func podsOf(counts ...int64) (pods []*fit.Pod) {
	for _, count := range counts {
		pods = append(pods, &fit.Pod{Requests: fit.Requests(cpus(count))})
	}
	return pods
}

func TestNodesFor(t *testing.T) {
	node := &fit.Node{Allocatable: cpus(11), Daemons: cpus(1)}
	assert.Zero(t, packing.NodesFor(nil, node))
	assert.Equal(t, 3, packing.NodesFor(podsOf(4, 4, 4, 4, 4), node))
	assert.Equal(t, 2, packing.NodesFor(podsOf(3, 3, 7, 7), node), "the large pods go first")
	assert.Equal(t, 1, packing.NodesFor(podsOf(11, 10), node), "a pod that does not fit beside the DaemonSets is left out")
	assert.Equal(t, 2, packing.NodesFor(slices.Repeat(podsOf(5), 4), node), "replicas may share one value")
}

func TestPlaceChecksLabelsTaintsAndEveryResource(t *testing.T) {
	tainted := &fit.Node{Allocatable: cpus(8), Taints: []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoSchedule}}}
	plain := &fit.Node{Allocatable: cpus(8)}
	gpu := &fit.Node{Labels: map[string]string{"usage": "gpu"}}
	var packer fit.Packer
	packer.Add(tainted, 1)
	packer.Add(plain, 1)
	packer.AddInUse(gpu, corev1.ResourceList{"cpu": resource.MustParse("8"), "nvidia.com/gpu": resource.MustParse("1")}, cpus(6))

	placedOn := func(pod *fit.Pod) *fit.Node {
		if bin := packer.Place(pod); bin != nil {
			return bin.Node
		}
		return nil
	}
	assert.Same(t, plain, placedOn(podsOf(1)[0]))
	device := &fit.Pod{Requests: fit.Requests{"nvidia.com/gpu": resource.MustParse("1")}}
	assert.Same(t, gpu, placedOn(device))
	assert.Nil(t, placedOn(device), "the only device is taken")
	selecting := podsOf(2)[0]
	selecting.Add(gpu.Labels, nil)
	assert.Same(t, gpu, placedOn(selecting))
	assert.Nil(t, placedOn(selecting), "running pods take the rest")
	assert.Nil(t, placedOn(&fit.Pod{Requests: fit.Requests{"example.com/other": resource.MustParse("1")}}))
	assert.Nil(t, placedOn(&fit.Pod{Requests: fit.Requests{"cpu": resource.MustParse("7Ei")}}), "a huge request does not overflow")
}

func TestNoNodeIsOverfullAndAtMostOneIsHalfEmpty(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		node := &fit.Node{Allocatable: cpus(80)}
		var packer fit.Packer
		for _, pod := range podsOf(rapid.SliceOfN(rapid.Int64Range(1, 80), 1, 60).Draw(t, "requests")...) {
			require.NotNil(t, packer.PlaceOrAdd(pod, node))
		}
		halfEmpty := 0
		for _, bin := range packer.Bins() {
			var used corev1.ResourceList
			for _, pod := range bin.Pods {
				used = pod.Requests.AddTo(used)
			}
			assert.LessOrEqual(t, used.Cpu().Value(), int64(80))
			assert.Equal(t, used.Cpu().Value() <= 40, bin.FitsOn(&fit.Node{Allocatable: cpus(40)}))
			if used.Cpu().Value() <= 40 {
				halfEmpty++
			}
		}
		assert.LessOrEqual(t, halfEmpty, 1)
	})
}

func BenchmarkNodesFor(b *testing.B) {
	for _, kinds := range []int64{1, 100, 10_000} {
		b.Run(fmt.Sprintf("10000 pods of %d sizes", kinds), func(b *testing.B) {
			var requests []int64
			for i := range int64(10_000) {
				requests = append(requests, 10_000+i%kinds)
			}
			pods, node := podsOf(requests...), &fit.Node{Allocatable: cpus(40_000)}
			for b.Loop() {
				packing.NodesFor(pods, node)
			}
		})
	}
}
