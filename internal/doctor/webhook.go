package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
)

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
			advise("Find out why no replica has").run(c.kubectl("", "get", "pods", "--all-namespaces", "-l", cluster.OwnLabel)...))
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
		run(c.kubectl("", "get", "pods", "--all-namespaces", "-o", "wide", "-l", cluster.OwnLabel)...)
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
		case inv.Fresh(c.Now):
			return
		default:
			problem = "The inventory is " + duration.HumanDuration(c.Now.Sub(inv.Time)) + " old"
		}
	}
	c.report(Warning, inventory.Name, problem+", so the webhook gives pods a preference where it would pin them.",
		advise("The syncer publishes it when run with --namespace %s. Its log says what went wrong", w.Namespace).run(c.readLogs(w.Namespace, "sync")...))
}
