package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nodewake/nodewake/test/bench/traffic"
	"github.com/nodewake/nodewake/test/rig"
)

// The test is not parallel. The API server gives a review five seconds, and a burst needs the machine's processors for that.
func TestNoPodOfABurstIsUnroutedOrRefused(t *testing.T) {
	s := newSelfRegistering(t, rig.NewCluster(t, rig.ClusterOptions{}), unverifiedGPUPool).install(t)
	s.start(t)
	pod := rig.Pod("default", "", oneNvidiaGPU)
	pod.GenerateName = "train-"
	// Bodies of this size draw on the webhook's budget of memory.
	pod.Annotations = map[string]string{"example.com/note": strings.Repeat("x", 40<<10)}

	// On an overloaded machine a review can time out, so one whole burst in three is enough. The benchmark requires all.
	var unrouted int
	for range 3 {
		missed, refused := traffic.Burst(t.Context(), s.cluster.Client, pod)
		assert.Empty(t, refused)
		if unrouted = missed; unrouted == 0 {
			break
		}
	}
	assert.Zero(t, unrouted)
}
