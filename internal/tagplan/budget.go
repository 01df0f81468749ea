package tagplan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// maxTags is the most that an ASG holds, those that AWS reserves aside.
const maxTags = 50

// NoRoom is the reason for a tag that is skipped only because the ASG is full.
const NoRoom = "the Auto Scaling group's 50 tags are used up"

// choose fills d.wanted with as many of the model's values as there is room for, the most needed first.
func (d *draft) choose() {
	// Tags that stay whatever else is wanted take their room first.
	if d.Group.Partial != nil {
		d.keepAll()
	}
	var optional []wanted
	for _, w := range d.candidates() {
		if _, kept := d.wanted[w.key.Tag()]; kept || w.owned == adopted {
			d.wanted[w.key.Tag()] = w
		} else {
			optional = append(optional, w)
		}
	}
	room := maxTags - len(d.wanted)
	for tag := range d.Group.Tags {
		if _, counted := d.wanted[tag]; !counted && tag != MarkerKey && d.ownership(tag) == foreign && !strings.HasPrefix(tag, "aws:") {
			room--
		}
	}
	d.markerFits = room > 0
	for i, w := range optional {
		if i < room-1 {
			d.wanted[w.key.Tag()] = w
		} else {
			d.skip(w.key, NoRoom)
		}
	}
	for key, value := range d.Model.Malformed {
		d.skip(key, fmt.Sprint("the node group's tag is malformed: ", autoscaler.Check(key, value)))
	}
	for _, taint := range nodemodel.Shadowed(d.Group) {
		d.skip(autoscaler.Key{Kind: autoscaler.Taint, Name: taint.Key},
			fmt.Sprintf("a tag holds one effect for a key, so %s is left out", taint.Effect))
	}
	slices.SortStableFunc(d.Skipped, func(a, b Skipped) int { return cmp.Compare(a.Key, b.Key) })
}

func (d *draft) skip(key autoscaler.Key, reason string) {
	d.Skipped = append(d.Skipped, Skipped{Key: key.Tag(), Reason: reason})
}

// keepAll wants every tag that is ours as it stands: a partial read proves none of them stale.
func (d *draft) keepAll() {
	for tag, value := range d.Group.Tags {
		if owned := d.ownership(tag); owned != foreign {
			key, _ := autoscaler.ParseKey(tag)
			source := nodemodel.Derived
			if owned == learned {
				source = nodemodel.Learned
			}
			d.wanted[tag] = wanted{key: key, value: value, source: source, owned: owned}
		}
	}
}

// candidates lists the model's values that call for a tag of ours, in order of need.
func (d *draft) candidates() []wanted {
	var all []wanted
	for _, key := range d.Model.Keys() {
		value, source := d.Model.Value(key)
		all = append(all, wanted{key: key, value: value, source: source, owned: written})
	}
	slices.SortFunc(all, func(a, b wanted) int {
		return cmp.Or(cmp.Compare(a.need(), b.need()), cmp.Compare(a.key.Name, b.key.Name))
	})

	untagged := d.Group.AsAutoscalerSees(nil).Template()
	var candidates []wanted
	for _, w := range all {
		_, exists := d.Group.Tags[w.key.Tag()]
		_, kept := d.wanted[w.key.Tag()]
		was := d.ownership(w.key.Tag())
		switch declared := w.source == nodemodel.Declared; {
		case w.key.Kind == autoscaler.Taint && nodemodel.IsAgentTaint(w.key.Name):
			// A node sheds it, so its tag would keep the group from waking for any pod.
			continue
		case declared && exists && (was == foreign || was == adopted):
			w.owned = adopted
		case declared:
		case exists && was == foreign, kept, d.goesWithoutSaying(w, &untagged):
			continue
		case w.source == nodemodel.Learned:
			w.owned = learned
		}
		if err := autoscaler.Check(w.key, w.value); err != nil {
			d.skip(w.key, err.Error())
		} else {
			candidates = append(candidates, w)
		}
	}
	return candidates
}

// goesWithoutSaying reports whether the autoscaler knows the value without a tag. A learned value that
// differs from the derived one needs its tag even so, as the only record of it.
func (d *draft) goesWithoutSaying(w wanted, untagged *fit.Node) bool {
	if derived, ok := d.Model.Derived[w.key]; ok && derived != w.value {
		return false
	}
	switch w.key.Kind {
	case autoscaler.Label:
		known, ok := untagged.Labels[w.key.Name]
		return ok && known == w.value
	case autoscaler.Resource:
		quantity, err := fit.ParseQuantity(w.value)
		return err == nil && quantity.Equal(untagged.Allocatable[corev1.ResourceName(w.key.Name)])
	default:
		return false
	}
}

// need ranks a tag. Among resources, those that the autoscaler would take as absent come
// before those that it would only overestimate.
func (w wanted) need() int {
	isLabel, isResource := w.key.Kind == autoscaler.Label, w.key.Kind == autoscaler.Resource
	return slices.Index([]bool{
		w.key.Kind == autoscaler.Taint,
		isLabel && w.source == nodemodel.Declared,
		isResource && !nodemodel.DependsOnLaunch(w.key),
		w.key == autoscaler.ResourceKey(corev1.ResourceEphemeralStorage),
		isResource,
		w.key == autoscaler.LabelKey(corev1.LabelOSStable),
		isLabel && w.source == nodemodel.Derived,
		w.key.Kind == autoscaler.Option,
		isLabel,
	}, true)
}
