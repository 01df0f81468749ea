package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/kube"
)

// autoscalerSubject is for a finding that is not about one Deployment.
const autoscalerSubject = "cluster-autoscaler"

func readAutoscaler(ctx context.Context, source *cluster.Source, s *cluster.Snapshot, d *Details) {
	d.AutoscalerLease = readKube(ctx, source, func(ctx context.Context, client kubernetes.Interface) ([]kube.Holder, error) {
		return kube.Lease{Name: autoscaler.LeaseName}.Holders(ctx, client)
	})
	usesPriorities := func(a autoscaler.Deployment) bool { return slices.Contains(expandersOf(a.Flags), "priority") }
	if slices.ContainsFunc(s.Autoscaler.Deployments, usesPriorities) {
		d.Priorities = readKube(ctx, source, kube.ConfigMaps.Named(prioritiesName).List)
	}
}

func autoscalerSetup(c *check) {
	if status := c.Autoscaler.Status; status != nil && status.ClusterUnhealthy {
		c.report(Error, autoscalerSubject, "The autoscaler has stopped scaling, because too many nodes are unready.",
			advise("Repair or remove those nodes. A node with the label %s and no GPU counts as unready", autoscaler.LabelAccelerator).
				run(c.kubectl("", "get", "nodes", "-L", autoscaler.LabelAccelerator)...))
	}
	checkLeaders(c)
	checkSteering(c)
	if !c.canRead(c.Deployments.Err) {
		return
	}
	if len(c.Autoscaler.Deployments) == 0 {
		reportNoDeployment(c)
	}
	for i := range c.Autoscaler.Deployments {
		a := &c.Autoscaler.Deployments[i]
		checkRollout(c, a)
		checkVersion(c, a)
		checkFlags(c, a)
		checkExpanders(c, a)
		checkWakeFlags(c, a)
		checkIdleFlags(c, a)
		groups := c.modelledGroups()
		checkDiscovery(c, a)
		checkNodeCache(c, a, groups)
		checkStartupTaints(c, a, groups)
		checkBalancing(c, a, groups)
	}
}

func reportNoDeployment(c *check) {
	runs := func(p *corev1.Pod) bool { return autoscaler.IsClusterAutoscaler(p.Labels, &p.Spec) }
	switch {
	case len(c.AutoscalerLease.Value) > 0 || c.Autoscaler.Status != nil || slices.ContainsFunc(c.Pods.Value, runs):
		c.report(Info, autoscalerSubject,
			"Cluster Autoscaler runs, but not as a Deployment of this cluster, so its version and flags were not checked.",
			advise("Check that it has the cluster's minor version and %s", discoveryFlag(c.Cluster)))
	case c.otherAutoscaler != "":
		c.report(Info, autoscalerSubject,
			"Found no Cluster Autoscaler. "+c.otherAutoscaler+" makes nodes of its own, and does not scale node groups.",
			advise("If node groups should scale too, set autoscaler.enabled=true in nodewake's chart"))
	default:
		c.canRead(c.AutoscalerLease.Err)
		c.report(Warning, autoscalerSubject,
			"Found no Cluster Autoscaler. Unless one runs outside the cluster, no group wakes or goes back to zero.",
			advise("Install it, for example with autoscaler.enabled=true in nodewake's chart"))
	}
}

func discoveryFlag(cluster string) string {
	return "--node-group-auto-discovery=asg:tag=" + strings.Join(autoscaler.DiscoveryTags(cmp.Or(cluster, "CLUSTER")), ",")
}

func (t Target) editAutoscaler(a *autoscaler.Deployment, change string) fix {
	return advise("%s, in its chart or with", change).run(t.kubectl(a.Namespace, "edit", "deployment", a.Name)...)
}

func checkRollout(c *check, a *autoscaler.Deployment) {
	switch {
	case a.Stopped():
		c.report(Error, a.Name, "The autoscaler is scaled to zero.",
			advise("Start it").run(c.kubectl(a.Namespace, "scale", "deployment", a.Name, "--replicas", "1")...))
	case a.Unavailable():
		c.report(Error, a.Name, "No pod of the autoscaler is available.",
			advise("Find out why from its pod's events and its log").run(c.kubectl(a.Namespace, "logs", "deployment/"+a.Name)...))
	}
}

func checkVersion(c *check, a *autoscaler.Deployment) {
	c.canRead(c.EKS.Err)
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

func checkDiscovery(c *check, a *autoscaler.Deployment) {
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
