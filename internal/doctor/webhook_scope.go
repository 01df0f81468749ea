package doctor

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
)

// scope is the pods that an entry's selectors let through.
type scope struct {
	namespaces, pods labels.Selector
	// conditional entries have match conditions too, which may leave a pod out.
	conditional bool
}

func scopesOf(found *configuration) []scope {
	compile := func(selector *metav1.LabelSelector) labels.Selector {
		// The API server has checked the selector, and takes none to mean all.
		compiled, _ := metav1.LabelSelectorAsSelector(cmp.Or(selector, &metav1.LabelSelector{}))
		return compiled
	}
	var scopes []scope
	for i := range found.Webhooks {
		if entry := &found.Webhooks[i]; takesPods(entry) {
			scopes = append(scopes, scope{compile(entry.NamespaceSelector), compile(entry.ObjectSelector), len(entry.MatchConditions) > 0})
		}
	}
	return scopes
}

func (s scope) covers(namespaceLabels, podLabels map[string]string) bool {
	return s.namespaces.Matches(labels.Set(namespaceLabels)) && s.pods.Matches(labels.Set(podLabels))
}

// probeNamespace picks a namespace whose dry-run pod the registration sends to the webhook, the preferred ones first.
func probeNamespace(found *configuration, namespaces []*corev1.Namespace, preferred ...string) (name string, sent bool) {
	candidates := slices.Clone(preferred)
	for _, namespace := range namespaces {
		candidates = append(candidates, namespace.Name)
	}
	known, scopes := routing.Cluster{Namespaces: kube.Index(namespaces)}, scopesOf(found)
	probeLabels := map[string]string{registration.ProbeLabel: "true", routing.AppLabel: routing.OwnApp}
	for _, name := range candidates {
		covers := func(s scope) bool { return !s.conditional && s.covers(known.NamespaceLabels(name), probeLabels) }
		if name != "" && slices.ContainsFunc(scopes, covers) {
			return name, true
		}
	}
	return cmp.Or(preferred...), false
}
