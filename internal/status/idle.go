package status

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/inventory"
)

// IdleState says what becomes of an idle node.
type IdleState string

// The states.
const (
	Kept IdleState = "Kept"
	// Unmarked is a node that nothing is seen to keep, and that the autoscaler has not yet marked as unneeded.
	Unmarked IdleState = "Unmarked"
	Unneeded IdleState = "Unneeded"
	Removing IdleState = "Removing"
	// IdleUnknown means that nothing is seen to keep the node, but its group, the budgets or the autoscaler could not be seen.
	IdleUnknown IdleState = "Unknown"
)

// AutoscalerInactive keeps every node, while the autoscaler is stopped or halted.
const AutoscalerInactive cluster.KeepReason = "AutoscalerInactive"

var inactiveStates = []inventory.AutoscalerState{
	inventory.AutoscalerScaledToZero, inventory.AutoscalerUnavailable, inventory.AutoscalerHalted,
}

// IdleNode is a node whose accelerators no pod uses or, if it has none, that runs only DaemonSets.
type IdleNode struct {
	Node   string    `json:"node"`
	State  IdleState `json:"state"`
	KeptBy []Keeper  `json:"keptBy,omitempty"`
	// UnneededSince is when the autoscaler marked the node.
	UnneededSince time.Time `json:"unneededSince,omitzero"`
	// TimeoutSeconds is how long the node must be unneeded, and GoesAt is when that is over.
	// Both are left out if the group's tags or the autoscaler's flags could not be read.
	TimeoutSeconds *int64    `json:"timeoutSeconds,omitempty"`
	GoesAt         time.Time `json:"goesAt,omitzero"`
}

// Keeper is one thing that keeps an idle node.
type Keeper struct {
	Reason cluster.KeepReason `json:"reason"`
	// Message follows the words "kept by".
	Message string   `json:"message"`
	Pods    []string `json:"pods,omitempty"`
}

func (b *builder) addIdle(row *Group, nodes []*corev1.Node) {
	if b.Snapshot.Pods.Err != nil {
		return
	}
	for _, node := range nodes {
		if b.scaleDown.IsIdle(node) {
			row.Idle = append(row.Idle, b.idleNode(node))
		}
	}
	slices.SortFunc(row.Idle, func(x, y IdleNode) int { return cmp.Compare(x.Node, y.Node) })
}

func (b *builder) idleNode(node *corev1.Node) IdleNode {
	s, removal := b.Snapshot, b.scaleDown.Of(node)
	idle := IdleNode{Node: node.Name, UnneededSince: autoscaler.UnneededSince(node).UTC()}
	marked := !idle.UnneededSince.IsZero()
	if marked {
		// The mark shows that the autoscaler has found a place for every pod.
		removal.Keepers = slices.DeleteFunc(removal.Keepers, func(k cluster.Keeper) bool { return k.Reason == cluster.PodCannotMove })
	}
	keepers := foldKeepers(removal.Keepers)
	inactive := slices.Contains(inactiveStates, b.autoscaler)
	if inactive {
		keepers = append(keepers, Keeper{Reason: AutoscalerInactive, Message: "an autoscaler that is not scaling"})
	}
	g := s.GroupOf(node)
	// A group's tag overrules the autoscaler's flag.
	timeoutKnown := g != nil && (len(s.Autoscaler.Deployments) > 0 || g.Tags[autoscaler.UnneededTime.Tag()] != "")
	switch {
	case removal.Begun && !inactive:
		idle.State = Removing
	case len(keepers) > 0:
		idle.State, idle.KeptBy = Kept, keepers
	case b.autoscaler == inventory.AutoscalerNotFound:
		idle.State = IdleUnknown
	case marked:
		idle.State = Unneeded
	case !timeoutKnown || s.Budgets.Err != nil || b.autoscaler == inventory.AutoscalerUnread:
		idle.State = IdleUnknown
	default:
		idle.State = Unmarked
	}
	if timeoutKnown && (idle.State == Unneeded || idle.State == Unmarked) {
		idle.TimeoutSeconds, idle.GoesAt = new(int64(removal.After.Seconds())), removal.At.UTC()
	}
	return idle
}

// foldKeepers gives the pods that keep a node in the same way one entry.
func foldKeepers(keepers []cluster.Keeper) []Keeper {
	var folded []Keeper
	for _, k := range keepers {
		at := slices.IndexFunc(folded, func(other Keeper) bool { return other.Reason == k.Reason && other.Message == k.Message })
		if at < 0 {
			at, folded = len(folded), append(folded, Keeper{Reason: k.Reason, Message: k.Message})
		}
		if k.Pod != nil {
			folded[at].Pods = append(folded[at].Pods, k.Pod.Namespace+"/"+k.Pod.Name)
		}
	}
	return folded
}
