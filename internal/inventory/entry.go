package inventory

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
)

// Kind says what an entry stands for.
type Kind string

// The kinds of entry.
const (
	// Group is a node group.
	Group Kind = "group"
	// Planned is a size that the provisioner creates when a pod needs it. Its name is POOL/SIZE.
	Planned Kind = "planned"
	// Ungrouped is a shape of live nodes that belong to no known group, such as Karpenter's.
	Ungrouped Kind = "ungrouped"
)

// StuckReason says why the autoscaler would not grow a group for any pod.
type StuckReason string

// The reasons for a stuck group.
const (
	NotDiscovered StuckReason = "NotDiscovered"
	AtMaximum     StuckReason = "AtMaximum"
	// Unstated stands for either, in an inventory from a syncer that gave only a message.
	Unstated StuckReason = "Unstated"
)

// ClosedReason says why an entry can offer no node at present.
type ClosedReason string

// The reasons for a closed entry.
const (
	// Unavailable is a group that is being deleted, was never completed, or has a maximum of 0.
	Unavailable ClosedReason = "Unavailable"
	// Unreadable means that AWS could not be read. The published inventory keeps what it had.
	Unreadable ClosedReason = "Unreadable"
	// NoProvisioner is a planned size of a pool for which no provisioner has run.
	NoProvisioner ClosedReason = "NoProvisioner"
)

// Entry is one kind of node.
type Entry struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Node is what a real node offers.
	Node fit.Node `json:"node"`
	// Ready is set when such a node is running now.
	Ready bool `json:"ready,omitempty"`
	// Running describes those nodes by zone. It is left out where no decision needs it.
	Running []Running `json:"running,omitempty"`
	// Starting is set for a group at its maximum that has asked for more nodes than are ready.
	Starting bool `json:"starting,omitempty"`
	// MaxNodes is the group's maximum size. It is 0 if that is unknown.
	MaxNodes int `json:"maxNodes,omitempty"`
	// SelfManaged is set for an Auto Scaling group that is no managed node group.
	SelfManaged bool `json:"selfManaged,omitempty"`
	// Template is what the autoscaler believes a node of a group offers.
	Template *fit.Node `json:"template,omitempty"`
	// Actual is set in audit mode, which publishes a Template as if the tags had been written. It goes by the tags as they are.
	Actual *fit.Node `json:"actual,omitempty"`
	// Synced is the template as a sync would leave it, if that differs. It is not published.
	Synced *fit.Node `json:"-"`

	Stuck        StuckReason `json:"stuckReason,omitempty"`
	StuckMessage string      `json:"stuck,omitempty"`
	// Health is set for a group.
	Health Health `json:"health,omitzero"`
	// Closed entries are not published.
	Closed        ClosedReason `json:"-"`
	ClosedMessage string       `json:"-"`
	// UnreadSince is when the syncer began to fail to read the entry's source, and to carry the entry over.
	UnreadSince time.Time `json:"unreadSince,omitzero"`
}

// Running describes the ready nodes of an entry in one zone.
type Running struct {
	Zone string `json:"zone,omitempty"`
	// Free is what is left on the emptiest few of them. It is given only for an entry that cannot grow.
	Free []corev1.ResourceList `json:"free,omitempty"`
}

// CanGrow reports whether something would add such a node for a pod that needs one.
func (e *Entry) CanGrow() bool {
	if e.Kind == Ungrouped {
		return e.ByKarpenter()
	}
	return e.Stuck == ""
}

// ByKarpenter reports whether Karpenter starts such nodes.
func (e *Entry) ByKarpenter() bool { return e.Node.Labels[autoscaler.LabelKarpenterPool] != "" }
