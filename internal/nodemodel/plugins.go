package nodemodel

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
)

// PluginState says whether a device plugin can run on a group's nodes.
type PluginState int

// The states of a device plugin.
const (
	// PluginMissing means that no DaemonSet looks like a plugin for the device.
	PluginMissing PluginState = iota
	// PluginBlocked means that there is a plugin, but the group's labels or taints keep it off the nodes.
	PluginBlocked
	// PluginExpected means that there is no plugin yet, but an operator will create one when it sees the first node.
	PluginExpected
	// PluginRuns means that a plugin's DaemonSet suits the nodes, or that the AMI includes one.
	PluginRuns
)

// PluginCheck is the result of Plugins.Check.
type PluginCheck struct {
	State PluginState
	// For PluginBlocked, DaemonSet is the plugin that comes closest to running, and Misfits is what keeps it off.
	DaemonSet *appsv1.DaemonSet
	Misfits   fit.Misfits
}

// Words in the names or images of DaemonSets that tell what they do.
const (
	devicePlugin = "device-plugin"
	gpuOperator  = "gpu-operator"
)

var (
	draDriver        = []string{"dra-driver", "dra-plugin"}
	featureDiscovery = []string{"node-feature-discovery", "nfd-worker"}
)

// Plugins finds device plugins among a cluster's DaemonSets, by their names and images.
type Plugins struct{ daemons []daemon }

// daemon is a DaemonSet with its pod, prepared for checks against nodes.
type daemon struct {
	*appsv1.DaemonSet
	pod *fit.Pod
}

func (d daemon) mentions(words ...string) bool {
	return Mentions(d.Name, &d.Spec.Template.Spec, words...)
}

// NewPlugins prepares the DaemonSets for checks against many groups.
func NewPlugins(daemonSets []*appsv1.DaemonSet) *Plugins {
	p := &Plugins{}
	for i, pod := range fit.DaemonPods(daemonSets) {
		p.daemons = append(p.daemons, daemon{daemonSets[i], pod})
	}
	return p
}

// Check says whether a plugin that offers the resource, an accelerator or EFA, can run on the group's nodes.
func (p *Plugins) Check(m *Model, device corev1.ResourceName) PluginCheck {
	if accelerator.DeviceOf(device) == accelerator.NvidiaGPU && HasPluginInAMI(m.Group) {
		return PluginCheck{State: PluginRuns}
	}
	node := m.Node()
	discovery := p.runsOn(&node, featureDiscovery...)
	var closest fit.Closest[*appsv1.DaemonSet]
	for _, plugin := range p.find(device, devicePlugin) {
		candidate := node
		if len(m.SampleNodes) == 0 && (discovery || m.Group.CustomKubelet()) {
			candidate.Labels = withPossibleLabels(m.Group, node.Labels, &plugin.Spec.Template.Spec)
		}
		misfits := slices.DeleteFunc(plugin.pod.Misfits(&candidate), func(m fit.Misfit) bool { return m.Cause == fit.Resource })
		if len(misfits) == 0 {
			return PluginCheck{State: PluginRuns}
		}
		closest.Consider(plugin.DaemonSet, misfits)
	}
	switch {
	case closest.Candidate != nil:
		return PluginCheck{State: PluginBlocked, DaemonSet: closest.Candidate, Misfits: closest.Misfits}
	case device != EFA && len(m.SampleNodes) == 0 && p.runsOn(&node, gpuOperator):
		return PluginCheck{State: PluginExpected}
	default:
		return PluginCheck{State: PluginMissing}
	}
}

// HasDRADriver reports whether the cluster has a DRA driver for the device.
func (p *Plugins) HasDRADriver(device corev1.ResourceName) bool {
	return len(p.find(device, draDriver...)) > 0
}

// HasPluginInAMI is true for Bottlerocket's NVIDIA variants, which run the plugin as a service of the host.
func HasPluginInAMI(g *cloud.Group) bool {
	ami := amiName(g)
	return strings.Contains(ami, "BOTTLEROCKET") && strings.Contains(ami, "NVIDIA")
}

// find returns the device's DaemonSets that have one of the roles.
func (p *Plugins) find(device corev1.ResourceName, roles ...string) []daemon {
	var keywords []string
	if vendor := accelerator.VendorOf(device); vendor != nil {
		keywords = vendor.Keywords
	} else if device == EFA {
		keywords = []string{"efa-"}
	}
	return slices.DeleteFunc(p.mentioning(roles...), func(d daemon) bool {
		// NVIDIA's plugin shares its image with these two, which offer no device.
		return strings.Contains(d.Name, "feature-discovery") || strings.Contains(d.Name, "mps-control") || !d.mentions(keywords...)
	})
}

// mentioning returns a new list of the DaemonSets that mention one of the words.
func (p *Plugins) mentioning(words ...string) []daemon {
	var found []daemon
	for _, d := range p.daemons {
		if d.mentions(words...) {
			found = append(found, d)
		}
	}
	return found
}

// runsOn reports whether a DaemonSet that mentions one of the words suits the node.
func (p *Plugins) runsOn(node *fit.Node, words ...string) bool {
	return slices.ContainsFunc(p.daemons, func(d daemon) bool { return d.mentions(words...) && d.pod.Suits(node) })
}

// Mentions reports whether a workload's name or one of its images contains one of the words.
func Mentions(name string, spec *corev1.PodSpec, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		return strings.Contains(name, word) ||
			slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return strings.Contains(c.Image, word) })
	})
}

// withPossibleLabels adds the labels that a pod asks for, where feature discovery or user data could set them.
func withPossibleLabels(g *cloud.Group, known map[string]string, spec *corev1.PodSpec) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, spec.NodeSelector)
	if required := fit.RequiredAffinity(spec); required != nil {
		for _, term := range required.NodeSelectorTerms {
			for _, r := range term.MatchExpressions {
				if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) > 0 {
					labels[r.Key] = r.Values[0]
				} else if r.Operator == corev1.NodeSelectorOpExists {
					labels[r.Key] = "true"
				}
			}
		}
	}
	maps.DeleteFunc(labels, func(key, _ string) bool { return !g.CustomKubelet() && !AddedAtRuntime(key) })
	maps.Copy(labels, known)
	return labels
}

var agentDomains = []string{"kubernetes.io", "k8s.io", "k8s.aws", "amazonaws.com", "aws.com", "nvidia.com", "amd.com", "habana.ai"}

// AddedAtRuntime reports whether a label is of a kind that Kubernetes, AWS or a vendor's agent puts on a running node.
func AddedAtRuntime(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	return prefixed && key != autoscaler.LabelAccelerator &&
		slices.ContainsFunc(agentDomains, func(suffix string) bool { return strings.HasSuffix(domain, suffix) })
}
