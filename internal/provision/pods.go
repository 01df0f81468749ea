package provision

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/routing"
)

// claimTrouble matches what the scheduler says of claims before it looks at any node.
var claimTrouble = regexp.MustCompile(`(?i)persistentvolumeclaim|resourceclaim`)

// waitingPod is a pod of a pool that the scheduler has found no node for.
type waitingPod struct {
	*cluster.WaitingPod

	since time.Time
	// schedulerMessage says why the scheduler found no node.
	schedulerMessage string
	// obstacle is what no new node would remove.
	obstacle string
}

// waitingByPool returns the pods that the scheduler has found no node for, oldest first.
func (p *planner) waitingByPool() map[string][]*waitingPod {
	waiting := map[string][]*waitingPod{}
	for _, pod := range p.Waiting {
		condition := autoscaler.Unschedulable(pod.Object)
		if condition == nil {
			continue
		}
		if pool := p.poolOf(pod.Object); pool != nil {
			w := &waitingPod{WaitingPod: pod, since: condition.LastTransitionTime.Time, schedulerMessage: condition.Message}
			w.obstacle = p.obstacle(w)
			waiting[pool.Name] = append(waiting[pool.Name], w)
		}
	}
	return waiting
}

// poolOf returns the provisioned pool that a pod was routed to, asks for by itself, or would be routed to.
func (p *planner) poolOf(pod *corev1.Pod) *config.Pool {
	if routed := p.Config.Pool(pod.Annotations[routing.RoutedAnnotation]); routed != nil && routed.Provision != nil {
		// The pool's selector may have changed since.
		if routing.Contradiction(&pod.Spec, routed.NodeSelector) == "" {
			return routed
		}
	}
	var chosen *config.Pool
	for _, l := range p.Provisioned {
		if (chosen == nil || len(l.Config.NodeSelector) > len(chosen.NodeSelector)) && asksFor(&pod.Spec, l.Config.NodeSelector) {
			chosen = l.Config
		}
	}
	if chosen != nil {
		return chosen
	}
	if d := routing.Route(p.Config, pod, &p.Routing, p.Now); d.Outcome != routing.Untouched && d.Pool.Provision != nil {
		return d.Pool
	}
	return nil
}

// asksFor reports whether a pod's nodeSelector or required affinity names every label of a selector.
func asksFor(spec *corev1.PodSpec, selector map[string]string) bool {
	terms := ptr.Deref(fit.RequiredAffinity(spec), corev1.NodeSelector{}).NodeSelectorTerms
	for key, value := range selector {
		names := func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == key && r.Operator == corev1.NodeSelectorOpIn && slices.Contains(r.Values, value)
		}
		if spec.NodeSelector[key] != value &&
			!slices.ContainsFunc(terms, func(t corev1.NodeSelectorTerm) bool { return slices.ContainsFunc(t.MatchExpressions, names) }) {
			return false
		}
	}
	return true
}

func (p *planner) obstacle(w *waitingPod) string {
	pod := w.Object
	if p.Autoscaler.Flags.IsExpendable(pod) {
		return "the autoscaler adds no node for a pod of such low priority"
	}
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && p.Routing.VolumeClaims(pod.Namespace, claim.ClaimName) == nil {
			return fmt.Sprintf("its claim %s does not exist", claim.ClaimName)
		}
	}
	if len(pod.Spec.Volumes)+len(pod.Spec.ResourceClaims) > 0 && claimTrouble.MatchString(w.schedulerMessage) {
		return w.schedulerMessage
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		for _, term := range a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
			if term.TopologyKey == corev1.LabelHostname && err == nil && !selector.Matches(labels.Set(pod.Labels)) {
				return "it must share a node with another pod, which a new node would not have"
			}
		}
	}
	return ""
}

// keepsApart reports whether a pod may refuse to share a node with its like.
func keepsApart(spec *corev1.PodSpec) bool {
	return fit.HasAntiAffinity(spec) || slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule && c.TopologyKey == corev1.LabelHostname
	})
}
