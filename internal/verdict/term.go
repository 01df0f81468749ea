package verdict

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/workload"
)

// term is an affinity term that can be matched exactly.
type term struct {
	fit.Term

	pods, namespaces labels.Selector
}

func newTerm(rule corev1.PodAffinityTerm, owner *corev1.Pod) term {
	return term{
		Term: fit.Term{PodAffinityTerm: rule, Namespace: owner.Namespace},
		pods: selectorWith(rule.LabelSelector, rule.MatchLabelKeys, owner), namespaces: selectorWith(rule.NamespaceSelector, nil, owner),
	}
}

// selectorWith adds the owner's values of the keys. A malformed selector selects nothing.
func selectorWith(given *metav1.LabelSelector, keys []string, owner *corev1.Pod) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(given)
	if err != nil {
		return labels.Nothing()
	}
	for _, key := range keys {
		// A template lacks labels such as pod-template-hash. Its pods get a value that no running pod has.
		if value, ok := owner.Labels[key]; ok || owner.UID == "" {
			requirements, _ := labels.SelectorFromValidatedSet(labels.Set{key: value}).Requirements()
			selector = selector.Add(requirements...)
		}
	}
	return selector
}

func (q *inquiry) selects(t *term, pod fit.PodIdentity) bool {
	if !t.pods.Matches(labels.Set(pod.Labels)) {
		return false
	}
	if t.NamespaceSelector == nil && len(t.Namespaces) == 0 {
		return pod.Namespace == t.Namespace
	}
	return slices.Contains(t.Namespaces, pod.Namespace) ||
		t.NamespaceSelector != nil && (t.namespaces.Empty() || t.namespaces.Matches(labels.Set(q.Routing.NamespaceLabels(pod.Namespace))))
}

func (q *inquiry) allSelect(terms []term, pod fit.PodIdentity) bool {
	return len(terms) > 0 && !slices.ContainsFunc(terms, func(t term) bool { return !q.selects(&t, pod) })
}

// replaces reports whether a running pod comes from the workload whose template is judged, and so would make way for it.
func (q *inquiry) replaces(pod *corev1.Pod) bool {
	if q.exists || pod.Namespace != q.object.Namespace {
		return false
	}
	_, name := workload.Of(pod)
	return name == q.object.Name
}
