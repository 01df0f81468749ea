package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
)

type configuration = admissionv1.MutatingWebhookConfiguration

// Webhook is what could be found out about the webhook.
type Webhook struct {
	// Named is the registration that was asked for, and Namespace is nodewake's own. Either may be empty.
	Named, Namespace string
	// Registration holds nil if there is none.
	Registration cluster.Read[*configuration]
	// ByPath is set if only its path suggests that the registration is nodewake's.
	ByPath bool
	// Probe is the result of the dry-run pod. ProbeSent is set if the registration is sure to cover that pod.
	Probe     error
	ProbeSent bool
	// Secret and Inventory hold nil if there is none. They are read only for a webhook that registers itself.
	Secret    cluster.Read[*corev1.Secret]
	Inventory cluster.Read[*corev1.ConfigMap]
	// Network is read only if the API server cannot reach a webhook behind a Service.
	Network Network
}

// selfRegistered reports whether the webhook wrote the registration's entries, and its namespace is known.
func (w *Webhook) selfRegistered() bool {
	return w.Namespace != "" && registration.IsSelfWritten(w.Registration.Value)
}

// find looks for the registration, and by it for nodewake's namespace.
func (w *Webhook) find(ctx context.Context, source *cluster.Source) {
	all := readKube(ctx, source, kube.WebhookConfigurations.List)
	found, byPath := findRegistration(all.Value, w.Named)
	w.Registration, w.ByPath = cluster.ReadOf(found, all.Err), byPath
	if found != nil {
		w.Namespace = cmp.Or(w.Namespace, registration.OwnNamespace(found))
	}
}

// readWebhook sends the dry-run pod, and reads the objects that the webhook depends on.
func readWebhook(ctx context.Context, source *cluster.Source, s *cluster.Snapshot, d *Details) {
	w, client := &d.Webhook, source.Kube.Value
	found := w.Registration.Value
	if found == nil || len(found.Webhooks) == 0 {
		return
	}
	var probeIn string
	probeIn, w.ProbeSent = probeNamespace(found, s.Namespaces.Value, w.Namespace, client.Namespace)
	w.Probe = registration.Probe(ctx, client, probeIn)
	if w.selfRegistered() {
		w.Secret = readIfExists(kube.Secrets.Get(ctx, client, w.Namespace, registration.SecretName(found.Name)))
		w.Inventory = readIfExists(kube.ConfigMaps.Get(ctx, client, w.Namespace, inventory.Name))
	}
	if service := w.clientConfig().Service; service != nil && w.unreachable() && !w.ByPath {
		w.Network.read(ctx, source, s, service)
	}
}

// clientConfig says where the API server sends pods. The registration must have an entry.
func (w *Webhook) clientConfig() *admissionv1.WebhookClientConfig {
	entries := w.Registration.Value.Webhooks
	return &entries[max(slices.IndexFunc(entries, func(e admissionv1.MutatingWebhook) bool { return takesPods(&e) }), 0)].ClientConfig
}

// unreachable reports whether the dry-run pod has shown that the API server cannot reach the webhook.
func (w *Webhook) unreachable() bool {
	return w.refusesPods() || w.ProbeSent && errors.Is(w.Probe, registration.ErrUnreached)
}

// refusesPods reports whether an entry that fails closed refused the dry-run pod. The API server says so only in its message.
func (w *Webhook) refusesPods() bool {
	return w.Probe != nil && slices.ContainsFunc(w.Registration.Value.Webhooks, func(e admissionv1.MutatingWebhook) bool {
		return strings.Contains(w.Probe.Error(), fmt.Sprintf("failed calling webhook %q", e.Name))
	})
}

func readIfExists[T any](object *T, err error) cluster.Read[*T] {
	if apierrors.IsNotFound(err) {
		return cluster.Read[*T]{}
	}
	return cluster.ReadOf(object, err)
}

// findRegistration goes by the name if one is given, then by the chart's label, the word nodewake, and the path.
func findRegistration(all []*configuration, name string) (found *configuration, byPath bool) {
	mentionsNodewake := func(e admissionv1.MutatingWebhook) bool { return strings.Contains(e.Name+address(&e), routing.OwnApp) }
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
			return strings.Contains(c.Name, routing.OwnApp) || slices.ContainsFunc(c.Webhooks, mentionsNodewake)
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
