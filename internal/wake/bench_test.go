package wake

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/test/rig"
)

// BenchmarkDecision times what the loop does for each event: it refreshes the snapshot, and decides.
// The cluster has 300 groups, 5,000 full nodes and 50,000 pods. Each waiting pod fits every group.
func BenchmarkDecision(b *testing.B) {
	for _, waiting := range []int{0, 1, MaxPods, 10_000} {
		b.Run(fmt.Sprint("waiting=", waiting), func(b *testing.B) {
			w := newWorld(b, `prefer: [{groups: ["g-1*"]}]`)
			for i := range 300 {
				w.addGroup(fmt.Sprint("g-", i), 1)
			}
			for i := range 5000 {
				w.addNode(fmt.Sprint("g-", i%300))
			}
			clear(w.activities)
			w.Now = w.Now.Add(time.Hour)
			for i := range 50_000 - waiting {
				w.addPod(fmt.Sprint("running-", i), func(pod *corev1.Pod) {
					pod.Spec.NodeName, pod.Annotations = w.Nodes.Value[i%5000].Name, nil
					if i >= 5000 {
						pod.Spec.Containers[0].Resources.Limits = rig.Resources{"cpu": "100m", "memory": "1Gi"}.List()
					}
				})
			}
			for i := range waiting {
				w.addPod(fmt.Sprint("waiting-", i))
			}
			// The API server fills in the requests.
			for _, pod := range w.Pods.Value {
				pod.Spec.Containers[0].Resources.Requests = pod.Spec.Containers[0].Resources.Limits
			}
			w.run(time.Second)
			b.ReportAllocs()
			for b.Loop() {
				w.input.Snapshot = w.snapshot()
				Decide(w.input, w.memory)
			}
		})
	}
}
