package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
)

// checkLeaders reports copies of the autoscaler that share no lease, and so work at the same time.
// That is intended if each has groups of its own.
func checkLeaders(c *check) {
	const harm = "start nodes twice for one pod, and undo each other's changes"
	remedy := advise("Remove one, or give both the same --namespace and leave leader election on. " +
		"In nodewake's chart, that namespace is autoscaler.leaseNamespace")

	running := slices.DeleteFunc(slices.Clone(c.Autoscaler.Deployments), autoscaler.Deployment.Stopped)
	for i, a := range running {
		for _, b := range running[i+1:] {
			if shared := c.groupsOfBoth(a.Flags, b.Flags); len(shared) > 0 && !shareLease(a, b) {
				c.report(Error, autoscalerSubject, fmt.Sprintf("The autoscalers %s and %s share no lease, so both lead and scale %s. They %s.",
					nameOf(a), nameOf(b), listNames(shared), harm), remedy)
				return
			}
		}
	}

	// The test above is complete only if the flags of every leader could be read.
	known := slices.DeleteFunc(running, func(a autoscaler.Deployment) bool { return a.Flags.DiscoveryUsesVariables() })
	holders := c.AutoscalerLease.Value
	if len(holders) > 1 && (len(known) < len(holders) || c.NodeGroups.Err != nil) {
		var names []string
		for _, holder := range holders {
			names = append(names, holder.String())
		}
		c.report(Warning, autoscalerSubject, fmt.Sprintf("%d autoscalers lead at once: %s. If they find the same groups, they %s.",
			len(holders), listNames(names), harm), remedy)
	}
}

func (f *facts) groupsOfBoth(a, b autoscaler.Flags) []string {
	var names []string
	for _, g := range f.groups {
		if g.ASG != nil && a.Discover(g.ForDiscovery()).Found && b.Discover(g.ForDiscovery()).Found {
			names = append(names, g.Name)
		}
	}
	return names
}

func shareLease(a, b autoscaler.Deployment) bool {
	return a.Flags.Enabled("leader-elect", true) && b.Flags.Enabled("leader-elect", true) && leaseOf(a) == leaseOf(b)
}

// leaseOf returns the lease's namespace and name. The autoscaler accepts --leader-elect-resource-namespace, but ignores it.
func leaseOf(a autoscaler.Deployment) string {
	return configNamespace(&a) + "/" + cmp.Or(a.Flags.Last("leader-elect-resource-name"), autoscaler.LeaseName)
}

// configNamespace is where the autoscaler keeps its lease, and looks for its ConfigMaps.
func configNamespace(a *autoscaler.Deployment) string {
	namespace := cmp.Or(a.Flags.Last("namespace"), metav1.NamespaceSystem)
	// Such a variable is nearly always the pod's own namespace.
	if strings.Contains(namespace, "$") {
		return a.Namespace
	}
	return namespace
}
