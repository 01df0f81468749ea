package wake

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/steering"
)

const (
	// renewAfter is how much of a hold is used up before it is renewed.
	renewAfter = 10 * time.Second
	// loopLength is how long a loop of the autoscaler may take from listing the pods to growing a group.
	loopLength = 2 * time.Second
	// remindAfter is how long the autoscaler gets before a stand-in is marked again.
	remindAfter = 2 * time.Second
	// maxReadAge is the age of the oldest news from AWS on which a stand-in is sent.
	maxReadAge = 5 * time.Second
)

func (d *decision) planHolds() {
	for _, p := range d.pods {
		if !d.State.Steers() {
			p.action, p.standInGroups = release, nil
		}
		switch {
		case p.action == release && p.hold.Active(d.now):
			d.plan.Release = append(d.plan.Release, p.Object)
		case p.action == hold:
			limit := d.now.Add(p.holdLeft())
			// With no choice to make afterwards, the hold ends when the autoscaler's own wait would have.
			if p.step == AwaitingTermination && !p.hasPreference() {
				limit = earlier(limit, p.Object.CreationTimestamp.Add(terminationWait))
			}
			// A hold is written in whole seconds.
			until := earlier(limit, d.now.Add(steering.HoldLength)).Truncate(time.Second)
			if p.hold.Until.Before(d.now.Add(steering.HoldLength-renewAfter)) && until.After(p.hold.Until) && until.After(d.now) {
				d.plan.Hold = append(d.plan.Hold, Hold{Pod: p.Object, Until: until})
				p.heldUntil = until
			}
		}
	}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func (d *decision) planStandIns(cohorts []cohort) {
	wanted := map[*corev1.Pod]bool{}
	var lastMark time.Time
	var lastMarked StandIn
	for _, c := range cohorts {
		// A hold counts once it has been read back.
		allHeld := c.find(func(p *pod) bool { return p.action == hold && !p.hold.Active(d.now.Add(loopLength)) }) == nil
		for _, p := range c {
			standIn := StandIn{Needs: p.standInNeeds(p.Object, p.standInGroups)}
			if len(p.standInGroups) > 0 && p.hold.Active(d.now) {
				standIn.Suffix = suffix(p.Object, p.standInGroups)
			}
			var mark *corev1.PodCondition
			for _, existing := range d.standIns[p.Object.UID] {
				if standIn.Suffix != "" && strings.HasSuffix(existing.Name, standIn.Suffix) {
					wanted[existing], mark = true, autoscaler.Unschedulable(existing)
				} else {
					p.exposedAt = d.now
				}
			}
			// A scale-up that the autoscaler began for the pod itself, or for its last stand-in, must show in AWS first.
			settled := p.readSince(p.exposedAt.Add(loopLength)) && p.readSince(d.now.Add(-maxReadAge))
			switch {
			case standIn.Suffix == "" || !allHeld || !settled:
			case mark == nil:
				d.plan.Send = append(d.plan.Send, standIn)
			case mark.LastTransitionTime.After(lastMark):
				lastMark, lastMarked = mark.LastTransitionTime.Time, standIn
			}
		}
	}
	// A loop of the autoscaler can fail, as it does while a new GPU node is not yet in its list of instances.
	// A fresh mark on any one stand-in starts another at once.
	if len(d.plan.Send) == 0 && !lastMark.IsZero() && d.now.Sub(lastMark) > remindAfter {
		d.plan.Send = append(d.plan.Send, lastMarked)
	}
	for _, uid := range slices.Sorted(maps.Keys(d.standIns)) {
		for _, standIn := range d.standIns[uid] {
			if !wanted[standIn] {
				d.plan.Withdraw = append(d.plan.Withdraw, standIn)
			}
		}
	}
	d.plan.Report.StandIns = len(wanted)
}

func suffix(pod *corev1.Pod, groups []string) string {
	sum := sha256.Sum256([]byte(string(pod.UID) + " " + strings.Join(groups, " ")))
	return hex.EncodeToString(sum[:8])
}
