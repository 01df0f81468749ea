package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
)

func autoscalerSetup(c *check) {
	judgeLeaders(c)
	judgeSteering(c)
	if !c.has(c.Deployments.Err) {
		return
	}
	if len(c.Autoscaler.Deployments) == 0 {
		absentAutoscaler(c)
	}
	for i := range c.Autoscaler.Deployments {
		a := &c.Autoscaler.Deployments[i]
		judgeRollout(c, a)
		judgeVersion(c, a)
		judgeFlags(c, a)
		judgeWakeFlags(c, a)
		judgeIdleFlags(c, a)
		groups := c.modelledGroups()
		judgeDiscovery(c, a)
		judgeNodeCache(c, a, groups)
		judgeStartupTaints(c, a, groups)
		judgeBalancing(c, a, groups)
	}
}

func absentAutoscaler(c *check) {
	const subject = "cluster-autoscaler"
	runs := func(p *corev1.Pod) bool { return autoscaler.IsClusterAutoscaler(p.Labels, &p.Spec) }
	switch {
	case len(c.AutoscalerLease.Value) > 0 || c.Autoscaler.Status != nil || slices.ContainsFunc(c.Pods.Value, runs):
		c.report(Info, subject,
			"Cluster Autoscaler runs, but not as a Deployment of this cluster, so its version and flags were not checked.",
			advise("Check that it has the cluster's minor version and %s", discoveryFlag(c.Cluster)))
	case c.otherAutoscaler != "":
		c.report(Info, subject, "Found no Cluster Autoscaler. "+c.otherAutoscaler+" makes nodes of its own, and does not scale node groups.",
			advise("If node groups should scale too, set autoscaler.enabled=true in nodewake's chart"))
	default:
		c.has(c.AutoscalerLease.Err)
		c.report(Warning, subject, "Found no Cluster Autoscaler. Unless one runs outside the cluster, no group wakes or goes back to zero.",
			advise("Install it, for example with autoscaler.enabled=true in nodewake's chart"))
	}
}

func discoveryFlag(cluster string) string {
	return "--node-group-auto-discovery=asg:tag=" + strings.Join(autoscaler.DiscoveryTags(cmp.Or(cluster, "CLUSTER")), ",")
}

func (t Target) editAutoscaler(a *autoscaler.Deployment, change string) fix {
	return advise("%s, in its chart or with", change).run(t.kubectl(a.Namespace, "edit", "deployment", a.Name)...)
}

func judgeRollout(c *check, a *autoscaler.Deployment) {
	switch {
	case a.Stopped():
		c.report(Error, a.Name, "The autoscaler is scaled to zero.",
			advise("Start it").run(c.kubectl(a.Namespace, "scale", "deployment", a.Name, "--replicas", "1")...))
	case a.Unavailable():
		c.report(Error, a.Name, "No pod of the autoscaler is available.",
			advise("Find out why from its pod's events and its log").run(c.kubectl(a.Namespace, "logs", "deployment/"+a.Name)...))
	}
}

func judgeVersion(c *check, a *autoscaler.Deployment) {
	c.has(c.EKS.Err)
	switch want := c.clusterMinor(); {
	case want == 0 || want == a.Minor:
	case a.Minor == 0:
		c.report(Info, a.Name, fmt.Sprintf("The image %s names no version.", a.Image), advise("Check that it is a 1.%d release", want))
	default:
		message := fmt.Sprintf("The autoscaler is version 1.%d and the cluster 1.%d, so it may place pods differently from the scheduler.",
			a.Minor, want)
		c.report(Warning, a.Name, message, c.editAutoscaler(a, fmt.Sprintf("Use the latest v1.%d image", want)))
	}
}

func judgeFlags(c *check, a *autoscaler.Deployment) {
	report := func(severity Severity, message, change string) {
		c.report(severity, a.Name, message, c.editAutoscaler(a, change))
	}
	if provider := a.Flags.Last("cloud-provider"); provider != "" && provider != "aws" && !strings.Contains(provider, "$") {
		report(Warning, "With --cloud-provider="+provider+" the autoscaler does not read Auto Scaling groups.", "Set --cloud-provider=aws")
	}
	if !a.Flags.Enabled("scale-down-enabled", true) {
		report(Error, "With --scale-down-enabled=false no group goes back to zero.", "Remove the flag")
	}
	if !a.Flags.Enabled("scale-up-from-zero", true) {
		report(Warning, "With --scale-up-from-zero=false the autoscaler does nothing while the cluster has no ready node.", "Remove the flag")
	}
	if limit, _ := strconv.Atoi(a.Flags.Last("max-nodes-total")); limit > 0 && c.has(c.Nodes.Err) && len(c.Nodes.Value) >= limit {
		report(Error, fmt.Sprintf("The cluster has reached --max-nodes-total=%d, so no group wakes.", limit), "Raise the limit")
	}
	if expander := a.Flags.Last("expander"); expander == "random" || expander == "" && a.Minor > 0 && a.Minor < 33 {
		report(Info, "The autoscaler picks at random among the groups that fit a pod, so it may wake a far larger node than is needed.",
			"Set --expander=least-waste")
	}
}

func judgeDiscovery(c *check, a *autoscaler.Deployment) {
	hasUsualTags := func(g *group) bool { return g.ASG != nil && autoscaler.UsualDiscovery(g.ForDiscovery()).Found }
	switch {
	case len(a.Flags.DiscoverySettings()) == 0:
		c.report(Error, a.Name, "The autoscaler has neither --node-group-auto-discovery nor --nodes, so it scales no group.",
			c.editAutoscaler(a, "Add "+discoveryFlag(c.Cluster)))
	case c.flagsFindNothing(a.Flags) && slices.ContainsFunc(c.groups, hasUsualTags):
		c.report(Error, a.Name, "The autoscaler's discovery flags match none of the cluster's node groups.",
			c.editAutoscaler(a, "Set "+discoveryFlag(c.Cluster)))
	}
}

func (f *facts) flagsFindNothing(flags autoscaler.Flags) bool {
	finds := func(g *group) bool { return g.ASG != nil && flags.Discover(g.ForDiscovery()).Found }
	return flags != nil && !flags.DiscoveryUsesVariables() && !slices.ContainsFunc(f.groups, finds)
}
