package doctor

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
)

// group is a group of the snapshot, with the questions that checks ask about it.
type group struct {
	*cluster.Group

	// knownNode is what a node offers, without what only other people's tags claim.
	knownNode fit.Node
}

func (g *group) empty() bool    { return len(g.ASG.Instances) == 0 }
func (g *group) minSize() int32 { return aws.ToInt32(g.ASG.MinSize) }

// scales reports whether the group's minimum size is below its maximum.
func (g *group) scales() bool { return g.minSize() < aws.ToInt32(g.ASG.MaxSize) }

func (g *group) suspends(process string) bool {
	return slices.ContainsFunc(g.ASG.SuspendedProcesses, func(p asgtypes.SuspendedProcess) bool {
		return aws.ToString(p.ProcessName) == process
	})
}

// hasSettledNode reports whether the group has a node that has been ready for long enough to learn from.
func (g *group) hasSettledNode() bool { return len(g.Plan.Model.SampleNodes) > 0 }

// mayHaveUnseenLabels reports whether user data may give the group's nodes labels and taints that no node has shown yet.
func (g *group) mayHaveUnseenLabels() bool { return g.CustomKubelet() && !g.hasSettledNode() }

func (g *group) anyNode(test func(*corev1.Node) bool) bool { return slices.ContainsFunc(g.Nodes, test) }

// shows reports whether one of the group's nodes offers the device, whole or in parts.
func (g *group) shows(device corev1.ResourceName) bool {
	return g.anyNode(func(n *corev1.Node) bool {
		return accelerator.DeviceIn(n.Status.Capacity) == device || !n.Status.Capacity.Name(device, "").IsZero()
	})
}
