package doctor

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/text"
)

func scaleDownBlocked(c *check) {
	groups := c.modelledGroups()
	idle := map[*group]int{}
	if c.has(c.Nodes.Err, c.Pods.Err) {
		d := newDrainer(c)
		for _, node := range c.Nodes.Value {
			if c.isIdleAccelerator(node) {
				c.has(c.Budgets.Err)
				idle[c.groupOf(node)]++
				d.drain(node)
			}
		}
		d.conclude()
	}
	for _, g := range groups {
		if g.Device() == "" || g.minSize() == 0 {
			continue
		}
		severity, message := Warning, fmt.Sprintf("The minimum size keeps %s up, busy or not.", text.Count(int(g.minSize()), g.Type().Name+" node"))
		if busy := len(g.Nodes) - idle[g]; c.Pods.Err == nil && busy >= int(g.minSize()) {
			severity, message = Info, message+" None of that is idle now."
		}
		remedy := c.updateGroup(advise("Unless the nodes are reserved or must be warm, let the group rest at zero"), g, "--scaling-config", "minSize=0")
		if g.Nodegroup == nil {
			remedy = remedy.run(c.onASG(g, "update-auto-scaling-group", "--min-size", "0")...)
		}
		c.reportOn(g, severity, message, remedy)
	}
}

func (f *facts) isIdleAccelerator(node *corev1.Node) bool {
	g := f.groupOf(node)
	accelerated := g != nil && g.Device() != "" || accelerator.DeviceIn(node.Status.Capacity) != ""
	// Karpenter has rules of its own.
	if !accelerated || node.Labels[autoscaler.LabelKarpenterPool] != "" || node.DeletionTimestamp != nil || g != nil && g.Deleting() {
		return false
	}
	return !slices.ContainsFunc(f.livePods(node), func(pod *corev1.Pod) bool {
		return !fit.IsDaemon(pod) && (len(pod.Spec.ResourceClaims) > 0 || accelerator.DeviceIn(fit.RequestsOf(pod).AddTo(nil)) != "")
	})
}
