package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/fit"
)

// daemonSetsFor returns the indexes of a vendor's DaemonSets that have one of the roles.
func (f *facts) daemonSetsFor(device corev1.ResourceName, roles ...string) []int {
	var found []int
	for i, d := range f.DaemonSets.Value {
		// NVIDIA's plugin shares its image with these two, which offer no device.
		helper := strings.Contains(d.Name, "feature-discovery") || strings.Contains(d.Name, "mps-control")
		if spec := &d.Spec.Template.Spec; !helper && mentions(d.Name, spec, roles...) && mentions(d.Name, spec, accelerator.VendorOf(device).Keywords...) {
			found = append(found, i)
		}
	}
	return found
}

func (f *facts) plugins(device corev1.ResourceName) []int {
	return f.daemonSetsFor(device, "device-plugin")
}

func (f *facts) hasDRADriver(device corev1.ResourceName) bool {
	return len(f.daemonSetsFor(device, "dra-driver", "dra-plugin")) > 0
}

func (f *facts) onlyThroughDRA(g *group, device corev1.ResourceName) bool {
	return f.hasDRADriver(device) && len(f.plugins(device)) == 0 && !showsDevice(g, device) && !pluginInAMI(g)
}

func showsDevice(g *group, device corev1.ResourceName) bool {
	return g.anyMember(func(n *corev1.Node) bool { return accelerator.DeviceIn(n.Status.Capacity) == device })
}

// pluginInAMI holds for Bottlerocket's NVIDIA variants, which run the plugin as a service of the host.
func pluginInAMI(g *group) bool {
	var ami string
	if g.Nodegroup != nil {
		ami = string(g.Nodegroup.AmiType)
	}
	if g.Image != nil {
		ami += strings.ToUpper(g.Image.Name)
	}
	return strings.Contains(ami, "BOTTLEROCKET") && strings.Contains(ami, "NVIDIA")
}

func judgePlugin(c *check, g *group, device corev1.ResourceName) {
	if pluginInAMI(g) || c.hasDRADriver(device) {
		return
	}
	var closest fit.Closest[*appsv1.DaemonSet]
	for _, i := range c.plugins(device) {
		candidate := c.DaemonSets.Value[i]
		node := c.withDiscoveredLabels(g, &candidate.Spec.Template.Spec)
		misfits := slices.DeleteFunc(c.Daemons[i].Misfits(&node), func(m fit.Misfit) bool { return m.Cause == fit.Resource })
		if len(misfits) == 0 {
			return
		}
		closest.Consider(candidate, misfits)
	}
	plugin, misfits := closest.Candidate, closest.Misfits

	const effect = " Its nodes start, but offer pods no device."
	untolerated := slices.ContainsFunc(misfits, func(m fit.Misfit) bool { return m.Cause == fit.Taint })
	severity := Warning
	switch shown := showsDevice(g, device); {
	case shown && (!untolerated || misfits[0].Cause != fit.Taint):
		// A plugin that goes by another name is at work.
		return
	case untolerated && !shown, g.sampled() && !shown:
		severity = Error
	}
	switch {
	case plugin != nil:
		c.reportOn(g, severity, fmt.Sprintf("The device plugin %s cannot run on the group: it %s.%s", nameOf(plugin), misfits, effect), c.admitPlugin(g, plugin))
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

// withDiscoveredLabels returns the group's node with the labels that a pod asks for and that feature discovery may yet add.
func (f *facts) withDiscoveredLabels(g *group, spec *corev1.PodSpec) fit.Node {
	node := g.Node
	if g.sampled() || !g.CustomKubelet() && !f.discoversFeatures(g) {
		return node
	}
	node.Labels = map[string]string{}
	grant := func(key, value string) {
		if addedAtRuntime(key) || g.CustomKubelet() {
			node.Labels[key] = value
		}
	}
	for key, value := range spec.NodeSelector {
		grant(key, value)
	}
	if required := fit.RequiredAffinity(spec); required != nil {
		for _, term := range required.NodeSelectorTerms {
			for _, r := range term.MatchExpressions {
				if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) > 0 {
					grant(r.Key, r.Values[0])
				} else if r.Operator == corev1.NodeSelectorOpExists {
					grant(r.Key, "true")
				}
			}
		}
	}
	maps.Copy(node.Labels, g.Node.Labels)
	return node
}

func (f *facts) discoversFeatures(g *group) bool {
	for i, d := range f.DaemonSets.Value {
		if mentions(d.Name, &d.Spec.Template.Spec, "node-feature-discovery", "nfd-worker") && f.Daemons[i].Suits(&g.Node) {
			return true
		}
	}
	return false
}
