package tagplan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// draft is a plan that is being made.
type draft struct {
	*Plan

	pass   *pass
	before marker
	// untagged is the node that the autoscaler would expect if the group had no tags at all.
	untagged fit.Node
	// record is what the group will remember after this pass.
	record record
	// remembered holds the values that were learned before this pass and are still valid.
	remembered nodemodel.Values
	wanted     map[string]wanted
	// recordTags is the record as it will be stored. It is empty if there is nothing to store, or no room.
	recordTags map[string]string
	// markerFits is false on an ASG that others have filled.
	markerFits bool
}

// wanted is a tag that is to be ours.
type wanted struct {
	key    autoscaler.Key
	value  string
	source nodemodel.Source
	owned  ownership
}

// resource and quantity mean something only for the tag of a resource.
func (w wanted) resource() corev1.ResourceName { return corev1.ResourceName(w.key.Name) }

// quantity is zero for a malformed value.
func (w wanted) quantity() resource.Quantity {
	quantity, _ := fit.ParseQuantity(w.value)
	return quantity
}

// ownership says whose an existing tag is. Only a node-template tag can be ours.
func (d *draft) ownership(tag string) ownership {
	_, exists := d.Group.Tags[tag]
	if _, isTemplate := autoscaler.ParseKey(tag); !exists || !isTemplate {
		return foreign
	}
	return d.before.ownership(tag)
}

// tagsThatAre returns the well-formed node-template tags of one ownership.
func (d *draft) tagsThatAre(owned ownership) nodemodel.Values {
	values := nodemodel.Values{}
	for tag, value := range d.Group.Tags {
		if key, ok := autoscaler.ParseKey(tag); ok && d.ownership(tag) == owned && autoscaler.Check(key, value) == nil {
			values[key] = value
		}
	}
	return values
}

// recall gives the model what earlier passes learned. With no stored record, as on a group that the first
// release tagged, the learned tags are all that there is.
func (d *draft) recall(stored *record) {
	values := d.tagsThatAre(learned)
	if stored == nil {
		d.record = record{settings: settingsOf(d.Group), unchecked: len(values) > 0}
		d.record.settings.stamp = d.before.stamp
	} else {
		d.record = *stored
		// A tag that does not match the record was edited by hand.
		maps.DeleteFunc(values, func(key autoscaler.Key, value string) bool {
			return key.Kind == autoscaler.Resource || !slices.Contains(stored.traits, fingerprint(key, value))
		})
		for name, value := range stored.resources {
			values[autoscaler.ResourceKey(name)] = value
		}
	}
	d.Model.Learned, d.Model.ShedTaints = values, d.record.shedTaints
}

// learn drops what is outdated, and adds what the group's nodes show.
func (d *draft) learn() {
	m, r, p := d.Model, &d.record, d.pass
	if d.Group.Partial != nil {
		return
	}
	keep := p.KeepLearned || p.Nodes == nil
	current := settingsOf(d.Group)
	if r.settings.taints != current.taints && p.Nodes != nil {
		r.settings.taints, r.lastNodeWithOldTaints = current.taints, nodemodel.NewestCreation(p.Nodes.Of(d.Group))
	}
	// A pass that keeps the values also keeps their settings, so that a later pass still sees the change.
	if !keep || len(m.Learned) == 0 {
		m.DropOutdated(r.settings.changeTo(current))
		if r.unchecked {
			m.DropImplausible()
		}
		current.taints = r.settings.taints
		r.settings, r.unchecked = current, false
	}
	d.remembered = maps.Clone(m.Learned)
	if p.Nodes == nil {
		return
	}
	m.Learn(p.Config)
	m.LearnShedTaints(r.lastNodeWithOldTaints)
	for key, value := range d.remembered {
		if _, stays := m.Learned[key]; keep && !stays {
			m.Learned[key] = value
		}
	}
}

// fillRecord puts what is now learned into the record. Of labels and taints it takes those that are to have a tag.
func (d *draft) fillRecord(tags []wanted) {
	r := &d.record
	r.resources, r.traits, r.shedTaints = map[corev1.ResourceName]string{}, nil, d.Model.ShedTaints
	for key, value := range d.Model.Learned {
		if key.Kind == autoscaler.Resource && autoscaler.Check(key, value) == nil {
			r.resources[corev1.ResourceName(key.Name)] = value
		}
	}
	for _, w := range tags {
		if w.owned == learned && w.key.Kind != autoscaler.Resource {
			r.traits = append(r.traits, fingerprint(w.key, w.value))
		}
	}
}

// diff turns the wanted tags into changes.
func (d *draft) diff() {
	tags := d.Group.Tags
	d.Set, d.Sources = map[string]string{}, map[string]nodemodel.Source{}
	stamp := d.record.settings.stamp
	if d.Group.Partial != nil {
		stamp = d.before.stamp
	}
	claim := marker{stamp: stamp, keys: map[keyHash]ownership{}}
	final := marker{stamp: stamp, keys: map[keyHash]ownership{}}
	for tag, w := range d.wanted {
		d.Sources[tag] = w.source
		claim.keys[hashKey(tag)], final.keys[hashKey(tag)] = w.owned, w.owned
		have, exists := tags[tag]
		if exists && have == w.value {
			continue
		}
		d.Set[tag] = w.value
		if _, remembered := d.remembered[w.key]; exists && w.owned == learned && (!remembered || d.ownership(tag) != learned) {
			claim.keys[hashKey(tag)] = written
		}
	}
	for tag, value := range d.recordTags {
		if tags[tag] != value {
			d.Set[tag] = value
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(tags)) {
		_, isWanted := d.wanted[tag]
		_, inRecord := d.recordTags[tag]
		if !isWanted && d.ownership(tag) != foreign || !inRecord && isRecord(tag) {
			d.Remove = append(d.Remove, tag)
		}
	}
	switch have, marked := tags[MarkerKey]; {
	case !d.markerFits:
	case len(final.keys) == 0 && marked && d.Err == nil:
		d.Remove = append(d.Remove, MarkerKey)
	case len(final.keys) > 0 && (final.String() != have || claim.String() != have):
		d.Set[MarkerKey], d.claim = final.String(), claim.String()
	}
}
