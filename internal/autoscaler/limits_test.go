package autoscaler

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestLimitsForbidOnlyTheNodeThatWouldPassThem(t *testing.T) {
	labels := map[string]string{LabelAccelerator: "a10g"}
	node := corev1.ResourceList{
		"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "nvidia.com/gpu": resource.MustParse("1"),
	}
	var used Totals
	used.Add(labels, node)
	for flag, reached := range map[string]bool{
		"--max-nodes-total=0": false, "--max-nodes-total=1": true, "--max-nodes-total=2": false,
		"--cores-total=0:7": true, "--cores-total=0:8": false, "--memory-total=0:31": true, "--memory-total=0:32": false,
		"--gpu-total=a10g:0:1": true, "--gpu-total=a10g:0:2": false, "--gpu-total=t4:0:0": false,
	} {
		assert.Equal(t, reached, ParseFlags([]string{flag}).LimitReached(used, labels, node) == flag, flag)
	}
	flags := ParseFlags([]string{"--nodes=0:2:gpu", "--nodes=0:1:other"})
	assert.Empty(t, flags.GroupLimitReached("gpu", 1))
	assert.Equal(t, "--nodes=0:2:gpu", flags.GroupLimitReached("gpu", 2))
}
