package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/tagplan"
)

func staleTags(c *check) {
	for _, g := range c.modelledGroups() {
		// With a garbled marker, nodewake's own tags look like anyone's.
		if g.Plan.Err != nil {
			continue
		}
		var unproven []string
		for tag, value := range g.Tags {
			if _, ours := g.Plan.Sources[tag]; ours || slices.Contains(g.Plan.Remove, tag) {
				continue
			}
			switch severity, problem := c.judgeTag(g, tag, value); severity {
			case Info:
				unproven = append(unproven, tag)
			case Warning, Error:
				c.reportOn(g, severity, problem, advise("Correct the tag where it is defined, or delete it").
					run(c.aws("autoscaling", "delete-tags", "--tags", asgTag(g, tag))...))
			}
		}
		if len(unproven) > 0 {
			c.reportOn(g, Info, fmt.Sprintf("Nothing on the group backs %s, and it has no settled node to compare with.", some(short(unproven...))),
				advise("Run doctor again while the group has a node"))
		}
		if g.Nodegroup != nil {
			misspeltOnNodegroup(c, g)
		}
	}
}

func misspeltOnNodegroup(c *check, g *group) {
	for tag := range g.Nodegroup.Tags {
		if problem := misspelling(tag); problem != "" {
			c.reportOn(g, Warning, "On the node group itself: "+problem, advise("Correct the tag where it is defined, or delete it").
				run(c.aws("eks", "untag-resource", "--resource-arn", aws.ToString(g.Nodegroup.NodegroupArn), "--tag-keys", tag)...))
		}
	}
}

// judgeTag judges someone else's tag. Info means that only a live node could tell, and no severity that all is well.
func (c *check) judgeTag(g *group, tag, value string) (Severity, string) {
	key, isTemplate := autoscaler.ParseKey(tag)
	if !isTemplate {
		if problem := misspelling(tag); problem != "" {
			return Warning, problem
		}
		return "", ""
	}
	if err := autoscaler.Check(key, value); err != nil {
		return Warning, fmt.Sprintf("Tag %q is malformed, so the autoscaler drops or misreads it: %v.", short(tag)[0], err)
	}
	if _, foreign := g.Plan.Model.Foreign[key]; !foreign || key.Kind == autoscaler.Option || !c.knowsNodesOf(g) {
		return "", ""
	}
	var severity Severity
	var problem string
	switch key.Kind {
	case autoscaler.Label:
		severity, problem = c.judgeLabel(g, key, value)
	case autoscaler.Taint:
		severity, problem = c.judgeTaint(g, key, value)
	default:
		severity, problem = judgeResource(g, key, resource.MustParse(value))
	}
	return severity, fmt.Sprintf("Tag %s = %s %s.", short(tag)[0], value, problem)
}

// misspelling says what is wrong with a key that was meant as a node-template tag's, or is empty.
func misspelling(tag string) string {
	if _, ok := autoscaler.ParseKey(tag); ok || tagplan.IsBookkeeping(tag) {
		return ""
	}
	const typos = 2
	isTemplate := func(prefix string) bool {
		return strings.Contains(prefix, "autoscaler/node-template/") || levenshtein.Distance(prefix, autoscaler.TemplatePrefix, nil) <= 2*typos
	}
	parts := strings.Split(tag, "/")
	for i := 1; i < len(parts)-1; i++ {
		prefix := strings.ToLower(strings.Join(parts[:i], "/")) + "/"
		if !isTemplate(prefix) && !strings.HasSuffix(prefix, "/cluster-autoscaler/") {
			continue
		}
		for _, kind := range []autoscaler.Kind{autoscaler.Label, autoscaler.Taint, autoscaler.Resource, autoscaler.Option} {
			if name := strings.Join(parts[i+1:], "/"); name != "" && levenshtein.Distance(strings.ToLower(parts[i]), string(kind), nil) <= typos {
				return fmt.Sprintf("Tag %q is misspelt. It should be %q.", tag, autoscaler.Key{Kind: kind, Name: name}.Tag())
			}
		}
	}
	if isTemplate(strings.ToLower(tag)) {
		return fmt.Sprintf("Tag %q is misspelt. After node-template/ comes label/, taint/, resources/ or autoscaling-options/, and a name.", tag)
	}
	return ""
}

func (g *group) sampled() bool { return len(g.Plan.Model.SampleNodes) > 0 }

func (g *group) anyMember(test func(*corev1.Node) bool) bool {
	return slices.ContainsFunc(g.Nodes, test)
}

func (c *check) judgeLabel(g *group, key autoscaler.Key, value string) (Severity, string) {
	const effect = ", so the group wakes for pods that cannot run on it"
	have, known := g.proven.Labels[key.Name]
	switch {
	case fit.IsZoneLabel(key.Name) && len(g.Zones) > 1:
		return Warning, "names one zone, but the group's nodes start in several" + effect
	case known && have == value, g.anyMember(func(n *corev1.Node) bool { return nodemodel.Shows(n, key) && n.Labels[key.Name] == value }):
		return "", ""
	case known:
		return Warning, fmt.Sprintf("is wrong: the group's nodes have %q%s", have, effect)
	case !g.sampled() && (g.CustomKubelet() || nodemodel.AddedAtRuntime(key.Name) || c.Config.Sync.LearnLabels.Match(key.Name)):
		return Info, ""
	default:
		return Warning, "is backed by no label of the group or its nodes" + effect
	}
}

func (c *check) judgeTaint(g *group, key autoscaler.Key, value string) (Severity, string) {
	taint, _ := autoscaler.ParseTaint(key.Name, value)
	same := func(t corev1.Taint) bool { return t.ToString() == taint.ToString() }
	switch {
	case autoscaler.IsPassingTaint(key.Name), autoscaler.IsKnownStartupTaint(key.Name, nil), slices.ContainsFunc(g.proven.Taints, same),
		g.anyMember(func(n *corev1.Node) bool { return slices.ContainsFunc(n.Spec.Taints, same) }):
		return "", ""
	case !g.sampled() && g.CustomKubelet():
		return Info, ""
	}
	const problem = "is backed by no taint of the group or its nodes"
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

func judgeResource(g *group, key autoscaler.Key, claimed resource.Quantity) (Severity, string) {
	name := corev1.ResourceName(key.Name)
	have, known := g.proven.Allocatable[name]
	wrong := "is wrong: a node has " + fit.Format(name, have)
	switch {
	case nodemodel.DependsOnLaunch(key):
		if ceiling, ok := hardwareLimit(g, name); ok && claimed.Cmp(ceiling) > 0 {
			return Warning, "is more than the machine has; a node offers " + fit.Format(name, have)
		}
		return "", ""
	case claimed.Equal(have):
		return "", ""
	case g.sampled() && known:
		return Warning, wrong
	case g.anyMember(func(n *corev1.Node) bool { return claimed.Equal(n.Status.Capacity[name]) && !claimed.IsZero() }):
		return "", ""
	case known && !claimed.IsZero() && claimed.Cmp(have) < 0:
		return Warning, wrong
	case g.sampled(), g.Type() != nil && accelerator.DeviceOf(name) != "" && g.Type().Accelerators[accelerator.DeviceOf(name)] == 0:
		return Warning, "is backed by nothing that the group's nodes offer, so the group wakes for pods that cannot run on it"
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
	case name == corev1.ResourceEphemeralStorage && (g.sampled() || !g.CustomKubelet()):
		// The disk is what the kubelet offers, its reserve and a tenth, and a margin for rounding.
		allocatable, known := g.proven.Allocatable[name]
		return *resource.NewQuantity((allocatable.Value()+1<<30)/8*10, resource.BinarySI), known
	default:
		return resource.Quantity{}, false
	}
}
