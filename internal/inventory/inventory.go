// Package inventory holds what a cluster's nodes could offer, and carries it from the syncer to the webhook.
package inventory

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
)

// MaxAge is the age at which an inventory is no longer trusted.
const MaxAge = time.Hour

// Inventory lists every kind of node that a pod could get.
type Inventory struct {
	// Time is when the syncer last found the entries true.
	Time    time.Time `json:"time"`
	Entries []Entry   `json:"entries"`
	// PriorityCutoff is the lowest priority for which the autoscaler adds a node. If it is missing, the default applies.
	PriorityCutoff *int32 `json:"priorityCutoff,omitempty"`
	// Autoscaler is nil in an inventory from a syncer that publishes no health.
	Autoscaler *Autoscaler `json:"autoscaler,omitempty"`
	// DaemonPods identifies the pods of DaemonSets, which even a new node has.
	DaemonPods []fit.PodIdentity `json:"daemonPods,omitempty"`
	// AntiAffinities are the required terms by which running pods keep away pods other than their own replicas.
	AntiAffinities []fit.Term `json:"antiAffinities,omitempty"`
}

// IsExpendable reports whether the autoscaler would add no node for the pod, because of its priority.
func (inv *Inventory) IsExpendable(pod *corev1.Pod) bool {
	return ptr.Deref(pod.Spec.Priority, 0) < ptr.Deref(inv.PriorityCutoff, autoscaler.Flags{}.PriorityCutoff())
}

// Fresh reports whether the inventory, which may be nil, is recent enough to trust.
func (inv *Inventory) Fresh(now time.Time) bool { return inv != nil && now.Sub(inv.Time) < MaxAge }
