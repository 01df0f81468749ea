package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
)

// Webhook is what could be found out about the webhook.
type Webhook struct {
	// Named is the registration that was asked for, and Namespace is nodewake's own. Either may be empty.
	Named, Namespace string
	// Registration holds nil if there is none.
	Registration cluster.Read[*admissionv1.MutatingWebhookConfiguration]
	// ByPath is set if only its path suggests that the registration is nodewake's.
	ByPath bool
	// Probe is what became of the dry-run pod, and ProbeSent whether the registration is sure to cover that pod.
	Probe     error
	ProbeSent bool
	// Secret and Inventory hold nil if there is none. They are read only for a webhook that registers itself.
	Secret    cluster.Read[*corev1.Secret]
	Inventory cluster.Read[*corev1.ConfigMap]
}

// selfRegistered reports whether the webhook wrote the registration's entries, and its namespace is known.
func (w *Webhook) selfRegistered() bool {
	return w.Namespace != "" && registration.IsSelfWritten(w.Registration.Value)
}

// find looks for the registration, and by it for nodewake's namespace.
func (w *Webhook) find(ctx context.Context, client *kube.Client) {
	all, err := kube.WebhookConfigurations.List(ctx, client)
	found, byPath := findRegistration(all, w.Named)
	if w.Registration, w.ByPath = cluster.ReadOf(found, err), byPath; found != nil {
		w.Namespace = cmp.Or(w.Namespace, registration.OwnNamespace(found))
	}
}

// inspect sends the dry-run pod, and reads the objects that the webhook depends on.
func (w *Webhook) inspect(ctx context.Context, client *kube.Client, namespaces []*corev1.Namespace) {
	found := w.Registration.Value
	if found == nil || len(found.Webhooks) == 0 {
		return
	}
	var probeIn string
	probeIn, w.ProbeSent = probeNamespace(found, namespaces, w.Namespace, client.Namespace)
	w.Probe = registration.Probe(ctx, client, probeIn)
	if w.selfRegistered() {
		w.Secret = ifAny(kube.Secrets.Get(ctx, client, w.Namespace, registration.SecretName(found.Name)))
		w.Inventory = ifAny(kube.ConfigMaps.Get(ctx, client, w.Namespace, inventory.Name))
	}
}

func ifAny[T any](object *T, err error) cluster.Read[*T] {
	if apierrors.IsNotFound(err) {
		return cluster.Read[*T]{}
	}
	return cluster.ReadOf(object, err)
}

// findRegistration goes by the name if one is given, then by the chart's label, the word nodewake, and the path.
func findRegistration(all []*admissionv1.MutatingWebhookConfiguration, name string) (found *admissionv1.MutatingWebhookConfiguration, byPath bool) {
	type configuration = admissionv1.MutatingWebhookConfiguration
	first := func(test func(*configuration) bool) *configuration {
		if at := slices.IndexFunc(all, test); at >= 0 {
			return all[at]
		}
		return nil
	}
	if name != "" {
		return first(func(c *configuration) bool { return c.Name == name }), false
	}
	found = cmp.Or(
		first(func(c *configuration) bool { return c.Labels[routing.AppLabel] == routing.OwnApp }),
		first(func(c *configuration) bool {
			return strings.Contains(c.Name, routing.OwnApp) ||
				slices.ContainsFunc(c.Webhooks, func(e admissionv1.MutatingWebhook) bool { return strings.Contains(e.Name+address(&e), routing.OwnApp) })
		}))
	if found != nil {
		return found, false
	}
	found = first(func(c *configuration) bool { return slices.ContainsFunc(c.Webhooks, hasOurPath) })
	return found, found != nil
}

func address(entry *admissionv1.MutatingWebhook) string {
	if service := entry.ClientConfig.Service; service != nil {
		return service.Name + "." + service.Namespace + ptr.Deref(service.Path, "")
	}
	return ptr.Deref(entry.ClientConfig.URL, "")
}

// hasOurPath leaves out the webhooks of EKS, such as that for pod identity, which use the same path.
func hasOurPath(entry admissionv1.MutatingWebhook) bool {
	fromAWS := strings.HasSuffix(entry.Name, ".amazonaws.com") || strings.HasSuffix(entry.Name, ".k8s.aws")
	return !fromAWS && strings.HasSuffix(address(&entry), registration.Path) && takesPods(&entry)
}

func takesPods(entry *admissionv1.MutatingWebhook) bool {
	return slices.ContainsFunc(entry.Rules, func(r admissionv1.RuleWithOperations) bool {
		return slices.Contains(r.Resources, "pods") || slices.Contains(r.Resources, "*")
	})
}

// scope is the pods that an entry's selectors let through.
type scope struct {
	namespaces, pods labels.Selector
	// conditional entries have match conditions too, which may turn a pod away.
	conditional bool
}

func scopesOf(configuration *admissionv1.MutatingWebhookConfiguration) []scope {
	compile := func(selector *metav1.LabelSelector) labels.Selector {
		// The API server has checked the selector, and takes none to mean all.
		compiled, _ := metav1.LabelSelectorAsSelector(cmp.Or(selector, &metav1.LabelSelector{}))
		return compiled
	}
	var scopes []scope
	for i := range configuration.Webhooks {
		if entry := &configuration.Webhooks[i]; takesPods(entry) {
			scopes = append(scopes, scope{compile(entry.NamespaceSelector), compile(entry.ObjectSelector), len(entry.MatchConditions) > 0})
		}
	}
	return scopes
}

func (s scope) covers(namespaceLabels, podLabels map[string]string) bool {
	return s.namespaces.Matches(labels.Set(namespaceLabels)) && s.pods.Matches(labels.Set(podLabels))
}

// probeNamespace picks a namespace whose dry-run pod the registration sends to the webhook, the preferred ones first.
func probeNamespace(configuration *admissionv1.MutatingWebhookConfiguration, namespaces []*corev1.Namespace, preferred ...string) (name string, sent bool) {
	candidates := slices.Clone(preferred)
	for _, namespace := range namespaces {
		candidates = append(candidates, namespace.Name)
	}
	known, scopes := routing.Cluster{Namespaces: kube.Index(namespaces)}, scopesOf(configuration)
	probeLabels := map[string]string{registration.ProbeLabel: "true", routing.AppLabel: routing.OwnApp}
	for _, name := range candidates {
		if name != "" && slices.ContainsFunc(scopes, func(s scope) bool { return !s.conditional && s.covers(known.NamespaceLabels(name), probeLabels) }) {
			return name, true
		}
	}
	return cmp.Or(preferred...), false
}
