package tagplan

import (
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
)

// Relatives returns the groups whose nodes are of the same kind as a group's, the closest first.
// For a group that already has its first tags, it returns only those that the group replaces.
type Relatives func(g *cloud.Group, tagged bool) []*cloud.Group

// inherit gives a group that has learned nothing what a relative has learned. Without that, a group that replaces
// another would not wake for MIG slices, and so would never get the node that shows them.
func (d *draft) inherit() {
	_, tagged := d.Group.Tags[MarkerKey]
	for _, relative := range d.pass.Relatives(d.Group, tagged) {
		if relative.Unread() != nil || relative.ASG == nil {
			continue
		}
		// The relative passes on only what it has itself.
		alone := *d.pass
		alone.Relatives = nil
		from, err := alone.newDraft(&Plan{Group: relative})
		if err != nil {
			continue
		}
		settings := settingsOf(d.Group)
		change := from.record.settings.changeTo(settings)
		// EKS gives each group its own copy of a launch template, so the stamps of two groups always differ.
		change.Launch = launchOf(relative) != launchOf(d.Group) || from.record.settings.stamp != stampOf(relative)
		from.Model.DropOutdated(change)
		if aws.ToInt32(relative.Nodegroup.DiskSize) != aws.ToInt32(d.Group.Nodegroup.DiskSize) {
			delete(from.Model.Learned, autoscaler.ResourceKey(corev1.ResourceEphemeralStorage))
		}
		if len(from.Model.Learned)+len(from.Model.ShedTaints) > 0 {
			d.Inherited, d.Model.Learned, d.Model.ShedTaints = true, from.Model.Learned, from.Model.ShedTaints
			d.record = from.record
			d.record.settings, d.record.lastNodeWithOldTaints = settings, time.Time{}
			return
		}
	}
}

// launchOf identifies what a managed group's nodes are started from.
func launchOf(g *cloud.Group) string {
	text := fmt.Sprint(g.Nodegroup.AmiType, " ", aws.ToString(g.Nodegroup.ReleaseVersion))
	if own := g.OwnLaunch; own != nil {
		text += fmt.Sprint(" ", own.ID, " ", own.Version)
	}
	return text
}
