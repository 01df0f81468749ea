package doctor

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
)

// obstacle is one reason why the nodes of a group, or one node outside any, are not removed.
type obstacle struct {
	group     *group
	node, why string
}

type blocked struct {
	nodes, pods []string
	// remedy is for the first of them.
	remedy fix
}

// drainer goes through idle nodes as the autoscaler would, and notes what stops it.
type drainer struct {
	*check

	rules *autoscaler.DrainRules
	// plain holds the kinds of node that have no accelerator, and elsewhere those of them that a nodeSelector allows.
	plain     []*fit.Node
	elsewhere map[string][]*fit.Node
	obstacles map[obstacle]*blocked
}

func newDrainer(c *check) *drainer {
	d := &drainer{
		check: c, rules: autoscaler.NewDrainRules(c.Autoscaler.Flags, c.autoscalerMinor(nil), c.Budgets.Value),
		elsewhere: map[string][]*fit.Node{}, obstacles: map[obstacle]*blocked{},
	}
	for i := range c.entries {
		if node := &c.entries[i].Node; accelerator.DeviceIn(node.Allocatable) == "" {
			d.plain = append(d.plain, node)
		}
	}
	return d
}

func (d *drainer) drain(node *corev1.Node) {
	note := func(why string, remedy fix) *blocked {
		key := obstacle{group: d.groupOf(node), why: why}
		if key.group == nil {
			key.node = node.Name
		}
		b := d.obstacles[key]
		if b == nil {
			b = &blocked{remedy: remedy}
			d.obstacles[key] = b
		}
		b.nodes = append(b.nodes, node.Name)
		return b
	}
	if node.Annotations[autoscaler.ScaleDownDisabled] == "true" {
		note("the annotation "+autoscaler.ScaleDownDisabled, advise("Remove the annotation").run(d.kubectl("", "annotate", "node", node.Name, autoscaler.ScaleDownDisabled+"-")...))
	}
	for _, pod := range d.livePods(node) {
		if why, remedy := d.holds(pod); why != "" {
			b := note(why, remedy)
			b.pods = append(b.pods, nameOf(pod))
		}
	}
}

// holds says what kind of pod this is, if it is one that keeps its node.
func (d *drainer) holds(pod *corev1.Pod) (string, fix) {
	if fit.IsMirror(pod) || fit.IsDaemon(pod) {
		return "", fix{}
	}
	switch block := d.rules.Check(pod, d.Now); block.Reason {
	case "":
	case autoscaler.NoDisruptionsLeft:
		return block.String(), advise("Add a replica, or loosen the budget").
			run(d.kubectl(block.Budget.Namespace, "edit", "poddisruptionbudget", block.Budget.Name)...)
	default:
		return block.String(), advise("Keep such pods off the group with a taint that they do not tolerate. If one may be evicted, say so").
			run(d.kubectl(pod.Namespace, "annotate", "pod", pod.Name, "--overwrite", autoscaler.SafeToEvict+"=true")...)
	}
	if !d.canMove(pod) {
		return "pods that use no accelerator but fit no node without one", advise("Change their nodeSelector, affinity or tolerations so that other nodes can take them")
	}
	return "", fix{}
}

func (d *drainer) canMove(pod *corev1.Pod) bool {
	// What is not known may have a place for the pod.
	if d.NodeGroups.Err != nil || len(d.modelled) < len(d.groups) || d.otherAutoscaler != "" {
		return true
	}
	selector := labels.Set(pod.Spec.NodeSelector).String()
	if _, known := d.elsewhere[selector]; !known {
		selected := seeks(pod.Spec.NodeSelector, nil)
		d.elsewhere[selector] = slices.DeleteFunc(slices.Clone(d.plain), func(n *fit.Node) bool { return !selected(n) })
	}
	return slices.ContainsFunc(d.elsewhere[selector], d.Routing.Prepare(pod).Fits)
}

func (d *drainer) conclude() {
	for key, b := range d.obstacles {
		message := fmt.Sprintf("No pod uses an accelerator on %s, kept up by %s", some(b.nodes), key.why)
		if len(b.pods) > 0 {
			message += ": " + some(b.pods)
		}
		if key.group != nil {
			d.reportOn(key.group, Warning, message+".", b.remedy)
		} else {
			d.report(Warning, key.node, message+".", b.remedy)
		}
	}
}
