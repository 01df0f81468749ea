package doctor

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

func (c *check) onlyThroughDRA(g *group, device corev1.ResourceName) bool {
	return c.plugins.HasDRADriver(device) && !g.shows(device) && c.plugins.Check(g.Plan.Model, device).State != nodemodel.PluginRuns
}

func checkDriver(c *check, g *group, device corev1.ResourceName) {
	image := c.plugins.ImageWithoutDriver(g.Group.Group, device)
	if image == "" || g.shows(device) || g.Plan.Model.HasShown(device) || c.hasGPUOperator() {
		return
	}
	c.reportOn(g, Error, fmt.Sprintf("The group's image, %s, has no driver for %s, so its nodes offer pods no device.", image, device),
		advise("Replace the group with one whose AMI type has the driver, such as AL2023_x86_64_NVIDIA or AL2023_x86_64_NEURON"))
}

// checkPlugin follows a device from the node to its plugin, and to the DaemonSets whose labels the plugin waits for.
func checkPlugin(c *check, g *group, device corev1.ResourceName, shut shutOuts) {
	if device == accelerator.NvidiaGPU && nodemodel.HasPluginInAMI(g.Group.Group) {
		return
	}
	plugin := c.plugins.Check(g.Plan.Model, device)
	// The operator creates its plugin when it sees the first GPU node.
	awaitsOperator := plugin.State != nodemodel.PluginBlocked && plugin.State != nodemodel.PluginRuns &&
		device == accelerator.NvidiaGPU && !g.shows(device) && c.hasGPUOperator()
	chain := c.plugins.ShutOut(&g.Node, device)
	if awaitsOperator && len(chain) == 0 {
		chain = c.plugins.ShutOutBeforeOperator(&g.Node)
	}
	for _, link := range chain {
		shut.add(link.DaemonSet, describeShutOut(g, device, link))
	}

	// A node that shows the device has a plugin, perhaps under a name that doctor does not know.
	if len(chain) > 0 || plugin.State >= nodemodel.PluginExpected || c.plugins.HasDRADriver(device) || g.shows(device) {
		return
	}
	severity := Warning
	if g.hasSettledNode() {
		severity = Error
	}
	switch {
	case plugin.State == nodemodel.PluginBlocked:
		message := fmt.Sprintf("The device plugin %s cannot run on the group: it %s. Its nodes start, but offer pods no %s.",
			nameOf(plugin.DaemonSet), plugin.Misfits, device)
		c.reportOn(g, severity, message,
			advise("Give the group the label that the plugin selects, or change the plugin's nodeSelector, affinity and tolerations"))
	case awaitsOperator && !g.hasSettledNode():
	default:
		c.reportOn(g, severity, fmt.Sprintf("Found no device plugin for %s. Without one, the group's nodes offer pods no such device.", device),
			advise("Install the vendor's device plugin, with tolerations for the group's taints"))
	}
}

func describeShutOut(g *group, device corev1.ResourceName, link nodemodel.ShutOut) shutOutOf {
	found := shutOutOf{group: g, severity: Error, role: "The device plugin", effect: fmt.Sprintf("New nodes offer pods no %s.", device)}
	if link.Label != "" {
		found.role = "The DaemonSet"
		found.effect = fmt.Sprintf("The device plugin waits for it, through the label %s, so new nodes offer pods no %s.", link.Label, device)
	}
	// The present nodes may be older than the taint, and user data may set the label.
	if g.shows(device) || link.Label != "" && g.mayHaveUnseenLabels() {
		found.severity = Warning
	}
	return found
}
