package cloud

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// ClosedReason says why a group can get no nodes.
type ClosedReason int

// The reasons, in the order in which they are checked.
const (
	NotClosed ClosedReason = iota
	BeingDeleted
	CreationFailed
	NoASGYet
	MaximumIsZero
)

var closedMessages = map[ClosedReason]string{
	BeingDeleted:   "the group is being deleted",
	CreationFailed: "the group could not be created",
	NoASGYet:       "the group has no Auto Scaling group yet",
	MaximumIsZero:  "the group's maximum size is 0",
}

// ClosedReason returns why the group can get no nodes, or NotClosed.
func (g *Group) ClosedReason() ClosedReason {
	switch {
	case g.Deleting():
		return BeingDeleted
	case g.Is(ekstypes.NodegroupStatusCreateFailed):
		return CreationFailed
	case g.ASG == nil:
		return NoASGYet
	case aws.ToInt32(g.ASG.MaxSize) == 0:
		return MaximumIsZero
	default:
		return NotClosed
	}
}

// IsOpen reports whether the group can get nodes.
func (g *Group) IsOpen() bool { return g.ClosedReason() == NotClosed }

// Closed returns the ClosedReason as a message for people. It is empty for an open group.
func (g *Group) Closed() string { return closedMessages[g.ClosedReason()] }
