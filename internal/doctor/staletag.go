package doctor

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/routing"
)

func staleTags(c *check) {
	for _, g := range c.modelledGroups() {
		// If the marker cannot be read, nodewake's tags cannot be told from other people's.
		if g.Plan.Err != nil {
			continue
		}
		var unverified []string
		for tag, value := range g.Tags {
			if _, ours := g.Plan.Sources[tag]; ours || slices.Contains(g.Plan.Remove, tag) {
				continue
			}
			switch severity, problem := c.checkTag(g, tag, value); severity {
			case Info:
				unverified = append(unverified, tag)
			case Warning, Error:
				c.reportOn(g, severity, problem, advise("Correct the tag where it is defined, or delete it").
					run(c.aws("autoscaling", "delete-tags", "--tags", asgTag(g, tag))...))
			}
		}
		if len(unverified) > 0 {
			message := fmt.Sprintf("Cannot verify %s: it is not in the group's settings, and there is no node to compare with.",
				listNames(shortKeys(unverified)))
			c.reportOn(g, Info, message, advise("Run doctor again while the group has a node"))
		}
		if g.Nodegroup != nil {
			misspeltOnNodegroup(c, g)
		}
	}
}

// checkTag checks a tag that nodewake did not write. The severity is empty if the tag is right, and Info if only a live node could tell.
func (c *check) checkTag(g *group, tag, value string) (Severity, string) {
	key, isTemplate := autoscaler.ParseKey(tag)
	if !isTemplate {
		if problem := misspelling(tag); problem != "" {
			return Warning, problem
		}
		return "", ""
	}
	if err := autoscaler.Check(key, value); err != nil {
		return Warning, fmt.Sprintf("Tag %q is malformed, so the autoscaler drops or misreads it: %v.", shortKey(tag), err)
	}
	if _, foreign := g.Plan.Model.Foreign[key]; !foreign || key.Kind == autoscaler.Option || !c.knowsNodesOf(g) {
		return "", ""
	}
	var severity Severity
	var problem string
	switch key.Kind {
	case autoscaler.Label:
		severity, problem = c.checkLabelTag(g, key, value)
	case autoscaler.Taint:
		severity, problem = c.checkTaintTag(g, key, value)
	default:
		severity, problem = checkResourceTag(g, key, resource.MustParse(value))
	}
	return severity, fmt.Sprintf("Tag %s = %s %s.", shortKey(tag), value, problem)
}

func (c *check) checkLabelTag(g *group, key autoscaler.Key, value string) (Severity, string) {
	const effect = ", so the group wakes for pods that cannot run on it"
	have, known := g.knownNode.Labels[key.Name]
	switch {
	case fit.IsZoneLabel(key.Name) && len(g.Zones) > 1:
		return Warning, "names one zone, but the group's nodes start in several" + effect
	case known && have == value, g.anyNode(func(n *corev1.Node) bool { return nodemodel.Shows(n, key) && n.Labels[key.Name] == value }):
		return "", ""
	case known:
		return Warning, fmt.Sprintf("is wrong: the group's nodes have %q%s", have, effect)
	case !g.hasSettledNode() && (g.CustomKubelet() || nodemodel.AddedAtRuntime(key.Name) || c.Config.Sync.LearnLabels.Match(key.Name)):
		return Info, ""
	default:
		return Warning, "matches no label of the group or its nodes" + effect
	}
}

func (c *check) checkTaintTag(g *group, key autoscaler.Key, value string) (Severity, string) {
	taint, _ := autoscaler.ParseTaint(key.Name, value)
	same := func(t corev1.Taint) bool { return t.ToString() == taint.ToString() }
	switch {
	case autoscaler.IsPassingTaint(key.Name), autoscaler.IsKnownStartupTaint(key.Name, nil), slices.ContainsFunc(g.knownNode.Taints, same),
		g.anyNode(func(n *corev1.Node) bool { return slices.ContainsFunc(n.Spec.Taints, same) }):
		return "", ""
	case !g.hasSettledNode() && g.CustomKubelet():
		return Info, ""
	}
	const problem = "matches no taint of the group or its nodes"
	tolerated := slices.ContainsFunc(c.Config.Pools, func(p config.Pool) bool {
		return routing.Selects(p.NodeSelector, g.Node.Labels) && !fit.Repels(&taint, p.Tolerations)
	})
	// EKS lets a pod that asks for a device tolerate the taint of the same name.
	_, namesDevice := g.Node.Allocatable[corev1.ResourceName(key.Name)]
	if g.empty() && fit.Repels(&taint, nil) && !tolerated && !namesDevice {
		return Error, problem + ", so the group does not wake for pods that could run on it"
	}
	return Warning, problem
}

func checkResourceTag(g *group, key autoscaler.Key, claimed resource.Quantity) (Severity, string) {
	name := corev1.ResourceName(key.Name)
	have, known := g.knownNode.Allocatable[name]
	wrong := "is wrong: a node has " + fit.Format(name, have)
	switch {
	case nodemodel.DependsOnLaunch(key):
		if ceiling, ok := hardwareLimit(g, name); ok && claimed.Cmp(ceiling) > 0 {
			return Warning, "is more than the machine has; a node offers " + fit.Format(name, have)
		}
		return "", ""
	case claimed.Equal(have):
		return "", ""
	case g.hasSettledNode() && known:
		return Warning, wrong
	case g.anyNode(func(n *corev1.Node) bool { return claimed.Equal(n.Status.Capacity[name]) && !claimed.IsZero() }):
		return "", ""
	case known && !claimed.IsZero() && claimed.Cmp(have) < 0:
		return Warning, wrong
	case g.hasSettledNode(), g.Type() != nil && accelerator.DeviceOf(name) != "" && g.Type().Accelerators[accelerator.DeviceOf(name)] == 0:
		return Warning, "matches nothing that the group's nodes offer, so the group wakes for pods that cannot run on it"
	default:
		// A plugin may share or split a device, or offer one that EC2 does not list.
		return Info, ""
	}
}

// hardwareLimit is the most that a tag may claim. People round up to the machine's size, which does little harm.
func hardwareLimit(g *group, name corev1.ResourceName) (resource.Quantity, bool) {
	switch t := g.Type(); {
	case t != nil && name == corev1.ResourceCPU:
		return *resource.NewQuantity(t.VCPUs, resource.DecimalSI), true
	case t != nil && name == corev1.ResourceMemory:
		return *resource.NewQuantity(t.MemoryMiB<<20, resource.BinarySI), true
	case name == corev1.ResourceEphemeralStorage && (g.hasSettledNode() || !g.CustomKubelet()):
		// The disk is what the kubelet offers, its reserve and a tenth, and a margin for rounding.
		allocatable, known := g.knownNode.Allocatable[name]
		return *resource.NewQuantity((allocatable.Value()+1<<30)/8*10, resource.BinarySI), known
	default:
		return resource.Quantity{}, false
	}
}
