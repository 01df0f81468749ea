// Package inventory holds what a cluster's nodes could offer, and carries it from the syncer to the webhook.
package inventory

import (
	"time"

	"github.com/nodewake/nodewake/internal/fit"
)

// MaxAge is the age at which an inventory stops proving anything.
const MaxAge = time.Hour

// Inventory lists every kind of node that a pod could get.
type Inventory struct {
	// Time is when the syncer last found the entries true.
	Time    time.Time `json:"time"`
	Entries []Entry   `json:"entries"`
}

// Kind says what an entry stands for.
type Kind string

// The kinds of entry.
const (
	// Group is a node group.
	Group Kind = "group"
	// Planned is a size that the provisioner creates when a pod needs it.
	Planned Kind = "planned"
	// Ungrouped is a shape of live nodes that belong to no known group, such as Karpenter's.
	Ungrouped Kind = "ungrouped"
)

// Entry is one kind of node.
type Entry struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Node is what a real node offers.
	Node fit.Node `json:"node"`
	// Ready is set when such a node is running now.
	Ready bool `json:"ready,omitempty"`
	// Template is what the autoscaler believes a node of a group offers.
	Template *fit.Node `json:"template,omitempty"`
	// Synced is the template as a sync would leave it, if that differs. It is not published.
	Synced *fit.Node `json:"-"`
	// Stuck says why the autoscaler would not grow the group for any pod.
	Stuck string `json:"stuck,omitempty"`
	// UnreadSince is when the syncer began to fail to read the group, and to carry this entry over.
	UnreadSince time.Time `json:"unreadSince,omitzero"`
	// Unread is set on a closed entry that stands for a group that could not be read.
	Unread bool `json:"-"`
	// Closed says why there can be no such node at present. Such entries are not published.
	Closed string `json:"-"`
}

// Fresh reports whether the inventory, which may be nil, still counts as proof.
func (inv *Inventory) Fresh(now time.Time) bool { return inv != nil && now.Sub(inv.Time) < MaxAge }
