package doctor

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

func multiZoneGroups(c *check) {
	groups := slices.DeleteFunc(slices.Clone(c.modelledGroups()), func(g *group) bool { return len(g.Zones) < 2 })
	if len(groups) == 0 {
		return
	}
	c.canRead(c.Pods.Err, c.VolumeClaims.Err, c.Volumes.Err)
	// These pods fit no node that the autoscaler expects from any group.
	wakeNothing := slices.DeleteFunc(slices.Clone(c.pending), func(p *cluster.WaitingPod) bool {
		return slices.ContainsFunc(c.entries(), func(e inventory.Entry) bool { return e.Template != nil && p.Fits(e.Template) })
	})
	for _, g := range groups {
		severity := Info
		message := fmt.Sprintf("The group spans %s, and the autoscaler cannot choose among them. "+
			"A pod with a zonal volume may get a node in the wrong zone, or none.", strings.Join(fit.ZoneNames(g.Zones), ", "))
		if waiting := inWrongZone(g, wakeNothing, c.Daemons); len(waiting) > 0 {
			severity, message = Error, message+" That keeps "+listNames(waiting)+" waiting now."
		} else if tied := c.tiedToZones(g); len(tied) > 0 && g.scales() {
			severity, message = Warning, message+" It runs such pods: "+listNames(tied)+"."
		}

		remedy := advise("For pods with volumes or long jobs, use one group for each zone; a pool's provision setting creates them")
		if !g.suspends("AZRebalance") {
			message += " AZRebalance is active, and ends nodes without regard to disruption budgets."
			// EKS relies on the process when it upgrades a managed group.
			if g.Nodegroup == nil {
				remedy = advise("%s. Until then, suspend rebalancing", remedy.advice).
					run(c.onASG(g, "suspend-processes", "--scaling-processes", "AZRebalance")...)
			}
		}
		c.reportOn(g, severity, message, remedy)
	}
}

// inWrongZone names the pods that an empty group would wake for if another of its zones were the first.
func inWrongZone(g *group, pods []*cluster.WaitingPod, daemons []*fit.Pod) []string {
	if !g.empty() {
		return nil
	}
	var names []string
	seen := g.AsAutoscalerSees(g.Tags)
	for _, zone := range g.Zones[1:] {
		seen.Zone = zone.Name
		template := seen.Template().WithDaemons(daemons)
		for _, pod := range pods {
			if pod.Fits(&template) {
				names = append(names, pod.Name())
			}
		}
	}
	return names
}

// tiedToZones names the pods on a group's nodes that mount a zonal volume.
func (f *facts) tiedToZones(g *group) []string {
	var names []string
	for _, node := range g.Nodes {
		for _, pod := range f.livePods(node) {
			if !fit.IsDaemon(pod) && slices.ContainsFunc(f.Routing.BoundVolumes(pod), isZonal) {
				names = append(names, nameOf(pod))
			}
		}
	}
	return names
}

func isZonal(volume fit.Volume) bool {
	return volume.Affinity != nil && slices.ContainsFunc(volume.Affinity.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return fit.IsZoneLabel(r.Key) })
	})
}
