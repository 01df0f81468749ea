package tagplan

import (
	"maps"
	"slices"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// Reason says why a tag is withheld.
type Reason string

// The reasons to withhold a tag.
const (
	StartupTaint    Reason = "StartupTaint"
	NoDevicePlugin  Reason = "NoDevicePlugin"
	DeviceMissing   Reason = "DeviceMissing"
	DeviceUnchecked Reason = "DeviceUnchecked"
	NodeStarting    Reason = "NodeStarting"
	HasRival        Reason = "HasRival"
	StopsAutoscaler Reason = "StopsAutoscaler"
)

var messages = map[Reason]string{
	StartupTaint:    "nodes lose this taint as they start",
	NoDevicePlugin:  "no device plugin for it can run on the group",
	DeviceMissing:   "the group's nodes do not offer it",
	DeviceUnchecked: "an earlier pass left it out, and this one cannot read the cluster to check again",
	NodeStarting:    "a node is on its way or lacks its device, and the autoscaler would take it for idle",
	HasRival:        "it would make the autoscaler prefer this group to a live one of the same size",
	StopsAutoscaler: "the label " + autoscaler.LabelAccelerator + " with no whole GPU would stop all scale-ups; take the label off the group",
}

// Withheld is a tag that the model calls for, but that would make the autoscaler decide worse than it does without it.
type Withheld struct {
	Key     string `json:"key"`
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

func (d *draft) withhold(key autoscaler.Key, reason Reason) {
	d.Withheld = append(d.Withheld, Withheld{Key: key.Tag(), Reason: reason, Message: messages[reason]})
}

// reasonToWithhold judges one tag by itself. The result is empty if the tag does no harm.
func (d *draft) reasonToWithhold(w wanted) Reason {
	if w.key.Kind == autoscaler.Taint && d.Model.Sheds(w.key.Name) {
		return StartupTaint
	}
	if w.source == nodemodel.Configured && d.mayLoseStartingNode() {
		return NodeStarting
	}
	if !w.addsResource() || nodemodel.DependsOnLaunch(w.key) {
		return ""
	}
	name, p := w.resource(), d.pass
	needsPlugin := w.source == nodemodel.Derived && (name == nodemodel.EFA || accelerator.VendorOf(name) != nil)
	leftOutBefore := d.before.stamp == stampOf(d.Group) && d.before.ownership(w.key.Tag()) == foreign
	_, labelled := d.Model.Declared[autoscaler.LabelKey(autoscaler.LabelAccelerator)]
	unread := p.Nodes == nil && len(d.Group.ASG.Instances) > 0 || p.DaemonSets == nil && needsPlugin
	switch {
	case d.Model.Lacks(name) && (!labelled || name != accelerator.NvidiaGPU):
		// The autoscaler would copy the resource onto the nodes that lack it, and add one node after another.
		// It does not for a labelled node with no GPU: it waits for that node, and fails if the template has no GPU either.
		return DeviceMissing
	case unread && leftOutBefore:
		return DeviceUnchecked
	case needsPlugin && p.DaemonSets != nil && p.plugins.Check(d.Model, name).State < nodemodel.PluginExpected:
		return NoDevicePlugin
	default:
		return ""
	}
}

// addsResource is true for a resource tag that is not zero and that the user did not ask for.
func (w wanted) addsResource() bool {
	if w.key.Kind != autoscaler.Resource || w.source == nodemodel.Declared {
		return false
	}
	quantity := w.quantity()
	return quantity.Sign() > 0
}

// keepAutoscalerRunning withholds the tags that would lead to a starting node with the accelerator label and no GPU.
func (d *draft) keepAutoscalerRunning() {
	template := func() *fit.Node { return new(d.template(slices.Collect(maps.Values(d.wanted)))) }
	drop := func(harms func(wanted) bool) {
		for tag, w := range d.wanted {
			if w.owned != adopted && harms(w) {
				delete(d.wanted, tag)
				d.withhold(w.key, StopsAutoscaler)
			}
		}
	}
	label := autoscaler.LabelKey(autoscaler.LabelAccelerator)
	if _, labelled := template().Labels[label.Name]; !labelled {
		return
	}
	// Another maker's GPU does not make the zero safe: older autoscalers do not count it, and its tag can be withdrawn.
	drop(func(w wanted) bool {
		quantity := w.quantity()
		return w.key == autoscaler.ResourceKey(accelerator.NvidiaGPU) && quantity.IsZero()
	})
	if d.Group.Partial != nil || !autoscaler.StopsScaleUp(template()) {
		return
	}
	// The autoscaler reads the label from EKS too. So nothing may wake the group that would not have without our tags.
	withoutOurs := d.template(nil)
	drop(func(w wanted) bool {
		if w.key.Kind == autoscaler.Label {
			return w.key == label || withoutOurs.Labels[w.key.Name] != w.value
		}
		quantity := w.quantity()
		return w.key.Kind == autoscaler.Resource && quantity.Cmp(withoutOurs.Allocatable[w.resource()]) > 0
	})
}
