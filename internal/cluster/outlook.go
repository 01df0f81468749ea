package cluster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// publishedFlags decide which pods get a node. The other flags are not for everyone who may read the inventory.
var publishedFlags = []string{
	"allowed-scheduler-names", "balancing-label", "bypassed-scheduler-names", "enable-csi-node-aware-scheduling",
	"enable-dynamic-resource-allocation", "enable-provisioning-requests", "expendable-pods-priority-cutoff", "ignore-taint",
	"new-pod-scale-up-delay", "startup-taint", "startup-taint-prefix", "status-taint",
}

// AutoscalerSummary says whether an autoscaler is at work, and with which settings.
func (s *Snapshot) AutoscalerSummary() inventory.Autoscaler {
	setup := &s.Autoscaler
	summary := inventory.Autoscaler{State: inventory.AutoscalerRunning, Minor: setup.Minor(), Flags: maps.Clone(setup.Flags)}
	maps.DeleteFunc(summary.Flags, func(name string, _ []string) bool { return !slices.Contains(publishedFlags, name) })
	var deployment autoscaler.Deployment
	found := len(setup.Deployments) > 0
	if found {
		deployment = setup.Deployments[0]
		summary.Name = deployment.Namespace + "/" + deployment.Name
	}
	if setup.Status != nil {
		others := maps.Clone(setup.Status.Groups)
		for _, g := range s.Groups {
			delete(others, g.ASGName())
		}
		summary.OtherGroups = len(others)
	}
	// A status this new shows that an autoscaler runs somewhere, whatever its Deployment says.
	alive := setup.Status != nil && s.Now.Sub(setup.Status.Time) < time.Minute
	switch {
	case found && !alive && deployment.Stopped():
		summary.State = inventory.AutoscalerScaledToZero
	case found && !alive && deployment.Unavailable():
		summary.State = inventory.AutoscalerUnavailable
	case setup.Status != nil && setup.Status.ClusterUnhealthy:
		summary.State = inventory.AutoscalerHalted
	case found || setup.Status != nil:
	case !s.Parts.has(Autoscaler) || s.Deployments.Err != nil:
		summary.State = inventory.AutoscalerUnread
	default:
		summary.State = inventory.AutoscalerNotFound
	}
	return summary
}

// entryHealth describes an open group that could be read.
func (s *Snapshot) entryHealth(g *Group, plugins *nodemodel.Plugins, used autoscaler.Totals) inventory.Health {
	model := g.Plan.Model
	activities, asked := s.Activities[g.Name]
	unread := activities.Err != nil || !asked && g.Health.Unlaunched > 0
	h := inventory.Health{
		LastFailure: g.Health.LastFailure, LaunchesUnread: unread, Unlaunched: g.Health.Unlaunched,
		Limit: s.limitReached(g, used), Seen: len(model.SampleNodes)+len(model.Learned) > 0, Gaps: s.gaps(g, plugins),
		DRADriver: g.Device() != "" && plugins.HasDRADriver(g.Device()), ShedTaints: model.ShedTaints, Issues: g.HealthIssues(),
	}
	for _, problem := range g.Health.Problems {
		switch problem.Reason {
		case health.AtMaximum, health.NotDiscovered:
			continue
		case health.NodeNotJoined, health.NodeNotReady, health.DeviceMissing:
			problem.Message = ""
		}
		h.Problems = append(h.Problems, problem)
	}
	for _, instance := range slices.Backward(g.Health.Starting) {
		h.Newest = &inventory.Instance{ID: instance.ID, Stage: instance.Stage, Launched: instance.Launched.UTC(), Overdue: instance.Overdue}
		if instance.Node != nil {
			h.Newest.Node = instance.Node.Name
		}
		if !instance.Overdue {
			h.Coming++
		}
	}
	return h
}

// gaps puts the cause of a missing resource before the fact that it is missing.
func (s *Snapshot) gaps(g *Group, plugins *nodemodel.Plugins) []inventory.Gap {
	var causes, missing []inventory.Gap
	for _, name := range slices.Sorted(maps.Keys(g.Node.Allocatable)) {
		if fit.IsExtended(name) && g.Plan.Model.Lacks(name) {
			missing = append(missing, inventory.Gap{Resource: name, Reason: inventory.NotOffered, Message: "the group's nodes do not offer it"})
		}
		if name != g.Device() && name != nodemodel.EFA || g.Plan.Model.HasShown(name) || hasShownNow(g, name) {
			continue
		}
		if reason, message := s.whyNoDevice(g, name, plugins); reason != "" {
			causes = append(causes, inventory.Gap{Resource: name, Reason: reason, Message: message})
		}
	}
	return append(causes, missing...)
}

func hasShownNow(g *Group, name corev1.ResourceName) bool {
	return slices.ContainsFunc(g.Nodes, func(node *corev1.Node) bool { return nodemodel.Shows(node, autoscaler.ResourceKey(name)) })
}

func (s *Snapshot) whyNoDevice(g *Group, device corev1.ResourceName, plugins *nodemodel.Plugins) (inventory.GapReason, string) {
	if image := plugins.ImageWithoutDriver(g.Group, device); image != "" {
		return inventory.NoDriver, fmt.Sprintf("the group's image, %s, has no driver for it", image)
	}
	switch check := plugins.Check(g.Plan.Model, device); {
	case check.State == nodemodel.PluginBlocked:
		// A label may still come from an agent that nodewake does not know.
		reason := inventory.PluginNotFound
		if check.Misfits[0].Cause == fit.Taint {
			reason = inventory.PluginShutOut
		}
		return reason, fmt.Sprintf("the device plugin %s/%s %s", check.DaemonSet.Namespace, check.DaemonSet.Name, check.Misfits)
	case check.State == nodemodel.PluginMissing && len(s.DaemonSets.Value) > 0:
		return inventory.PluginNotFound, "no device plugin for it is among the cluster's DaemonSets"
	default:
		return "", ""
	}
}

// totals adds up the nodes as the autoscaler's cluster-wide limits count them.
func (s *Snapshot) totals() autoscaler.Totals {
	var used autoscaler.Totals
	if !s.Autoscaler.Flags.HasLimits() {
		return used
	}
	for _, node := range s.Nodes.Value {
		used.Add(node.Labels, node.Status.Capacity)
	}
	return used
}

func (s *Snapshot) limitReached(g *Group, used autoscaler.Totals) string {
	flags := s.Autoscaler.Flags
	if limit := flags.GroupLimitReached(g.ASGName(), len(g.ASG.Instances)+g.Health.Unlaunched); limit != "" || !flags.HasLimits() {
		return limit
	}
	template := g.Template(g.Plan.Tags())
	return flags.LimitReached(used, template.Labels, template.Allocatable)
}
