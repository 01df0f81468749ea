package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/steering"
)

// WaitingPod is a pod that waits for a node, prepared for checks against nodes.
type WaitingPod struct {
	*fit.Pod

	Object *corev1.Pod
}

// Name includes the namespace.
func (p *WaitingPod) Name() string { return p.Object.Namespace + "/" + p.Object.Name }

func (s *Snapshot) sortPods() {
	s.podsOn = map[string][]*corev1.Pod{}
	for _, pod := range s.Pods.Value {
		if node := pod.Spec.NodeName; node != "" {
			s.podsOn[node] = append(s.podsOn[node], pod)
		} else if autoscaler.AwaitsNode(pod) && !steering.IsStandIn(pod) {
			s.Waiting = append(s.Waiting, &WaitingPod{Pod: s.Routing.Prepare(pod), Object: pod})
		}
	}
	slices.SortFunc(s.Waiting, func(a, b *WaitingPod) int {
		x, y := a.Object, b.Object
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name))
	})
}

// PodsOn returns the pods on a node, including those that are terminating. It needs the part AllPods.
func (s *Snapshot) PodsOn(node *corev1.Node) []*corev1.Pod { return s.podsOn[node.Name] }

// DistinctWaiting returns one waiting pod for each controller, since its pods are alike, and every pod that has a volume of its own.
func (s *Snapshot) DistinctWaiting() []*WaitingPod {
	seen := map[types.UID]bool{}
	return slices.DeleteFunc(slices.Clone(s.Waiting), func(pod *WaitingPod) bool {
		owner := metav1.GetControllerOfNoCopy(pod.Object)
		if owner == nil || len(s.Routing.BoundVolumes(pod.Object)) > 0 {
			return false
		}
		repeated := seen[owner.UID]
		seen[owner.UID] = true
		return repeated
	})
}
