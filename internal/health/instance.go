package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// Stage is how far an instance has come.
type Stage string

// The stages, in order.
const (
	// Joining is an instance with no node.
	Joining Stage = "Joining"
	// NotReady is a node that has never been Ready, or still has a start-up taint.
	NotReady Stage = "NotReady"
	// AwaitingDevice is a Ready node that offers no accelerator yet.
	AwaitingDevice Stage = "AwaitingDevice"
)

// Instance is an instance that is still starting.
type Instance struct {
	ID string
	// Node is nil while the instance is joining.
	Node  *corev1.Node
	Stage Stage
	// Launched is zero if neither an activity nor a node tells the time.
	Launched time.Time
	// Overdue is set once the instance is older than the pool's startTimeout.
	Overdue bool
}

// Problem describes an instance that has stayed at its stage.
func (i *Instance) Problem(now time.Time) Problem {
	problem := func(reason Reason, subject, lack string) Problem {
		age := duration.HumanDuration(now.Sub(i.Launched))
		return Problem{Reason: reason, Time: i.Launched, Message: fmt.Sprintf("%s started %s ago and %s", subject, age, lack)}
	}
	switch i.Stage {
	case Joining:
		return problem(NodeNotJoined, "instance "+i.ID, "has no node")
	case NotReady:
		return problem(NodeNotReady, "node "+i.Node.Name, "is not ready")
	default:
		return problem(DeviceMissing, "node "+i.Node.Name, "offers no device")
	}
}

func unlaunched(g *cloud.Group) int {
	missing := int(aws.ToInt32(g.ASG.DesiredCapacity))
	for _, instance := range g.ASG.Instances {
		if cloud.InUse(instance) {
			missing--
		}
	}
	return max(missing, 0)
}

func (c Cluster) addInstances(h *Health, g Group, launches []Launch) {
	if c.Nodes == nil {
		return
	}
	launched := map[string]time.Time{}
	for _, l := range launches {
		launched[l.Instance] = l.Start
	}
	var newestStarted time.Time
	for _, member := range g.ASG.Instances {
		if !cloud.InUse(member) {
			continue
		}
		id := aws.ToString(member.InstanceId)
		instance := Instance{ID: id, Node: c.Nodes[id], Launched: launched[id]}
		if instance.Node != nil {
			instance.Launched = earliestSign(instance.Node, instance.Launched)
		}
		instance.Overdue = !instance.Launched.IsZero() && c.Now.Sub(instance.Launched) > g.StartTimeout
		instance.Stage = c.stageOf(instance.Node, g.Device)
		if instance.Stage != "" {
			h.Starting = append(h.Starting, instance)
		} else if instance.Launched.After(newestStarted) {
			newestStarted = instance.Launched
		}
	}
	slices.SortFunc(h.Starting, func(a, b Instance) int { return cmp.Compare(a.age(c.Now), b.age(c.Now)) })
	if len(h.Starting) > 0 && h.Starting[0].Overdue && h.Starting[0].Launched.After(newestStarted) {
		h.Problems = append(h.Problems, h.Starting[0].Problem(c.Now))
	}
}

// earliestSign is when an instance is first known to have run. It may have joined the group after it became a node.
func earliestSign(node *corev1.Node, launched time.Time) time.Time {
	earliest := cmp.Or(launched, node.CreationTimestamp.Time)
	for _, condition := range node.Status.Conditions {
		if since := condition.LastTransitionTime.Time; !since.IsZero() && earliest.Sub(since) > firstReport {
			earliest = since
		}
	}
	return earliest
}

// age is 0 where it is unknown, since such an instance is most likely new.
func (i *Instance) age(now time.Time) time.Duration { return now.Sub(cmp.Or(i.Launched, now)) }

// firstReport is how soon after its creation a node reports its first Ready condition.
const firstReport = time.Minute

// stageOf is empty for a node that has finished starting, even if it has failed since.
func (c Cluster) stageOf(node *corev1.Node, device corev1.ResourceName) Stage {
	if node == nil {
		return Joining
	}
	ready, since := nodemodel.Readiness(node)
	isStartupTaint := func(t corev1.Taint) bool { return autoscaler.IsKnownStartupTaint(t.Key, c.Autoscaler.Flags) }
	switch {
	case !ready && since.Sub(node.CreationTimestamp.Time) > firstReport:
		return ""
	case !ready, slices.ContainsFunc(node.Spec.Taints, isStartupTaint):
		return NotReady
	case device != "" && accelerator.DeviceIn(node.Status.Capacity) != device:
		return AwaitingDevice
	default:
		return ""
	}
}
