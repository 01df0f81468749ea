package cluster

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// ScaleDownInputs are the parts, besides the groups, that ScaleDown needs.
const ScaleDownInputs = Nodes | DaemonSets | Autoscaler | AllPods | DisruptionBudgets

// KeepReason is why the autoscaler keeps an idle node. Its values are public.
type KeepReason string

// The reasons.
const (
	ScaleDownOff  KeepReason = "ScaleDownOff"
	NotScaled     KeepReason = "NotScaled"
	NodeAnnotated KeepReason = "NodeAnnotated"
	AtMinimum     KeepReason = "AtMinimum"
	Utilized      KeepReason = "Utilized"
	PodBlocks     KeepReason = "PodBlocks"
	PodCannotMove KeepReason = "PodCannotMove"
)

// Keeper is one thing that keeps an idle node.
type Keeper struct {
	Reason KeepReason
	// Message follows the words "kept by".
	Message string
	// Pod is set for PodBlocks and PodCannotMove, and Block for PodBlocks.
	Pod   *corev1.Pod
	Block autoscaler.Block
}

// Removal says what keeps an idle node, or when it will go.
type Removal struct {
	Keepers []Keeper
	// Begun is set once the autoscaler drains or ends the node.
	Begun bool
	// After is how long the node must be unneeded. At is when that time is over, and zero until the autoscaler marks the node.
	// A recent scale-up can delay the removal beyond it.
	After time.Duration
	At    time.Time
}

// ScaleDown judges idle nodes as the autoscaler would. It is not for concurrent use.
type ScaleDown struct {
	s       *Snapshot
	minor   uint
	rules   *autoscaler.DrainRules
	plugins *nodemodel.Plugins
	// plainNodes are the shapes of the open nodes with no accelerator, and bySelector those that a nodeSelector allows.
	plainNodes func() []fit.Node
	bySelector map[string][]*fit.Node
}

// ScaleDown prepares to judge nodes. Where the autoscaler's version is unknown, it is taken to be the cluster's.
func (s *Snapshot) ScaleDown() *ScaleDown {
	d := &ScaleDown{s: s, minor: s.Autoscaler.Minor(), plugins: nodemodel.NewPlugins(s.DaemonSets.Value), bySelector: map[string][]*fit.Node{}}
	if d.minor == 0 && s.EKS.Value != nil {
		d.minor = autoscaler.MinorOf(aws.ToString(s.EKS.Value.Version))
	}
	d.rules = autoscaler.NewDrainRules(s.Autoscaler.Flags, d.minor, s.Budgets.Value)
	d.plainNodes = sync.OnceValue(s.plainShapes)
	return d
}

// plainShapes lists each shape once, so that a pod that fits nowhere is not tried on thousands of like nodes.
func (s *Snapshot) plainShapes() []fit.Node {
	var shapes []fit.Node
	for _, node := range s.Nodes.Value {
		if nodemodel.IsOpen(node) && !s.HasAccelerator(node) {
			shapes = append(shapes, nodemodel.Shape(node))
		}
	}
	return distinct(shapes)
}

// HasAccelerator reports whether the node's hardware has a GPU or another accelerator.
func (s *Snapshot) HasAccelerator(node *corev1.Node) bool {
	g := s.GroupOf(node)
	return g != nil && g.Device() != "" || accelerator.DeviceIn(node.Status.Capacity) != ""
}

// IsIdle reports whether no pod uses the node's accelerators or, if it has none, the node. DaemonSet pods do not count.
func (d *ScaleDown) IsIdle(node *corev1.Node) bool {
	accelerated := d.s.HasAccelerator(node)
	return !slices.ContainsFunc(d.s.PodsOn(node), func(pod *corev1.Pod) bool {
		if pod.DeletionTimestamp != nil || fit.IsDaemon(pod) || fit.IsMirror(pod) {
			return false
		}
		return !accelerated || fit.AsksForDevice(pod)
	})
}

// Of judges an idle node.
func (d *ScaleDown) Of(node *corev1.Node) Removal {
	g := d.s.GroupOf(node)
	var tags map[string]string
	if g != nil {
		tags = g.Tags
	}
	options := d.s.Autoscaler.Flags.ScaleDownOptions(tags)
	removal := Removal{Begun: autoscaler.IsBeingRemoved(node), After: options.UnneededTime}
	if !nodemodel.IsReady(node) {
		removal.After = options.UnreadyTime
	}
	if since := autoscaler.UnneededSince(node); !since.IsZero() {
		removal.At = since.Add(removal.After)
	}
	removal.Keepers = slices.Concat(d.settingKeepers(node, g), d.utilizationKeepers(node, options), d.podKeepers(node))
	return removal
}

func (d *ScaleDown) settingKeepers(node *corev1.Node, g *Group) []Keeper {
	var keepers []Keeper
	if !d.s.Autoscaler.Flags.Enabled("scale-down-enabled", true) {
		keepers = append(keepers, Keeper{Reason: ScaleDownOff, Message: "the autoscaler's flag --scale-down-enabled=false"})
	}
	if node.Annotations[autoscaler.ScaleDownDisabled] == "true" {
		keepers = append(keepers, Keeper{Reason: NodeAnnotated, Message: "the annotation " + autoscaler.ScaleDownDisabled})
	}
	if g == nil || g.ASG == nil {
		return keepers
	}
	if !g.Discovery.Found {
		keepers = append(keepers, Keeper{Reason: NotScaled, Message: "a group that the autoscaler cannot find"})
	}
	if minimum := aws.ToInt32(g.ASG.MinSize); minimum > 0 && aws.ToInt32(g.ASG.DesiredCapacity) <= minimum {
		keepers = append(keepers, Keeper{Reason: AtMinimum, Message: fmt.Sprintf("the group's minimum size of %d", minimum)})
	}
	return keepers
}

func (d *ScaleDown) utilizationKeepers(node *corev1.Node, options autoscaler.ScaleDownOptions) []Keeper {
	// The use of a node with a DRA driver is that of its devices, and an idle node has none in use.
	g := d.s.GroupOf(node)
	throughDRA := g != nil && g.Device() != "" && accelerator.DeviceIn(node.Status.Capacity) == "" && d.plugins.HasDRADriver(g.Device())
	if autoscaler.CountsGPUsOf(node, d.minor) || throughDRA || options.Utilization(node, d.s.PodsOn(node)) <= options.Threshold {
		return nil
	}
	return []Keeper{{Reason: Utilized, Message: fmt.Sprintf("requests for over %.0f%% of the CPU or memory", 100*options.Threshold)}}
}

func (d *ScaleDown) podKeepers(node *corev1.Node) []Keeper {
	var keepers []Keeper
	for _, pod := range d.s.PodsOn(node) {
		if pod.DeletionTimestamp != nil || !d.rules.MustMove(pod, d.s.Now) {
			continue
		}
		if block := d.rules.Check(pod, d.s.Now); block.Reason != "" {
			keepers = append(keepers, Keeper{Reason: PodBlocks, Message: block.String(), Pod: pod, Block: block})
		} else if !d.canMove(pod) {
			keepers = append(keepers, Keeper{Reason: PodCannotMove, Message: "pods that fit no running node without an accelerator", Pod: pod})
		}
	}
	return keepers
}

// canMove looks only at running nodes, because the autoscaler never starts a node in order to empty another.
// It does not count the pods on them, so it may find room where the autoscaler finds none.
func (d *ScaleDown) canMove(pod *corev1.Pod) bool {
	key := labels.Set(pod.Spec.NodeSelector).String()
	nodes, known := d.bySelector[key]
	if !known {
		selector, shapes := labels.SelectorFromValidatedSet(pod.Spec.NodeSelector), d.plainNodes()
		for i := range shapes {
			if selector.Matches(labels.Set(shapes[i].Labels)) {
				nodes = append(nodes, &shapes[i])
			}
		}
		d.bySelector[key] = nodes
	}
	return slices.ContainsFunc(nodes, d.s.Routing.Prepare(pod).Fits)
}
