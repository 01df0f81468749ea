package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/provision/ladder"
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
		if device == autoscaler.NvidiaGPU {
			c.has(c.Pods.Err)
			unseenSlices(c, g, wanted)
		}
	}
}

// guessed reports whether the group's kubelet may have labels and taints that nothing has shown yet.
func (g *group) guessed() bool { return g.CustomKubelet() && !g.witnessed() }

func untainted(c *check, g *group, device corev1.ResourceName) {
	if slices.ContainsFunc(g.node.Taints, func(t corev1.Taint) bool { return fit.Repels(&t, nil) }) {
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
		_, labelled = g.node.Labels[autoscaler.LabelAccelerator]
	}
	// The provisioner leaves the label off where a pool's nodes may never offer a whole GPU.
	_, provisioned := ladder.Owner(g.Group)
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
		label := autoscaler.LabelAccelerator + "=" + g.Type().AcceleratorName(g.Device())
		c.reportOn(g, severity, fmt.Sprintf("The group lacks the label %s, so the autoscaler may start a second node while the first loads its drivers.", autoscaler.LabelAccelerator),
			c.updateGroup(advise("Label its nodes %s", label), g, "--labels", "addOrUpdateLabels={"+label+"}"))
	}
}

// acceleratorLabelHarm says why a labelled node of the group would never become ready, and whether either answer is sure.
func (c *check) acceleratorLabelHarm(g *group) (harm string, sure bool) {
	device := g.Device()
	_, offersWhole := g.node.Allocatable[device]
	switch minor := c.autoscalerMinor(g); {
	case device == "":
		return g.Type().Name + " has none", true
	case device == cloud.Neuron:
		return "it does not count Neuron devices", true
	case !offersWhole:
		return "the nodes offer only MIG or shared devices", true
	case c.onlyThroughDRA(g, device):
		return "the nodes offer GPUs only through DRA", g.witnessed()
	case !g.witnessed() && cmp.Or(g.node.Labels["nvidia.com/mig.config"], "all-disabled") != "all-disabled":
		// Whether any GPU is left whole shows only on a node.
		return "", false
	case device == autoscaler.NvidiaGPU || minor >= 35:
		return "", true
	case minor > 0 && minor <= 33:
		return fmt.Sprintf("version 1.%d does not count %s", minor, device), true
	default:
		return "", false
	}
}

// autoscalerMinor is the autoscaler's minor version, taken to be the cluster's where that is unknown. It may be 0.
func (f *facts) autoscalerMinor(g *group) uint {
	var minors []uint
	for i := range f.autoscalers {
		minors = append(minors, f.autoscalers[i].minor)
	}
	minors = append(minors, f.clusterMinor())
	if g != nil && g.Nodegroup != nil {
		minors = append(minors, minorOf(aws.ToString(g.Nodegroup.Version)))
	}
	return cmp.Or(minors...)
}

// isSlice reports whether a resource is a part of an NVIDIA GPU.
func isSlice(name string) bool {
	return strings.HasPrefix(name, "nvidia.com/mig-") || strings.HasPrefix(name, "nvidia.com/") && strings.HasSuffix(name, ".shared")
}

// sliceWish is a pending pod or a pool that wants slices which no node of its kind is known to offer.
type sliceWish struct {
	who, resource string
	suits         func(*fit.Node) bool
	severity      Severity
}

func (f *facts) wantedSlices() []sliceWish {
	var wishes []sliceWish
	for _, p := range f.pending {
		for _, request := range p.Pod.Requests {
			name := request.Name
			offers := func(n *fit.Node) bool { return !n.Allocatable.Name(name, "").IsZero() && p.Pod.Suits(n) }
			if isSlice(string(name)) && !f.anyEntry(offers) {
				wishes = append(wishes, sliceWish{"pod " + p.Name, string(name), p.Pod.Suits, Error})
			}
		}
	}
	for i := range f.Config.Pools {
		pool := &f.Config.Pools[i]
		for _, match := range pool.Match {
			for _, glob := range match.Resources {
				if !isSlice(string(glob)) {
					continue
				}
				// A pool that lists slices beside whole GPUs is only being thorough.
				if admitted := admits(pool); !f.anyEntry(func(n *fit.Node) bool { return admitted(n) && offersMatch(pool, n) }) {
					wishes = append(wishes, sliceWish{"pool " + pool.Name, string(glob), admitted, Warning})
				}
			}
		}
	}
	return wishes
}

func unseenSlices(c *check, g *group, wishes []sliceWish) {
	var who, resources []string
	severity := Warning
	for _, wish := range wishes {
		if wish.suits(&g.node) {
			who, resources = append(who, wish.who), append(resources, wish.resource)
			if wish.severity == Error {
				severity = Error
			}
		}
	}
	if len(who) == 0 {
		return
	}
	remedy := advise("Set up MIG or sharing for the group's nodes; the syncer then learns what they offer")
	if g.empty() {
		remedy = advise("If its nodes are set up for that, start one, and the syncer learns what it offers").
			run(c.onASG(g, "set-desired-capacity", "--desired-capacity", "1")...)
	}
	c.reportOn(g, severity, fmt.Sprintf("No node of the group has shown %s, so it does not wake for %s.", some(resources), some(who)), remedy)
}
