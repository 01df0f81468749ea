package doctor

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// checkAcceleratorLabel checks the label that makes the autoscaler count a node as unready until it offers a whole GPU.
func checkAcceleratorLabel(c *check, g *group, wanted []sliceRequest) {
	if g.Type() == nil {
		return
	}
	// A tag alone does nothing, but it is the only sign of what user data sets.
	_, labelled := g.knownNode.Labels[autoscaler.LabelAccelerator]
	if g.mayHaveUnseenLabels() {
		_, labelled = g.Node.Labels[autoscaler.LabelAccelerator]
	}
	switch harm := c.acceleratorLabelHarm(g); {
	case labelled && harm != nil:
		message := fmt.Sprintf("The label %s makes the autoscaler wait for a whole GPU, but %s. It counts such nodes as unready for ever.",
			autoscaler.LabelAccelerator, harm.cause)
		c.reportOn(g, harm.severity, message,
			c.updateGroup(advise("Take the label off the group's nodes"), g, "--labels", "removeLabels="+autoscaler.LabelAccelerator))
	case !labelled && harm == nil && c.acceleratorLabelIsSafe(g, wanted):
		label := autoscaler.LabelAccelerator + "=" + accelerator.LabelValue(g.Device(), g.Type().GPUModel)
		message := fmt.Sprintf("The group lacks the label %s, so the autoscaler may start a second node while the first loads its drivers.",
			autoscaler.LabelAccelerator)
		c.reportOn(g, Warning, message,
			c.updateGroup(advise("Label its nodes %s", label), g, "--labels", "addOrUpdateLabels={"+label+"}"))
	}
}

// labelHarm says why a labelled node would never become ready.
type labelHarm struct {
	severity Severity
	cause    string
}

// acceleratorLabelHarm returns nil if no harm is known.
func (c *check) acceleratorLabelHarm(g *group) *labelHarm {
	device := g.Device()
	vendor := accelerator.VendorOf(device)
	onlyParts := func(resources corev1.ResourceList) bool {
		return accelerator.DeviceIn(resources) == device && resources.Name(device, "").IsZero()
	}
	switch minor := c.autoscalerMinor(g); {
	case device == "":
		return &labelHarm{Error, g.Type().Name + " has none"}
	case vendor.CountedSince == 0:
		return &labelHarm{Error, fmt.Sprintf("it does not count %s", device)}
	case onlyParts(g.Node.Allocatable) || g.anyNode(func(n *corev1.Node) bool { return onlyParts(n.Status.Capacity) }):
		return &labelHarm{Error, "the nodes offer only MIG or shared devices"}
	case c.onlyThroughDRA(g, device) && g.hasSettledNode():
		return &labelHarm{Error, "the nodes offer GPUs only through DRA"}
	case c.onlyThroughDRA(g, device):
		return &labelHarm{Warning, "the nodes seem to offer GPUs only through DRA"}
	// In the one version before CountedSince, it depends on the patch release.
	case minor > 0 && minor < vendor.CountedSince-1:
		return &labelHarm{Error, fmt.Sprintf("version 1.%d does not count %s", minor, device)}
	default:
		return nil
	}
}

// acceleratorLabelIsSafe reports whether every sign says that the group's nodes will offer whole NVIDIA GPUs.
// At best the label saves one spare node. At worst it stops the autoscaler for all groups, so it is not advised when in doubt.
func (c *check) acceleratorLabelIsSafe(g *group, wanted []sliceRequest) bool {
	// While a labelled node waits for its device, the autoscaler takes the count from the template's nvidia.com/gpu, whoever made the GPU.
	if g.Device() != accelerator.NvidiaGPU {
		return false
	}
	// The provisioner sets the label itself where it is safe.
	if _, provisioned := catalog.Owner(g.Group.Group); provisioned {
		return false
	}
	if g.mayHaveUnseenLabels() || c.Pods.Err != nil || !c.knowsNodesOf(g) {
		return false
	}
	return !g.mayBeSliced(wanted) &&
		(g.shows(accelerator.NvidiaGPU) || c.plugins.Check(g.Plan.Model, accelerator.NvidiaGPU).State >= nodemodel.PluginExpected)
}

// mayBeSliced reports whether the group is set up for MIG or sharing, has offered slices, or is wanted for them.
func (g *group) mayBeSliced(wanted []sliceRequest) bool {
	for name := range g.Node.Allocatable {
		if isSlice(string(name)) {
			return true
		}
	}
	return accelerator.AsksForMIG(g.Node.Labels) ||
		slices.ContainsFunc(wanted, func(request sliceRequest) bool { return request.suits(&g.Node) })
}
