package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/routing"
)

// The annotations by which people overrule the autoscaler.
const (
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	safeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeLocalVolumes  = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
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

	budgets map[string][]budget
	// plain holds the kinds of node that have no accelerator, and elsewhere those of them that a nodeSelector allows.
	plain     []*fit.Node
	elsewhere map[string][]*fit.Node
	obstacles map[obstacle]*blocked
}

type budget struct {
	*policyv1.PodDisruptionBudget

	selector labels.Selector
}

func newDrainer(c *check) *drainer {
	d := &drainer{check: c, budgets: map[string][]budget{}, elsewhere: map[string][]*fit.Node{}, obstacles: map[obstacle]*blocked{}}
	for _, b := range c.Budgets.Value {
		if selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector); err == nil {
			d.budgets[b.Namespace] = append(d.budgets[b.Namespace], budget{b, selector})
		}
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
		key := obstacle{group: d.groupOf[node], why: why}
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
	if node.Annotations[scaleDownDisabled] == "true" {
		note("the annotation "+scaleDownDisabled, advise("Remove the annotation").run(d.kubectl("", "annotate", "node", node.Name, scaleDownDisabled+"-")...))
	}
	for _, pod := range d.podsOn[node.Name] {
		if why, remedy := d.holds(pod); why != "" {
			b := note(why, remedy)
			b.pods = append(b.pods, nameOf(pod))
		}
	}
}

// holds says what kind of pod this is, if it is one that keeps its node.
func (d *drainer) holds(pod *corev1.Pod) (string, fix) {
	if routing.IsMirror(pod) || routing.IsDaemon(pod) {
		return "", fix{}
	}
	if pod.Annotations[safeToEvict] != "true" {
		if why := d.unevictable(pod); why != "" {
			return why, advise("Keep such pods off the group with a taint that they do not tolerate. If one may be evicted, say so").
				run(d.kubectl(pod.Namespace, "annotate", "pod", pod.Name, "--overwrite", safeToEvict+"=true")...)
		}
		for _, b := range d.budgetsOf(pod) {
			if b.Status.DisruptionsAllowed < 1 {
				return "pods whose PodDisruptionBudget " + nameOf(b) + " allows no disruption",
					advise("Add a replica, or loosen the budget").run(d.kubectl(b.Namespace, "edit", "poddisruptionbudget", b.Name)...)
			}
		}
	}
	if !d.canMove(pod) {
		return "pods that use no accelerator but fit no node without one", advise("Change their nodeSelector, affinity or tolerations so that other nodes can take them")
	}
	return "", fix{}
}

func (d *drainer) unevictable(pod *corev1.Pod) string {
	switch owner := metav1.GetControllerOfNoCopy(pod); {
	case pod.Annotations[safeToEvict] == "false":
		return "pods annotated " + safeToEvict + "=false"
	case owner == nil:
		return "pods with no controller"
	case !slices.Contains([]string{"ReplicaSet", "StatefulSet", "Job", "ReplicationController"}, owner.Kind) && d.skips("custom-controller-pods"):
		return "pods of a controller that the autoscaler does not know"
	case pod.Namespace == metav1.NamespaceSystem && d.skips("system-pods") && d.Budgets.Err == nil && len(d.budgetsOf(pod)) == 0:
		// From 1.35 the autoscaler gives up on sparing such a pod once it is an hour old.
		if d.autoscalerMinor(nil) >= 35 && d.now.Sub(pod.CreationTimestamp.Time) > time.Hour {
			return ""
		}
		return "kube-system pods with no PodDisruptionBudget"
	case hasLocalStorage(pod) && d.skips("local-storage"):
		return "pods with local storage"
	default:
		return ""
	}
}

// skips reports whether the autoscaler spares nodes with such pods, which it does unless told otherwise.
func (d *drainer) skips(kind string) bool {
	return len(d.autoscalers) == 0 || d.autoscalers[0].flags.Enabled("skip-nodes-with-"+kind, true)
}

func (d *drainer) budgetsOf(pod *corev1.Pod) []budget {
	var matching []budget
	for _, b := range d.budgets[pod.Namespace] {
		if b.selector.Matches(labels.Set(pod.Labels)) {
			matching = append(matching, b)
		}
	}
	return matching
}

func hasLocalStorage(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		local := v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory
		return local && !slices.Contains(strings.Split(pod.Annotations[safeLocalVolumes], ","), v.Name)
	})
}

func (d *drainer) canMove(pod *corev1.Pod) bool {
	// What is not known may have a place for the pod.
	if d.Groups.Err != nil || len(d.modelled) < len(d.groups) || d.otherAutoscaler != "" {
		return true
	}
	selector := labels.Set(pod.Spec.NodeSelector).String()
	if _, known := d.elsewhere[selector]; !known {
		selected := seeks(pod.Spec.NodeSelector, nil)
		d.elsewhere[selector] = slices.DeleteFunc(slices.Clone(d.plain), func(n *fit.Node) bool { return !selected(n) })
	}
	return slices.ContainsFunc(d.elsewhere[selector], d.cluster.Prepare(pod).Fits)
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
