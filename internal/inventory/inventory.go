// Package inventory holds what a cluster's nodes could offer, and carries it from the syncer to the webhook.
package inventory

import (
	"time"

	"github.com/nodewake/nodewake/internal/fit"
)

// MaxAge is the age at which an inventory is no longer trusted.
const MaxAge = time.Hour

// Inventory lists every kind of node that a pod could get.
type Inventory struct {
	// Time is when the syncer last found the entries true.
	Time    time.Time `json:"time"`
	Entries []Entry   `json:"entries"`
	// DaemonPods identifies the pods of DaemonSets, which even a new node has.
	DaemonPods []fit.PodIdentity `json:"daemonPods,omitempty"`
	// AntiAffinities are the required terms by which running pods keep away pods other than their own replicas.
	AntiAffinities []fit.Term `json:"antiAffinities,omitempty"`
}

// Fresh reports whether the inventory, which may be nil, is recent enough to trust.
func (inv *Inventory) Fresh(now time.Time) bool { return inv != nil && now.Sub(inv.Time) < MaxAge }
