package doctor

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/fit"
)

func gpuGroups(c *check) {
	wanted := c.wantedSlices()
	for _, g := range c.modelledGroups() {
		judgeAcceleratorLabel(c, g)
		device := g.Device()
		if device == "" {
			continue
		}
		c.knowsNodesOf(g)
		untainted(c, g, device)
		if c.has(c.DaemonSets.Err) {
			judgePlugin(c, g, device)
		}
		if device == accelerator.NvidiaGPU {
			c.has(c.Pods.Err)
			unseenSlices(c, g, wanted)
		}
	}
}

// guessed reports whether the group's kubelet may have labels and taints that nothing has shown yet.
func (g *group) guessed() bool { return g.CustomKubelet() && !g.sampled() }

func untainted(c *check, g *group, device corev1.ResourceName) {
	if slices.ContainsFunc(g.Node.Taints, func(t corev1.Taint) bool { return fit.Repels(&t, nil) }) {
		return
	}
	c.reportOn(g, Warning, "The group has no taint, so any pod can wake its costly nodes or keep them up.",
		c.updateGroup(advise("Taint its nodes with %s:NoSchedule, which pods that ask for the device tolerate on EKS", device), g,
			"--taints", fmt.Sprintf("addOrUpdateTaints=[{key=%s,value=true,effect=NO_SCHEDULE}]", device)))
}

func judgeAcceleratorLabel(c *check, g *group) {
	if g.Type() == nil {
		return
	}
	// A tag alone does nothing, but it is the only sign of what user data sets.
	_, labelled := g.proven.Labels[autoscaler.LabelAccelerator]
	if g.guessed() {
		_, labelled = g.Node.Labels[autoscaler.LabelAccelerator]
	}
	// The provisioner leaves the label off where a pool's nodes may never offer a whole GPU.
	_, provisioned := catalog.Owner(g.Group.Group)
	switch harm, sure := c.acceleratorLabelHarm(g); {
	case labelled && harm != "":
		severity := Warning
		if sure {
			severity = Error
		}
		c.reportOn(g, severity, fmt.Sprintf("The label %s makes the autoscaler wait for a whole GPU, but %s. It counts such nodes as unready for ever.", autoscaler.LabelAccelerator, harm),
			c.updateGroup(advise("Take the label off the group's nodes"), g, "--labels", "removeLabels="+autoscaler.LabelAccelerator))
	case !labelled && harm == "" && sure && !provisioned:
		severity := Warning
		if g.guessed() {
			severity = Info
		}
		label := autoscaler.LabelAccelerator + "=" + accelerator.LabelValue(g.Device(), g.Type().GPUModel)
		c.reportOn(g, severity, fmt.Sprintf("The group lacks the label %s, so the autoscaler may start a second node while the first loads its drivers.", autoscaler.LabelAccelerator),
			c.updateGroup(advise("Label its nodes %s", label), g, "--labels", "addOrUpdateLabels={"+label+"}"))
	}
}

// acceleratorLabelHarm says why a labelled node of the group would never become ready, and whether either answer is sure.
func (c *check) acceleratorLabelHarm(g *group) (harm string, sure bool) {
	device := g.Device()
	vendor := accelerator.VendorOf(device)
	_, offersWhole := g.Node.Allocatable[device]
	switch minor := c.autoscalerMinor(g); {
	case device == "":
		return g.Type().Name + " has none", true
	case vendor.CountedSince == 0:
		return fmt.Sprintf("it does not count %s", device), true
	case !offersWhole:
		return "the nodes offer only MIG or shared devices", true
	case c.onlyThroughDRA(g, device):
		return "the nodes offer GPUs only through DRA", g.sampled()
	case !g.sampled() && cmp.Or(g.Node.Labels["nvidia.com/mig.config"], "all-disabled") != "all-disabled":
		// Whether any GPU is left whole shows only on a node.
		return "", false
	case max(minor, 1) >= vendor.CountedSince:
		return "", true
	case minor > 0 && minor < vendor.CountedSince-1:
		// In the version between, it depends on the patch release.
		return fmt.Sprintf("version 1.%d does not count %s", minor, device), true
	default:
		return "", false
	}
}
