// Package tagplan decides which node-template tags a group should have, and records which of them are nodewake's.
package tagplan

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// Plan is what one group's tags should be, and the changes that get them there.
type Plan struct {
	Group *cloud.Group
	// Model is nil if the group could not be read or has no ASG to tag.
	Model *nodemodel.Model
	// Excluded groups are modelled, but have no changes.
	Excluded bool
	// Sources holds each tag that is to be ours, changed or not.
	Sources map[string]nodemodel.Source
	// Set includes the marker if that changes.
	Set     map[string]string
	Remove  []string
	Skipped []Skipped
	// Err is a failure to read or write the group. There may be changes all the same.
	Err error
	// Applied is set once the changes have been written.
	Applied bool

	// claim is the marker to write before the values. It differs from the final one in not yet
	// calling a tag learned while the tag still holds a value that was not.
	claim string
}

// Skipped is a tag that does not fit or cannot be spelt.
type Skipped struct {
	Key    string `json:"key"`
	Reason string `json:"reason"`
}

// Changes counts the tags that the plan sets or removes, the marker aside.
func (p *Plan) Changes() int {
	changes := len(p.Set) + len(p.Remove)
	if _, ok := p.Set[MarkerKey]; ok || slices.Contains(p.Remove, MarkerKey) {
		changes--
	}
	return changes
}

// After returns the ASG's tags as the plan leaves them.
func (p *Plan) After() map[string]string {
	tags := map[string]string{}
	maps.Copy(tags, p.Group.Tags)
	for _, key := range p.Remove {
		delete(tags, key)
	}
	maps.Copy(tags, p.Set)
	return tags
}

// Tags returns the ASG's tags as they are now.
func (p *Plan) Tags() map[string]string {
	if p.Applied {
		return p.After()
	}
	return p.Group.Tags
}

// Planner plans from facts that have been gathered.
type Planner struct {
	Config *config.Config
	// Nodes is nil without access to Kubernetes.
	Nodes nodemodel.Nodes
	// DaemonSets is nil if they could not be read.
	DaemonSets []*appsv1.DaemonSet
	// Pending holds the pods that wait for a node, as far as they could be read.
	Pending []*fit.Pod
	// Flags are the autoscaler's. They are nil if it was not found.
	Flags autoscaler.Flags
	Now   time.Time
	// Forget names groups whose learned values are to be dropped.
	Forget []string
	// KeepLearned is set when Config may differ from the running syncer's. No learned value is then removed, except by Forget.
	KeepLearned bool
}

// Plans plans each group.
func (pl Planner) Plans(groups []*cloud.Group) []*Plan {
	plans := make([]*Plan, len(groups))
	for i, g := range groups {
		plans[i] = pl.Plan(g)
	}
	return plans
}

// Plan plans one group.
func (pl Planner) Plan(g *cloud.Group) *Plan {
	plan := &Plan{Group: g, Err: g.Unread(), Excluded: pl.Config.Sync.Exclude.Match(g.Name)}
	if g.Err != nil || g.ASG == nil || g.Deleting() {
		return plan
	}
	before, err := readMarker(g.Tags)
	d := &draft{Plan: plan, before: before, stamp: stampOf(g), wanted: map[string]wanted{}}
	if g.Partial != nil {
		d.stamp = before.stamp
	}

	plan.Model = nodemodel.New(g)
	plan.Model.Foreign = d.tagsThatAre(foreign)
	if !slices.Contains(pl.Forget, g.Name) {
		plan.Model.SampleNodes = pl.Nodes.SampleNodes(g, pl.Now)
		d.remembered = d.stillTrue(d.tagsThatAre(learned))
	}
	if plan.Model.Learned = d.remembered; pl.Nodes != nil {
		plan.Model.Learn(pl.Config)
	}

	if err != nil {
		plan.Err = err
	} else if !plan.Excluded {
		d.choose()
		d.diff()
	}
	return plan
}

// PlanRemoval plans to take off the tags that nodewake added, and to leave those that it adopted.
func PlanRemoval(g *cloud.Group) *Plan {
	plan := &Plan{Group: g, Err: g.Err}
	if _, marked := g.Tags[MarkerKey]; !marked || g.Deleting() {
		return plan
	}
	owned, err := readMarker(g.Tags)
	if plan.Err = err; err != nil {
		return plan
	}
	for _, tag := range slices.Sorted(maps.Keys(g.Tags)) {
		if _, isTemplate := autoscaler.ParseKey(tag); isTemplate && (owned.ownership(tag) == written || owned.ownership(tag) == learned) {
			plan.Remove = append(plan.Remove, tag)
		}
	}
	plan.Remove = append(plan.Remove, MarkerKey)
	return plan
}

// draft is a plan in the making.
type draft struct {
	*Plan

	before     marker
	stamp      stamp
	remembered nodemodel.Values
	wanted     map[string]wanted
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

// stillTrue drops the learned values that a new instance type or launch template puts in doubt.
func (d *draft) stillTrue(values nodemodel.Values) nodemodel.Values {
	maps.DeleteFunc(values, func(key autoscaler.Key, _ string) bool {
		return d.stamp.instanceType != d.before.instanceType || d.stamp.launch != d.before.launch && nodemodel.DependsOnLaunch(key)
	})
	return values
}

// diff turns the wanted tags into changes.
func (d *draft) diff() {
	tags := d.Group.Tags
	d.Set, d.Sources = map[string]string{}, map[string]nodemodel.Source{}
	claim := marker{stamp: d.stamp, keys: map[keyHash]ownership{}}
	final := marker{stamp: d.stamp, keys: map[keyHash]ownership{}}
	for tag, w := range d.wanted {
		d.Sources[tag] = w.source
		claim.keys[hashKey(tag)], final.keys[hashKey(tag)] = w.owned, w.owned
		have, exists := tags[tag]
		if exists && have == w.value {
			continue
		}
		d.Set[tag] = w.value
		if _, wasLearned := d.remembered[w.key]; exists && w.owned == learned && !wasLearned {
			claim.keys[hashKey(tag)] = written
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(tags)) {
		if _, keep := d.wanted[tag]; !keep && d.ownership(tag) != foreign {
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
