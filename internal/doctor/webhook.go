package doctor

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/util/cert"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
	"github.com/nodewake/nodewake/webhook/registration"
)

// nearExpiry is how early a certificate that nothing renews is reported.
const nearExpiry = 30 * 24 * time.Hour

func webhookSetup(c *check) {
	w := &c.Webhook
	if len(c.Config.Pools) == 0 && w.Registration.Value == nil && w.Named == "" || !c.has(w.Registration.Err) {
		return
	}
	switch found := w.Registration.Value; {
	case found == nil && w.Named != "":
		c.report(Error, w.Named, "There is no MutatingWebhookConfiguration of this name, so no pod is routed.",
			advise("Install the chart, or correct --webhook-configuration").run(c.kubectl("", "get", "mutatingwebhookconfigurations")...))
	case found == nil, w.ByPath && w.Probe != nil:
		unregistered(c, found)
	case len(found.Webhooks) == 0:
		c.report(Error, found.Name, "The registration has no entries, so no pod is routed. The webhook writes them once it can serve.",
			advise("Find out why no replica has").run(c.kubectl("", "get", "pods", "--all-namespaces", "-l", kube.OwnLabel)...))
	default:
		judgeProbe(c, found)
		judgeCertificates(c, found)
		judgeInventory(c)
		slippedPods(c, found)
	}
}

// unregistered takes the registration, if any, that has the webhook's path and did not answer as the webhook would.
func unregistered(c *check, lookalike *admissionv1.MutatingWebhookConfiguration) {
	// The syncer is of use by itself, so this is no error.
	severity, subject, message := Warning, routing.OwnApp, "The webhook is not registered, so no pod is routed to a pool."
	if c.builtInPools {
		severity = Info
	}
	if lookalike != nil {
		subject = lookalike.Name
		message = "Found no registration that leads to the webhook. This one has its path, but a dry-run pod did not prove it to be nodewake's."
	}
	c.report(severity, subject, message, advise("Install the chart, or name a registration of your own with --webhook-configuration"))
}

func judgeProbe(c *check, found *admissionv1.MutatingWebhookConfiguration) {
	err := c.Webhook.Probe
	remedy := advise("See that a replica is ready, and that security groups and network policies let the control plane reach its port").
		run(c.kubectl("", "get", "pods", "--all-namespaces", "-o", "wide", "-l", kube.OwnLabel)...)
	// An entry that fails closed turns the failed call into a refusal, which names the entry.
	refused := err != nil && slices.ContainsFunc(found.Webhooks, func(e admissionv1.MutatingWebhook) bool {
		return strings.Contains(err.Error(), fmt.Sprintf("failed calling webhook %q", e.Name))
	})
	switch unreached := errors.Is(err, registration.ErrUnreached); {
	case refused:
		c.report(Error, found.Name, fmt.Sprintf("The API server cannot reach the webhook, and refuses pods: %v.", err), remedy)
	case unreached && c.Webhook.ProbeSent:
		c.report(Error, found.Name, "The API server cannot reach the webhook: a dry-run pod came back unreviewed, as every pod now does.", remedy)
	case unreached:
		c.report(Info, found.Name, "The registration's selectors or conditions leave out the dry-run pod, so it is not known whether the webhook is reached.",
			advise("Add an entry for pods with the label nodewake.io/probe, or let the webhook write its entries with --webhook-configuration"))
	default:
		c.has(err)
	}
}

// longestLived returns the certificate that outlasts the others, or nil.
func longestLived(pem []byte) *x509.Certificate {
	certificates, err := cert.ParseCertsPEM(pem)
	if err != nil {
		return nil
	}
	return slices.MaxFunc(certificates, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

func judgeCertificates(c *check, found *admissionv1.MutatingWebhookConfiguration) {
	w := &c.Webhook
	c.has(w.Secret.Err)
	remedy := advise("Issue a new certificate and put its CA in the caBundle, or let the webhook do both with --certs self-signed")
	var leaf *x509.Certificate
	if secret := w.Secret.Value; secret != nil {
		remedy = advise("It should be renewed with a third of its life left. The webhook's log says what went wrong").run(c.readLogs(w.Namespace, "webhook")...)
		if chain, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey]); err == nil {
			leaf = chain[0]
			judgeExpiry(c, secret.Name, "serving certificate", leaf, remedy)
		}
	}
	if ca := longestLived(found.Webhooks[0].ClientConfig.CABundle); ca != nil && !ca.Equal(leaf) {
		judgeExpiry(c, found.Name, "certificate in the registration's caBundle", ca, remedy)
	}
}

func judgeExpiry(c *check, subject, what string, certificate *x509.Certificate, remedy fix) {
	left, life := certificate.NotAfter.Sub(c.now), certificate.NotAfter.Sub(certificate.NotBefore)
	// A short-lived certificate is in order for as long as its renewal is not overdue.
	awaitsRenewal := c.Webhook.Secret.Value != nil && left > life/4
	switch {
	case left <= 0:
		c.report(Error, subject, fmt.Sprintf("The %s expired %s ago.", what, duration.HumanDuration(-left)), remedy)
	case left < nearExpiry && !awaitsRenewal:
		c.report(Warning, subject, fmt.Sprintf("The %s expires in %s.", what, duration.HumanDuration(left)), remedy)
	}
}

func judgeInventory(c *check) {
	w := &c.Webhook
	verifies := slices.ContainsFunc(c.Config.Pools, func(p config.Pool) bool {
		return p.Placement == config.Required && p.Verified() && len(p.NodeSelector) > 0
	})
	if !verifies || !w.selfRegistered() || !c.has(w.Inventory.Err) {
		return
	}
	problem := "There is no inventory"
	if w.Inventory.Value != nil {
		switch inv, err := inventory.Decode(w.Inventory.Value); {
		case err != nil:
			problem = err.Error()
		case inv.Fresh(c.now):
			return
		default:
			problem = "The inventory is " + duration.HumanDuration(c.now.Sub(inv.Time)) + " old"
		}
	}
	c.report(Warning, inventory.Name, problem+", so the webhook gives pods a preference where it would pin them.",
		advise("The syncer publishes it when run with --namespace %s. Its log says what went wrong", w.Namespace).run(c.readLogs(w.Namespace, "sync")...))
}

// slippedPods finds the pods that routing would change, that had no review, and that are not on their pool's nodes.
func slippedPods(c *check, found *admissionv1.MutatingWebhookConfiguration) {
	if c.Config.Mode == config.Audit || !c.has(c.Pods.Err, c.Namespaces.Err, c.Nodes.Err) {
		return
	}
	c.has(c.DeviceClaims.Err, c.DeviceClaimTemplates.Err)
	scopes, nodes := scopesOf(found), kube.Index(c.Nodes.Value)
	for pool, pods := range c.routed {
		var since, before []routedPod
		for _, pod := range pods {
			node := nodes("", pod.Spec.NodeName)
			switch {
			case !pod.lacksPlacement && !pod.lacksTolerations, metav1.HasAnnotation(pod.ObjectMeta, routing.RoutedAnnotation):
			case node != nil && routing.Selects(pool.NodeSelector, node.Labels):
			case !slices.ContainsFunc(scopes, func(s scope) bool { return s.covers(c.cluster.NamespaceLabels(pod.Namespace), pod.Labels) }):
			case pod.CreationTimestamp.Before(&found.CreationTimestamp), metav1.HasAnnotation(pod.ObjectMeta, routing.WouldRouteAnnotation):
				before = append(before, pod)
			default:
				since = append(since, pod)
			}
		}
		severity := Warning
		if pool.Placement == config.Preferred && !slices.ContainsFunc(since, routedPod.stuck) {
			severity = Info
		}
		reportUnrouted(c, severity, pool, since, "slipped through unrouted, while the webhook was away or before the pool was added")
		reportUnrouted(c, Info, pool, before, "started before routing did")
	}
}

func (p routedPod) stuck() bool { return p.lacksTolerations && kube.AwaitsNode(p.Pod) }

func reportUnrouted(c *check, severity Severity, pool *config.Pool, pods []routedPod, how string) {
	if len(pods) == 0 {
		return
	}
	names := make([]string, len(pods))
	remedy := advise("Only a new pod can be routed, so create each one again")
	for i, pod := range slices.Backward(pods) {
		names[i] = nameOf(pod)
		// Deleting a pod that nothing brings back would lose it, and deleting a Job's would lose its work.
		if owner := cmp.Or(metav1.GetControllerOfNoCopy(pod), &metav1.OwnerReference{}); owner.Kind == "ReplicaSet" {
			remedy = advise("Only a new pod can be routed, so restart them when it suits").run(c.kubectl(pod.Namespace, "delete", "pod", pod.Name)...)
		}
	}
	c.report(severity, pool.Name, fmt.Sprintf("%s of the pool %s: %s.", text.Count(len(pods), "pod"), how, some(names)), remedy)
}
