package doctor

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

func (c *check) onlyThroughDRA(g *group, device corev1.ResourceName) bool {
	return c.plugins.HasDRADriver(device) && !showsDevice(g, device) && c.plugins.Check(g.Plan.Model, device).State != nodemodel.PluginRuns
}

func showsDevice(g *group, device corev1.ResourceName) bool {
	return g.anyMember(func(n *corev1.Node) bool { return accelerator.DeviceIn(n.Status.Capacity) == device })
}

func judgePlugin(c *check, g *group, device corev1.ResourceName) {
	plugin := c.plugins.Check(g.Plan.Model, device)
	if plugin.State >= nodemodel.PluginExpected || c.plugins.HasDRADriver(device) {
		return
	}
	untolerated := slices.ContainsFunc(plugin.Misfits, func(m fit.Misfit) bool { return m.Cause == fit.Taint })
	severity := Warning
	switch shown := showsDevice(g, device); {
	case shown && (!untolerated || plugin.Misfits[0].Cause != fit.Taint):
		// The device comes from a plugin with a name that doctor does not know.
		return
	case untolerated && !shown, g.sampled() && !shown:
		severity = Error
	}
	switch {
	case plugin.State == nodemodel.PluginBlocked:
		message := fmt.Sprintf("The device plugin %s cannot run on the group: it %s. Its nodes start, but offer pods no device.",
			nameOf(plugin.DaemonSet), plugin.Misfits)
		c.reportOn(g, severity, message, c.admitPlugin(g, plugin.DaemonSet))
	case !g.sampled() && c.hasDeployment("gpu-operator"):
		// The operator creates its plugin when it sees the first GPU node.
	default:
		c.reportOn(g, severity, fmt.Sprintf("Found no device plugin for %s. Without one, the group's nodes offer pods no device.", device),
			advise("Install the vendor's device plugin, with tolerations for the group's taints"))
	}
}

func (c *check) admitPlugin(g *group, plugin *appsv1.DaemonSet) fix {
	// A merge patch replaces the list, so it names the present tolerations too.
	have := plugin.Spec.Template.Spec.Tolerations
	tolerations := slices.Clone(have)
	for _, taint := range g.Node.Taints {
		if fit.Repels(&taint, have) {
			tolerations = append(tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect})
		}
	}
	if len(tolerations) == len(have) {
		return advise("Give the group the label that the plugin selects, or change the plugin's nodeSelector or affinity")
	}
	return advise("Let it tolerate the group's taints, in its chart or with").run(c.kubectl(plugin.Namespace,
		"patch", "daemonset", plugin.Name, "--type", "merge", "-p", `{"spec":{"template":{"spec":{"tolerations":`+toJSON(tolerations)+`}}}}`)...)
}
