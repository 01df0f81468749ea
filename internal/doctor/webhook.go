package doctor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
)

func webhookSetup(c *check) {
	w := &c.Webhook
	if len(c.Config.Pools) == 0 && w.Registration.Value == nil && w.Named == "" || !c.canRead(w.Registration.Err) {
		return
	}
	switch found := w.Registration.Value; {
	case found == nil && w.Named != "":
		c.report(Error, w.Named, "There is no MutatingWebhookConfiguration of this name, so no pod is routed.",
			advise("Install the chart, or correct --webhook-configuration").run(c.kubectl("", "get", "mutatingwebhookconfigurations")...))
	case found == nil, w.ByPath && w.Probe != nil:
		reportUnregistered(c, found)
	case len(found.Webhooks) == 0:
		c.report(Error, found.Name, "The registration has no entries, so no pod is routed. The webhook writes them once it can serve.",
			advise("Find out why no replica is ready").run(c.kubectl("", "get", "pods", "--all-namespaces", "-l", cluster.OwnLabel)...))
	default:
		checkProbe(c, found)
		checkCertificates(c, found)
		checkInventory(c)
		checkUnroutedPods(c, found)
	}
}

// reportUnregistered takes the registration, if any, that has the webhook's path but did not answer as the webhook would.
func reportUnregistered(c *check, samePath *configuration) {
	// The syncer is useful by itself, so this is no error.
	severity, subject, message := Warning, routing.OwnApp, "The webhook is not registered, so no pod is routed to a pool."
	if c.builtInPools {
		severity = Info
	}
	if samePath != nil {
		subject = samePath.Name
		message = "Found no registration that leads to the webhook. This one has its path, but a dry-run pod did not prove it to be nodewake's."
	}
	c.report(severity, subject, message, advise("Install the chart, or name a registration of your own with --webhook-configuration"))
}

func checkProbe(c *check, found *configuration) {
	switch w := &c.Webhook; {
	case w.refusesPods():
		reportUnreachable(c, fmt.Sprintf("The API server cannot reach the webhook, and refuses pods: %s.", text.Clause(w.Probe.Error())))
	case w.unreachable():
		reportUnreachable(c, "The API server cannot reach the webhook, so no pod is routed.")
	case errors.Is(w.Probe, registration.ErrUnreached):
		c.report(Info, found.Name,
			"The registration's selectors or conditions leave out the dry-run pod, so it is not known whether the webhook is reached.",
			advise("Add an entry for pods with the label nodewake.io/probe, or let the webhook write its entries with --webhook-configuration"))
	default:
		c.canRead(w.Probe)
	}
}

func checkInventory(c *check) {
	w := &c.Webhook
	verifies := slices.ContainsFunc(c.Config.Pools, func(p config.Pool) bool {
		return p.Placement == config.Required && p.Verified() && len(p.NodeSelector) > 0
	})
	if !verifies || !w.selfRegistered() || !c.canRead(w.Inventory.Err) {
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
			problem = "The inventory is " + text.Age(inv.Time, c.Now) + " old"
		}
	}
	c.report(Warning, inventory.Name, problem+", so the webhook gives pods a preference where it would pin them.",
		advise("The syncer publishes it when run with --namespace %s. Its log says what went wrong", w.Namespace).
			run(c.readLogs(w.Namespace, "sync")...))
}
