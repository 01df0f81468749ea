package tagplan

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/routing"
)

// idleTimeout returns the longest idleTimeout among the pools that select the group, or nothing.
func (d *draft) idleTimeout() string {
	if key := autoscaler.UnneededTime; d.pass.KeepLearned && d.ownership(key.Tag()) == written {
		// The running syncer may have another config.
		return d.Group.Tags[key.Tag()]
	}
	var longest config.Duration
	var labels map[string]string
	for _, pool := range d.pass.Config.Pools {
		if pool.IdleTimeout.Value() <= longest.Value() {
			continue
		}
		if labels == nil {
			labels = d.Model.Node().Labels
		}
		if routing.Selects(pool.NodeSelector, labels) {
			longest = pool.IdleTimeout
		}
	}
	return string(longest)
}

// mayLoseStartingNode reports whether a short idleTimeout could remove a node that still waits for its device.
// The autoscaler takes such a node for idle, unless the accelerator label or a start-up taint tells it otherwise.
func (d *draft) mayLoseStartingNode() bool {
	device := d.Group.Device()
	if _, labelled := d.Model.Node().Labels[autoscaler.LabelAccelerator]; device == "" || labelled {
		return false
	}
	for _, key := range d.Model.Keys() {
		if key.Kind == autoscaler.Taint && d.pass.Flags.WaitsForTaint(key.Name) {
			return false
		}
	}
	started := 0
	for _, instance := range d.Group.ASG.Instances {
		node := d.pass.Nodes[aws.ToString(instance.InstanceId)]
		if node != nil && cloud.InUse(instance) && d.offers(node, device) {
			started++
		}
	}
	return started < int(aws.ToInt32(d.Group.ASG.DesiredCapacity))
}

// offers takes a node whose devices come through DRA to have them once it has settled, since it never shows them as a resource.
func (d *draft) offers(node *corev1.Node, device corev1.ResourceName) bool {
	if accelerator.DeviceIn(node.Status.Capacity) == device {
		return true
	}
	plugins := d.pass.plugins
	return plugins.HasDRADriver(device) && plugins.Check(d.Model, device).State != nodemodel.PluginRuns &&
		slices.Contains(d.Model.SettledNodes, node)
}
