// Package stranded frees the pods that wait for a pool which can no longer run them.
//
// A pod's node selector cannot be changed. So the only remedy is to delete the pod, and have its owner make another.
package stranded

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
)

// startTimeout is how long a pod waits for a node that has been asked for and is not ready.
const startTimeout = 15 * time.Minute

// Facts is what one pass goes by.
type Facts struct {
	Config *config.Config
	// Pods holds at least those that wait for a node.
	Pods    []*corev1.Pod
	Cluster routing.Cluster
	// Inventory is the published one. The webhook reads the same, and so does not repeat a pin that fails here.
	Inventory *inventory.Inventory
	Now       time.Time
}

// Pod is a waiting pod whose pin no longer holds.
type Pod struct {
	*corev1.Pod

	Pool string
	// Pin is the part of the pod's node selector that nodewake added.
	Pin    map[string]string
	Hazard routing.Hazard
	// Message is a clause whose subject is the pod.
	Message string
}

// Find returns the stranded pods, oldest first. It finds none without a fresh inventory.
func Find(f Facts) []Pod {
	if !f.Inventory.Fresh(f.Now) {
		return nil
	}
	f.Cluster.Inventory = func() *inventory.Inventory { return f.Inventory }
	var found []Pod
	for _, pod := range f.Pods {
		if stranded, ok := f.judge(pod); ok {
			found = append(found, stranded)
		}
	}
	slices.SortFunc(found, func(a, b Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return found
}

func (f *Facts) judge(pod *corev1.Pod) (Pod, bool) {
	pool := pod.Annotations[routing.RoutedAnnotation]
	if !mayBePinned(pod) || !autoscaler.AwaitsNode(pod) {
		return Pod{}, false
	}
	unpinned, pin := (&routing.Additions{NodeSelector: f.pinOf(pod, pool)}).Withdrawn(pod)
	if len(pin.NodeSelector) == 0 {
		return Pod{}, false
	}
	hazard, message := routing.Verify(unpinned, &pin, &f.Cluster, f.Inventory)
	switch hazard {
	// The scheduler may be binding the pod's volume at this moment.
	case "", routing.UnknownVolume:
		return Pod{}, false
	case routing.PoolFull, routing.TooFewNodes, routing.NoReadyNode:
		if f.Now.Sub(pod.CreationTimestamp.Time) < startTimeout && f.nodeIsComing(pin.NodeSelector) {
			return Pod{}, false
		}
	}
	// A pool that does not verify would give a new pod the same pin.
	if next := routing.Route(f.Config, unpinned, &f.Cluster, f.Now); next.Pool != nil && next.Hazard == "" &&
		next.Pool.Placement != config.Preferred && routing.Selects(pin.NodeSelector, next.Pool.NodeSelector) {
		return Pod{}, false
	}
	return Pod{Pod: pod, Pool: pool, Pin: pin.NodeSelector, Hazard: hazard, Message: message}, true
}

// pinOf returns the selector that nodewake added to the pod.
func (f *Facts) pinOf(pod *corev1.Pod, poolName string) map[string]string {
	if added, found := routing.Recorded(pod); found {
		return added.NodeSelector
	}
	// Earlier releases left no record. The owner's template will show whether the selector is the user's.
	if pool := f.Config.Pool(poolName); pool != nil && pod.Annotations[routing.NotPinnedAnnotation] == "" {
		return pool.NodeSelector
	}
	return nil
}

// nodeIsComing reports whether the pool has reached its maximum by asking for a node that is not ready yet.
func (f *Facts) nodeIsComing(pin map[string]string) bool {
	return slices.ContainsFunc(f.Inventory.Entries, func(e inventory.Entry) bool {
		return e.Starting && routing.Selects(pin, e.Node.Labels)
	})
}
