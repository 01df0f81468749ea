package tagplan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// Planner plans from facts that have been gathered.
type Planner struct {
	Config *config.Config
	// Nodes is nil without access to Kubernetes. No learned value is then removed, except by Forget.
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
	// Relatives may be nil. No group then inherits learned values.
	Relatives Relatives
}

// pass is a planner with what it works out once for all groups.
type pass struct {
	Planner

	plugins *nodemodel.Plugins
	daemons []*fit.Pod
	live    liveGroups
}

// Plans plans each group. Pass all of a cluster's groups, since a group's tags can depend on the others.
func (pl Planner) Plans(groups []*cloud.Group) []*Plan {
	p := &pass{Planner: pl, plugins: nodemodel.NewPlugins(pl.DaemonSets), daemons: fit.DaemonPods(pl.DaemonSets), live: liveGroups{}}
	plans := make([]*Plan, len(groups))
	var drafts []*draft
	for i, g := range groups {
		plans[i] = &Plan{Group: g, Err: g.Unread(), Excluded: pl.Config.Sync.Exclude.Match(g.Name)}
		if g.Err != nil || g.ASG == nil || g.Deleting() {
			continue
		}
		d, err := p.newDraft(plans[i])
		p.live.add(d.Model)
		if err != nil {
			d.Err = err
		} else if !d.Excluded {
			drafts = append(drafts, d)
		}
	}
	for _, d := range drafts {
		d.choose()
		d.diff()
	}
	return plans
}

// newDraft models a group. It does so even if it returns an error, which means that the group's tags must not be changed.
func (p *pass) newDraft(plan *Plan) (*draft, error) {
	g := plan.Group
	before, markerErr := readMarker(g.Tags)
	stored, recordErr := readRecord(g.Tags)
	d := &draft{Plan: plan, pass: p, before: before, wanted: map[string]wanted{}}
	d.Model = nodemodel.New(g)
	d.Model.Flags, d.Model.Pools, d.Model.Foreign = p.Flags, p.Config.Pools, d.tagsThatAre(foreign)
	d.Model.Observe(p.Nodes, p.Now)
	if slices.Contains(p.Forget, g.Name) {
		d.record, d.Model.SampleNodes = record{settings: settingsOf(g)}, nil
	} else {
		d.recall(stored)
		if stored == nil && len(d.Model.Learned) == 0 && p.Relatives != nil && g.Partial == nil {
			d.inherit()
		}
		d.learn()
	}
	return d, cmp.Or(markerErr, recordErr)
}

// PlanRemoval plans to take off the tags that nodewake added, and to leave those that it adopted.
// With KeepLearned it also leaves what was learned.
func (pl Planner) PlanRemoval(g *cloud.Group) *Plan {
	plan := &Plan{Group: g, Err: g.Err}
	if g.Err != nil || g.Deleting() {
		return plan
	}
	owned, markerErr := readMarker(g.Tags)
	stored, recordErr := readRecord(g.Tags)
	plan.Err = cmp.Or(markerErr, recordErr)
	if plan.Err != nil {
		return plan
	}
	left := marker{stamp: owned.stamp, keys: map[keyHash]ownership{}}
	for _, tag := range slices.Sorted(maps.Keys(g.Tags)) {
		key, isTemplate := autoscaler.ParseKey(tag)
		isRecorded := stored != nil && key.Kind == autoscaler.Resource && stored.resources[corev1.ResourceName(key.Name)] != ""
		switch was := owned.ownership(tag); {
		case isRecord(tag) && !pl.KeepLearned:
			plan.Remove = append(plan.Remove, tag)
		case !isTemplate || was == foreign || was == adopted:
		case pl.KeepLearned && (was == learned || isRecorded):
			left.keys[hashKey(tag)] = was
		default:
			plan.Remove = append(plan.Remove, tag)
		}
	}
	if have, marked := g.Tags[MarkerKey]; marked && len(left.keys) == 0 {
		plan.Remove = append(plan.Remove, MarkerKey)
	} else if marked && left.String() != have {
		plan.Set = map[string]string{MarkerKey: left.String()}
	}
	return plan
}
