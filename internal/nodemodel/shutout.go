package nodemodel

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/fit"
)

// ShutOut is a DaemonSet that a node needs, and that does not tolerate the node's taints.
type ShutOut struct {
	DaemonSet *appsv1.DaemonSet
	// Label is set if the DaemonSet is needed because a device plugin waits for this label.
	Label string
}

// featureLabel is the label by which NVIDIA's operator recognises a node with a GPU.
const featureLabel = "feature.node.kubernetes.io/pci-10de.present"

// labelWriters says which DaemonSet must run on a node before it gets a label. The first prefix that matches counts.
var labelWriters = []struct {
	prefix string
	words  []string
}{
	{"feature.node.kubernetes.io/", featureDiscovery},
	// The GPU operator sets these two on the nodes that have featureLabel.
	{"nvidia.com/gpu.present", featureDiscovery},
	{"nvidia.com/gpu.deploy.", featureDiscovery},
	{"nvidia.com/", []string{"gpu-feature-discovery"}},
	{"amd.com/", []string{"labeller"}},
}

// ShutOut lists the DaemonSets that must tolerate the node's taints before it offers the device: the plugin or DRA driver,
// and those that write the labels it waits for. It is empty if one can run, or if tolerations would not be enough.
func (p *Plugins) ShutOut(node *fit.Node, device corev1.ResourceName) []ShutOut {
	chain, _ := p.shortestChain(node, p.find(device, append([]string{devicePlugin}, draDriver...)...), "", nil)
	return chain
}

// ShutOutBeforeOperator is ShutOut for a cluster whose GPU operator has not seen a GPU node, and so has made no plugin yet.
func (p *Plugins) ShutOutBeforeOperator(node *fit.Node) []ShutOut {
	chain, _ := p.shortestChain(node, p.writersOf(featureLabel), featureLabel, nil)
	return chain
}

// shortestChain picks, among DaemonSets that do the same job, the one that needs the fewest changes. Any of them will do.
func (p *Plugins) shortestChain(node *fit.Node, candidates []daemon, label string, waiting []daemon) (shortest []ShutOut, found bool) {
	for _, d := range candidates {
		if slices.Contains(waiting, d) {
			continue
		}
		if chain, ok := p.chain(node, d, label, waiting); ok && (!found || len(chain) < len(shortest)) {
			shortest, found = chain, true
		}
	}
	return shortest, found
}

// chain lists what keeps one DaemonSet off the node. It fails if the DaemonSet selects a label that no known DaemonSet writes.
// Waiting holds the DaemonSets that wait for this one.
func (p *Plugins) chain(node *fit.Node, d daemon, label string, waiting []daemon) (chain []ShutOut, ok bool) {
	for _, misfit := range d.pod.Misfits(node) {
		if misfit.Cause != fit.Label && misfit.Cause != fit.Affinity {
			continue
		}
		wanted := misfit.Label()
		writers, found := p.shortestChain(node, p.writersOf(wanted), wanted, append(slices.Clip(waiting), d))
		// A label that the node has with another value was set on purpose.
		if _, set := node.Labels[wanted]; set || !found {
			return nil, false
		}
		for _, writer := range writers {
			if !slices.ContainsFunc(chain, func(s ShutOut) bool { return s.DaemonSet == writer.DaemonSet }) {
				chain = append(chain, writer)
			}
		}
	}
	if !d.pod.Tolerates(node) {
		chain = append(chain, ShutOut{DaemonSet: d.DaemonSet, Label: label})
	}
	return chain, true
}

func (p *Plugins) writersOf(label string) []daemon {
	for _, writer := range labelWriters {
		if strings.HasPrefix(label, writer.prefix) {
			// The topology updater shares the worker's image, and writes no label.
			return slices.DeleteFunc(p.mentioning(writer.words...), func(d daemon) bool { return strings.Contains(d.Name, "topology-updater") })
		}
	}
	return nil
}
