package verdict

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
)

func TestMissingTolerationsCountOnlyWhileCatchingUpIsDue(t *testing.T) {
	const taint = "{taints: [{key: gpu, effect: NoSchedule}]}"
	entry := lay(t, &inventory.Entry{}, "{name: g, kind: group, node: "+gpuNode+", template: "+gpuNode+"}")
	lay(t, entry, "{node: "+taint+", template: "+taint+"}")
	pod, caughtUp := lay(t, &corev1.Pod{}, gpuPod), lay(t, &corev1.Pod{}, gpuPod, "spec: {tolerations: [{operator: Exists}]}")
	for later, want := range map[time.Duration]Reason{0: GroupWakes, 3 * time.Minute: NotRouted} {
		j := &Judge{
			Snapshot:  cluster.New(cluster.Facts{Request: cluster.Request{Config: config.Default()}, Now: now.Add(later)}),
			Inventory: &inventory.Inventory{Time: now, Entries: []inventory.Entry{*entry}, Autoscaler: &inventory.Autoscaler{}},
		}
		assert.Equal(t, want, j.MissedPod(pod, caughtUp).Reason)
	}
}
