package tagplan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// modelled lists the model's values and the pool's idleTimeout, the most needed first.
func (d *draft) modelled() []wanted {
	var all []wanted
	for _, key := range d.Model.Keys() {
		value, source := d.Model.Value(key)
		all = append(all, wanted{key: key, value: value, source: source, owned: written})
	}
	if timeout := d.idleTimeout(); timeout != "" && d.Model.Declared[autoscaler.UnneededTime] == "" {
		all = append(all, wanted{key: autoscaler.UnneededTime, value: timeout, source: nodemodel.Configured, owned: written})
	}
	slices.SortFunc(all, func(a, b wanted) int {
		return cmp.Or(cmp.Compare(a.priority(), b.priority()), cmp.Compare(a.key.Name, b.key.Name))
	})
	return all
}

// candidates lists the tags that those values call for, in the same order.
func (d *draft) candidates() []wanted {
	var candidates []wanted
	for _, w := range d.modelled() {
		_, exists := d.Group.Tags[w.key.Tag()]
		_, kept := d.wanted[w.key.Tag()]
		was, modelled := d.ownership(w.key.Tag()), w.value
		w.value = d.tagValue(w)
		switch {
		case w.source == nodemodel.Declared:
			if exists && (was == foreign || was == adopted) {
				w.owned = adopted
			}
		case exists && was == foreign, kept, d.knownWithoutTag(w), w.source == nodemodel.Learned && d.Group.Partial != nil:
			continue
		case w.source == nodemodel.Learned && w.value == modelled:
			// Without a record, a learned tag is read back as what nodes showed. An adjusted one must not be.
			w.owned = learned
		}
		if reason := d.reasonToWithhold(w); reason != "" {
			d.withhold(w.key, reason)
		} else if err := autoscaler.Check(w.key, w.value); err != nil {
			d.skip(w.key, Invalid, err.Error())
		} else {
			candidates = append(candidates, w)
		}
	}
	return candidates
}

// tagValue returns the value that gives the autoscaler's template as much room for pods as a real node has.
func (d *draft) tagValue(w wanted) string {
	name := w.resource()
	extra, takenByPlaceholder := d.untagged.Daemons[name]
	if w.key.Kind != autoscaler.Resource || w.source == nodemodel.Declared || !takenByPlaceholder {
		return w.value
	}
	quantity := w.quantity()
	quantity.Add(extra)
	// The autoscaler rounds CPU up to whole cores for its limit, and would count one more than the machine has.
	if cores := d.untagged.Allocatable[name]; name == corev1.ResourceCPU && d.pass.Flags["cores-total"] != nil && quantity.Cmp(cores) > 0 {
		return cores.String()
	}
	return quantity.String()
}

// knownWithoutTag reports whether the autoscaler would assume the value anyway.
func (d *draft) knownWithoutTag(w wanted) bool {
	switch w.key.Kind {
	case autoscaler.Label:
		// A learned label that differs from the derived one is stored in its tag and nowhere else.
		derived, isDerived := d.Model.Derived[w.key]
		known, ok := d.untagged.Labels[w.key.Name]
		return ok && known == w.value && (!isDerived || derived == w.value)
	case autoscaler.Resource:
		return w.quantity().Equal(d.untagged.Allocatable[w.resource()])
	default:
		return false
	}
}

// template returns the node that the autoscaler would expect with these tags of ours.
func (d *draft) template(ours []wanted) fit.Node {
	tags := map[string]string{}
	for tag, value := range d.Group.Tags {
		if d.ownership(tag) == foreign {
			tags[tag] = value
		}
	}
	for _, w := range ours {
		tags[w.key.Tag()] = w.value
	}
	seen := d.Group.AsAutoscalerSees(tags)
	seen.Flags = d.pass.Flags
	return seen.Template()
}
