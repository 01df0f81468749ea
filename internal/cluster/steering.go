package cluster

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/steering"
)

// Steering says whether a syncer steers the autoscaler now, or why not. It needs the part SteeringSignal.
func (f *Facts) Steering() steering.State {
	if err := f.SteeringSignals.Err; err != nil {
		return steering.State{Reason: steering.Unknown, Message: err.Error()}
	}
	for _, signal := range f.SteeringSignals.Value {
		state := steering.StateOf(signal, f.Now)
		if state.Reason != steering.NoSyncer && (f.OwnNamespace == "" || signal.Namespace == f.OwnNamespace) {
			return state
		}
	}
	return steering.StateOf(nil, f.Now)
}

// StandIns returns the stand-ins in nodewake's namespace. Snapshot.Waiting holds none of them.
func (f *Facts) StandIns() []*corev1.Pod {
	var found []*corev1.Pod
	for _, pod := range f.Pods.Value {
		if steering.IsStandIn(pod) && pod.Namespace == f.OwnNamespace {
			found = append(found, pod)
		}
	}
	return found
}
