package verdict

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/inventory"
)

var gapFindings = map[inventory.GapReason]finding{
	inventory.NoDriver:       {reason: NoDriver, fix: "replace the group with one whose AMI type ends in _NVIDIA, or in _NEURON"},
	inventory.PluginShutOut:  {reason: NoDevicePlugin, fix: "let the plugin tolerate the group's taints: nodewake doctor prints the command"},
	inventory.PluginNotFound: {reason: NoDevicePlugin, fix: "install the vendor's device plugin, and check with nodewake doctor that it runs"},
	inventory.NotOffered:     {reason: DeviceMissing, fix: "check the plugin's pod on the group's node, and that the image has the driver"},
}

// checkGaps finds a resource that the pod needs and that the group should have, but that its nodes do not get.
func (q *inquiry) checkGaps(c *candidate) *finding {
	h := &c.entry.Health
	for _, gap := range h.Gaps {
		if !q.needs(gap) {
			continue
		}
		f := gapFindings[gap.Reason]
		f.message = "needs " + string(gap.Resource) + ", but " + gap.Message
		if gap.Reason == inventory.PluginNotFound || gap.Reason == inventory.NotOffered && awaitsDevice(h) {
			c.doubt = cmp.Or(c.doubt, f.after("the pod "))
			continue
		}
		if h.Newest != nil && h.Newest.Stage == health.AwaitingDevice && h.Newest.Overdue {
			f.message += ": " + h.Newest.Problem(q.now).Message
		}
		return &f
	}
	return nil
}

// awaitsDevice reports whether the group's newest node still has time to get its device.
func awaitsDevice(h *inventory.Health) bool {
	return h.Newest != nil && h.Newest.Stage == health.AwaitingDevice && !h.Newest.Overdue
}

func (q *inquiry) needs(gap inventory.Gap) bool {
	if _, requested := q.pod.Requests[gap.Resource]; requested || gap.Reason == inventory.NotOffered {
		return requested
	}
	return accelerator.DeviceIn(corev1.ResourceList(q.pod.Requests)) == gap.Resource ||
		gap.Reason == inventory.NoDriver && q.devices.counts[gap.Resource] > 0
}
