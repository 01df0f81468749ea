package doctor

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
)

func poolsWithoutGroup(c *check) {
	if len(c.Config.Pools) == 0 {
		return
	}
	groups := c.modelledGroups()
	// A group that could not be read may belong to any pool.
	if c.NodeGroups.Err != nil || slices.ContainsFunc(c.groups, func(g *group) bool { return g.Unread() != nil }) {
		return
	}
	for i := range c.Config.Pools {
		pool := &c.Config.Pools[i]
		admitted := acceptsPodsOf(pool)
		switch served := c.anyEntry(admitted); {
		case pool.Provision != nil:
			provisionedPool(c, pool, served)
		case !served:
			unservedPool(c, pool, groups)
		case !c.builtInPools && !c.anyEntry(func(n *fit.Node) bool { return admitted(n) && offersMatch(pool, n) }):
			c.report(Warning, pool.Name,
				"No group of the pool offers a resource that the pool matches pods by, so none of its pods can run there.",
				advise("Point the nodeSelector at groups that have the device, "+
					"or declare the resource in a node-template tag on the node group"))
		}
	}
}

// acceptsPodsOf returns a test for the nodes that the pool selects, and whose taints it tolerates.
func acceptsPodsOf(pool *config.Pool) func(*fit.Node) bool {
	selected := selectedBy(pool.NodeSelector, nil)
	return func(node *fit.Node) bool { return selected(node) && repellingTaint(pool, node) == nil }
}

// selectedBy returns a test for the nodes whose labels, in one of their zones, meet a selector and an affinity.
func selectedBy(selector map[string]string, affinity *corev1.Affinity) func(*fit.Node) bool {
	tolerant := corev1.PodSpec{
		NodeSelector: selector, Affinity: affinity, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
	}
	return fit.NewPod(&corev1.Pod{Spec: tolerant}).Suits
}

func repellingTaint(pool *config.Pool, node *fit.Node) *corev1.Taint {
	for i := range node.Taints {
		taint := &node.Taints[i]
		// EKS lets a pod that asks for a device tolerate the taint of the same name.
		byDevice := taint.Effect == corev1.TaintEffectNoSchedule && fit.IsExtended(corev1.ResourceName(taint.Key)) &&
			slices.ContainsFunc(pool.Match, func(m config.Match) bool { return m.Resources.Match(taint.Key) })
		if !byDevice && fit.Repels(taint, pool.Tolerations) {
			return taint
		}
	}
	return nil
}

// offersMatch reports whether some pod that the pool matches could find its resource on the node.
func offersMatch(pool *config.Pool, node *fit.Node) bool {
	return len(pool.Match) == 0 || slices.ContainsFunc(pool.Match, func(m config.Match) bool {
		for name := range node.Allocatable {
			if m.Resources.Match(string(name)) {
				return true
			}
		}
		return m.Resources == nil
	})
}

func provisionedPool(c *check, pool *config.Pool, served bool) {
	severity := Error
	if served {
		severity = Warning
	}
	showPlan := c.nodewakeWithProfile("provision", "--dry-run")
	var refusal error
	if at := slices.IndexFunc(c.Provisioned, func(p *catalog.Pool) bool { return p.Config == pool }); at >= 0 {
		refusal = c.Provisioned[at].Err
	}
	switch _, unread := errors.AsType[*cloud.CallError](refusal); {
	case unread:
		c.canRead(refusal)
	case refusal != nil:
		c.report(severity, pool.Name, fmt.Sprintf("The provisioner cannot make groups for the pool: %v.", refusal),
			advise("Correct the pool's provision block or the group that it copies, until this shows a plan").run(showPlan...))
	case !served:
		c.report(Info, pool.Name, "The pool has no group yet. The provisioner creates them.",
			advise("Keep the provisioner running. This shows its plan").run(showPlan...))
	}
}

func unservedPool(c *check, pool *config.Pool, groups []*group) {
	message := "No node group has the labels " + labels.Set(pool.NodeSelector).String() + "."
	if len(pool.NodeSelector) == 0 {
		message = "No node group can get nodes."
	}
	remedy := advise("Label a group or correct the pool's nodeSelector. This prints pools that fit your groups").
		run(c.nodewakeWithProfile("init")...)
	selected := selectedBy(pool.NodeSelector, nil)
	for _, g := range slices.Backward(groups) {
		if !selected(&g.Node) {
			continue
		}
		switch taint := repellingTaint(pool, &g.Node); {
		case taint != nil && autoscaler.IsKnownStartupTaint(taint.Key, c.Autoscaler.Flags):
			message = fmt.Sprintf("The pool selects %s, whose nodes keep the start-up taint %s.", g.Name, taint.ToString())
			remedy = advise("Repair the agent that should remove the taint. Pods must not tolerate it")
		case taint != nil:
			message = fmt.Sprintf("The pool selects %s, but does not tolerate its taint %s.", g.Name, taint.ToString())
			remedy = advise("Add to the pool's tolerations: {key: %q, value: %q, effect: %s}", taint.Key, taint.Value, taint.Effect)
		default:
			message = fmt.Sprintf("The pool selects %s, but %s.", g.Name, g.Closed())
			remedy = c.resizeGroup(advise("Raise the group's maximum size"), g, maxSize, 1)
		}
	}

	severity := Warning
	switch {
	case c.builtInPools:
		severity = Info
		message += " The pool is a built-in default and only a preference, so no pod waits for it."
	case !c.canRead(c.Nodes.Err):
		message += " Nodes outside the groups may serve it."
	case c.otherAutoscaler != "":
		severity = Info
		message += fmt.Sprintf(" %s may make such nodes, but has none now.", c.otherAutoscaler)
	case pool.Placement == config.Required && c.Config.Mode == config.Enforce:
		severity = Error
	}
	c.report(severity, pool.Name, message, remedy)
}
