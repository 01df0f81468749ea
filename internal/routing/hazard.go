package routing

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

// Hazard is a way in which a pin could strand a pod.
type Hazard string

// The hazards.
const (
	Gated          Hazard = "gated"
	NodeAutoscaler Hazard = "node_autoscaler"
	MustSpread     Hazard = "must_spread"
	NoInventory    Hazard = "no_inventory"
	NoFit          Hazard = "no_fit"
	NoReadyNode    Hazard = "no_ready_node"
)

// hazard says why it is unsafe to give the pod the decision's selector.
func hazard(pod *corev1.Pod, d *Decision, cluster *Cluster, now time.Time) (Hazard, string) {
	switch {
	case len(pod.Spec.SchedulingGates) > 0:
		return Gated, "it has scheduling gates, and whatever lifts them may add a selector of its own"
	case isNodeAutoscaler(pod):
		return NodeAutoscaler, "it is a node autoscaler, which must run for any pool to grow"
	case pod.Namespace == metav1.NamespaceSystem && mustSpread(&pod.Spec):
		return MustSpread, "it is a system pod whose replicas must be apart, which a small pool may not allow"
	case cluster.Inventory == nil || !d.Pool.Verified():
		return "", ""
	}
	inv := cluster.Inventory()
	if !inv.Fresh(now) {
		return NoInventory, "the node inventory is missing or an hour old; check that nodewake sync is running"
	}
	routed := cluster.Prepare(pod)
	routed.Add(d.NodeSelector, d.Tolerations)
	return verify(routed, pod.Namespace == metav1.NamespaceSystem, inv, d.Pool.NodeSelector)
}

func verify(pod *fit.Pod, needsReadyNode bool, inv *inventory.Inventory, selector map[string]string) (Hazard, string) {
	var asleep *inventory.Entry
	for i := range inv.Entries {
		if entry := &inv.Entries[i]; entry.Closed == "" && pod.Fits(&entry.Node) {
			if entry.Ready || !needsReadyNode {
				return "", ""
			}
			asleep = entry
		}
	}
	if asleep != nil {
		return NoReadyNode, fmt.Sprintf("it is a system pod, and %s, which could run it, has no ready node", asleep.Name)
	}

	var closest fit.Closest[string]
	for i := range inv.Entries {
		if entry := &inv.Entries[i]; entry.Closed == "" && Selects(selector, entry.Node.Labels) {
			closest.Consider(entry.Name, pod.Misfits(&entry.Node))
		}
	}
	if closest.Misfits == nil {
		return NoFit, "no node group or node has the labels " + labels.Set(selector).String()
	}
	// The reason quotes the pod and becomes an annotation, and a pod whose annotations are too long is refused.
	return NoFit, fmt.Sprintf("no group of the pool can run it; on %s it %.600s", closest.Candidate, closest.Misfits[:min(len(closest.Misfits), 3)])
}

// Selects reports whether a node with these labels belongs to the pool with this selector.
func Selects(selector, nodeLabels map[string]string) bool {
	for key, want := range selector {
		if have, ok := nodeLabels[key]; !ok || have != want {
			return false
		}
	}
	return true
}

// IsClusterAutoscaler recognises Cluster Autoscaler by the labels of its charts and examples, or by its image.
func IsClusterAutoscaler(podLabels map[string]string, spec *corev1.PodSpec) bool {
	return isApp(podLabels, "cluster-autoscaler", "aws-cluster-autoscaler") || hasImage(spec, "cluster-autoscaler")
}

// IsKarpenter recognises Karpenter's controller in the same way.
func IsKarpenter(podLabels map[string]string, spec *corev1.PodSpec) bool {
	return isApp(podLabels, "karpenter") || hasImage(spec, "karpenter/controller")
}

func isNodeAutoscaler(pod *corev1.Pod) bool {
	return IsClusterAutoscaler(pod.Labels, &pod.Spec) || IsKarpenter(pod.Labels, &pod.Spec)
}

func isApp(podLabels map[string]string, names ...string) bool {
	for _, key := range [...]string{AppLabel, "app", "k8s-app"} {
		if slices.Contains(names, podLabels[key]) {
			return true
		}
	}
	return false
}

// hasImage reports whether a container's image, less its tag or digest, ends in the name.
func hasImage(spec *corev1.PodSpec, name string) bool {
	for i := range spec.Containers {
		image, _, _ := strings.Cut(spec.Containers[i].Image, "@")
		if tag := strings.LastIndexByte(image, ':'); tag > strings.LastIndexByte(image, '/') {
			image = image[:tag]
		}
		if strings.HasSuffix(image, name) {
			return true
		}
	}
	return false
}

func mustSpread(spec *corev1.PodSpec) bool {
	return fit.HasAntiAffinity(spec) || slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
}
