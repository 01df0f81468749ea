package verdict

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// tagOf returns the tag that a misfit turns on. Its name is empty if there is none.
func tagOf(misfit fit.Misfit) autoscaler.Key {
	switch misfit.Cause {
	case fit.Taint:
		return autoscaler.TaintKey(misfit.Key)
	case fit.Resource:
		return autoscaler.ResourceKey(corev1.ResourceName(misfit.Key))
	default:
		return autoscaler.LabelKey(misfit.Label())
	}
}

// tagFix says how to make the autoscaler's template match the real node, which does or does not fit.
func (q *inquiry) tagFix(entry *inventory.Entry, misfit fit.Misfit, fits bool) string {
	key := tagOf(misfit)
	syncHelps := (entry.Synced != nil || entry.Actual != nil) && q.pod.Fits(entry.ExpectedTemplate()) == fits
	switch isTaint := key.Kind == autoscaler.Taint; {
	case syncHelps && (entry.Actual != nil || q.Snapshot.Config.Mode == config.Audit):
		return "leave audit mode, so that nodewake sync writes the group's tags"
	case syncHelps:
		return "run nodewake sync, which corrects the group's tags"
	case key.Name == "":
		return "compare the group's node-template tags with the pod's node affinity and host ports"
	case isTaint && fits && (autoscaler.IsKnownStartupTaint(key.Name, nil) || slices.Contains(entry.Health.ShedTaints, key.Name)):
		return "give the autoscaler --startup-taint=" + key.Name
	case isTaint && fits:
		return fmt.Sprintf("delete the stale tag %s from the Auto Scaling group", key.Tag())
	default:
		return fmt.Sprintf("put the true value in the node group's tag %s, or delete a stale one from its Auto Scaling group", key.Tag())
	}
}

// checkUnseen applies if the group has had no node, and a first node could show all that the pod misses.
func (q *inquiry) checkUnseen(entry *inventory.Entry, misfits fit.Misfits) *finding {
	if entry.Health.Seen || slices.ContainsFunc(misfits, func(m fit.Misfit) bool { return !onlyANodeShows(&entry.Node, tagOf(m)) }) {
		return nil
	}
	var names, tags []string
	for _, misfit := range misfits {
		key := tagOf(misfit)
		names, tags = append(names, key.Name), append(tags, key.Tag())
	}
	return found(NotSeenYet, "needs %s, which only a node can show and is not seen yet", strings.Join(names, " and ")).
		withFix("if the group's nodes have it, give the node group the tag %s with one node's value, or start one node for three minutes",
			strings.Join(tags, " and "))
}

// onlyANodeShows reports whether a label or resource is one that an agent adds, so that AWS's description cannot rule it out.
func onlyANodeShows(node *fit.Node, key autoscaler.Key) bool {
	name := corev1.ResourceName(key.Name)
	_, labelled := node.Labels[key.Name]
	if vendor := accelerator.VendorOf(name); vendor != nil && accelerator.DeviceIn(node.Allocatable) != vendor.Device {
		return false
	}
	switch _, offered := node.Allocatable[name]; key.Kind {
	case autoscaler.Label:
		return !labelled && (accelerator.VendorOf(name) != nil || strings.HasPrefix(key.Name, "feature.node.kubernetes.io/"))
	case autoscaler.Resource:
		fromAWS := slices.Contains(accelerator.CountedByEC2(), name) || name == nodemodel.EFA || name == nodemodel.WindowsAddress
		return !offered && !fromAWS && (fit.IsExtended(name) || strings.HasPrefix(key.Name, corev1.ResourceHugePagesPrefix))
	default:
		return false
	}
}
