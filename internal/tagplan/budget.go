package tagplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// maxTags is the most that an ASG holds, not counting those that AWS reserves.
const maxTags = 50

func isReservedByAWS(tag string) bool { return strings.HasPrefix(tag, "aws:") }

// choose fills d.wanted with as many of the model's values as there is room for, the most needed first.
func (d *draft) choose() {
	d.untagged = d.Group.AsAutoscalerSees(nil).Template()
	// Tags that stay whatever else is wanted take their room first.
	if d.Group.Partial != nil {
		d.keepAll()
	}
	var optional []wanted
	for _, w := range d.withholdForRivals(d.candidates()) {
		if _, kept := d.wanted[w.key.Tag()]; kept || w.owned == adopted {
			d.wanted[w.key.Tag()] = w
		} else {
			optional = append(optional, w)
		}
	}
	room := d.freeTags()
	d.markerFits = room > 0
	room-- // The marker takes one.
	if d.Group.Partial == nil {
		room -= d.placeRecord(optional, room)
	}
	for i, w := range optional {
		if i < room {
			d.wanted[w.key.Tag()] = w
		} else {
			d.skip(w.key, NoRoom, "the Auto Scaling group's 50 tags are used up")
		}
	}
	d.keepAutoscalerRunning()

	for key, value := range d.Model.Malformed {
		d.skip(key, Invalid, fmt.Sprint("the node group's tag is malformed: ", autoscaler.Check(key, value)))
	}
	for _, taint := range nodemodel.Shadowed(d.Group) {
		d.skip(autoscaler.TaintKey(taint.Key), SecondEffect, fmt.Sprintf("a tag holds one effect for a key, so %s is left out", taint.Effect))
	}
	slices.SortStableFunc(d.Skipped, func(a, b Skipped) int { return cmp.Compare(a.Key, b.Key) })
	slices.SortStableFunc(d.Withheld, func(a, b Withheld) int { return cmp.Compare(a.Key, b.Key) })
}

// freeTags counts the places that are left beside other people's tags, and those of ours that are wanted so far.
func (d *draft) freeTags() int {
	free := maxTags - len(d.wanted) - len(d.recordTags)
	for tag := range d.Group.Tags {
		if _, counted := d.wanted[tag]; !counted && !IsBookkeeping(tag) && d.ownership(tag) == foreign && !isReservedByAWS(tag) {
			free--
		}
	}
	return free
}

// placeRecord sets d.recordTags if there is room, and returns how many tags that takes. A record that exists,
// or that holds something no tag holds, gives way only to taints and declared labels. Any other displaces no tag.
func (d *draft) placeRecord(optional []wanted, room int) int {
	d.fillRecord(optional)
	tags := d.record.tags()
	_, exists := d.Group.Tags[RecordKey]
	holdsMore := len(d.record.shedTaints)+len(d.record.needed) > 0 || slices.ContainsFunc(d.Withheld, func(w Withheld) bool {
		key, _ := autoscaler.ParseKey(w.Key)
		return d.Model.Learned[key] != ""
	})
	ahead := len(optional)
	if first := slices.IndexFunc(optional, func(w wanted) bool { return !w.isEssential() }); first >= 0 && (exists || holdsMore) {
		ahead = first
	}
	if ahead+len(tags) > room {
		return 0
	}
	// A label that gets no tag needs no fingerprint. Leaving it out can shorten the record, but does not free its room.
	d.fillRecord(optional[:min(len(optional), room-len(tags))])
	d.recordTags = d.record.tags()
	return len(tags)
}

func (d *draft) skip(key autoscaler.Key, cause SkipCause, reason string) {
	d.Skipped = append(d.Skipped, Skipped{Key: key.Tag(), Cause: cause, Reason: reason})
}

// keepAll wants every tag that is ours as it stands, because a partial read cannot show that one is stale.
func (d *draft) keepAll() {
	d.recordTags = maps.Clone(d.Group.Tags)
	maps.DeleteFunc(d.recordTags, func(tag, _ string) bool { return !isRecord(tag) })
	for tag, value := range d.Group.Tags {
		if owned := d.ownership(tag); owned != foreign {
			key, _ := autoscaler.ParseKey(tag)
			_, source := d.Model.Value(key)
			d.wanted[tag] = wanted{key: key, value: value, source: source, owned: owned}
		}
	}
}

func (w wanted) isEssential() bool {
	return w.key.Kind == autoscaler.Taint || w.key.Kind == autoscaler.Label && w.source == nodemodel.Declared
}

// priority ranks a tag, from 0 for the most needed. Among resources, those that the autoscaler would take
// as absent come before those that it would only overestimate.
func (w wanted) priority() int {
	isLabel, isResource := w.key.Kind == autoscaler.Label, w.key.Kind == autoscaler.Resource
	return slices.Index([]bool{
		w.key.Kind == autoscaler.Taint,
		w.isEssential(),
		isResource && !nodemodel.DependsOnLaunch(w.key),
		w.key == autoscaler.ResourceKey(corev1.ResourceEphemeralStorage),
		isResource,
		w.key == autoscaler.LabelKey(corev1.LabelOSStable),
		isLabel && w.source == nodemodel.Derived,
		w.key.Kind == autoscaler.Option,
		isLabel,
	}, true)
}
