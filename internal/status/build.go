package status

import (
	"errors"
	"slices"
	"time"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/text"
)

// builder holds what the groups of one report share.
type builder struct {
	Input

	autoscaler inventory.AutoscalerState
	scaleDown  *cluster.ScaleDown
	period     *Period
}

// Build works out the report.
func Build(in Input) *Report {
	s := in.Snapshot
	b := &builder{Input: in, autoscaler: s.AutoscalerSummary().State, scaleDown: s.ScaleDown(), period: newPeriod(in.Since, s.Now)}
	r := &Report{
		Cluster: in.Cluster, Time: s.Now.UTC().Truncate(time.Second), Autoscaler: b.autoscaler, Steering: s.Steering(), Period: b.period,
		Pools: []Pool{}, Groups: []*Group{}, LeftOut: append([]cluster.Omission{}, s.LeftOut(in.Skipped)...),
		Unread: unread(s), unfolded: in.All,
	}
	for _, g := range b.groups() {
		if len(in.Pools) == 0 || slices.ContainsFunc(g.Pools, b.includes) {
			r.Groups = append(r.Groups, g)
		}
	}
	for _, pool := range s.Config.Pools {
		if b.includes(pool.Name) {
			groups := r.groupsOf(pool.Name)
			r.Pools = append(r.Pools, Pool{Name: pool.Name, Groups: namesOf(groups), Total: totalsOf(groups)})
		}
	}
	r.Total, r.Waiting = totalsOf(r.Groups), b.waiting(r.Groups)
	return r
}

func (b *builder) includes(pool string) bool {
	return len(b.Pools) == 0 || slices.Contains(b.Pools, pool)
}

func namesOf(groups []*Group) []string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.Name
	}
	return names
}

func totalsOf(groups []*Group) Totals {
	t := Totals{Groups: len(groups)}
	for _, g := range groups {
		if g.awake() {
			t.Awake++
		}
		if g.Health.State == Unhealthy {
			t.Unhealthy++
		}
		t.Nodes += g.nodes()
		t.IdleNodes += len(g.Idle)
		t.Devices = addDevices(t.Devices, g.Devices...)
		if g.History != nil {
			t.NodeHours = hundredths(t.NodeHours + g.History.NodeHours)
			t.FailedLaunches += g.History.FailedLaunches
		}
	}
	return t
}

// unread lists the failed reads. Groups that failed in the same way share an entry.
func unread(s *cluster.Snapshot) []Unread {
	type entryKey struct {
		subject Subject
		cause   string
	}
	failures, index := []Unread{}, map[entryKey]int{}
	add := func(subject Subject, err error, groups ...string) {
		if err == nil {
			return
		}
		message := text.Clause(err.Error())
		key := entryKey{subject, message}
		// AWS names the group in a denial, but one missing right is one failure.
		if call, ok := errors.AsType[*cloud.CallError](err); ok && cloud.IsDenied(err) {
			key.cause = call.Action
		}
		if at, seen := index[key]; seen {
			failures[at].Groups = append(failures[at].Groups, groups...)
		} else {
			index[key] = len(failures)
			failures = append(failures, Unread{Subject: subject, Groups: groups, Error: message})
		}
	}
	add(NodeGroups, s.NodeGroups.Err)
	add(PlannedSizes, s.Planned.Err)
	for _, g := range s.Groups {
		add(NodeGroups, g.Unread(), g.Name)
		add(ScalingActivities, s.Activities[g.Name].Err, g.Name)
	}
	if joined, failed := s.KubernetesErr().(interface{ Unwrap() []error }); failed {
		for _, err := range joined.Unwrap() {
			add(Kubernetes, err)
		}
	}
	add(Kubernetes, s.SteeringSignals.Err)
	return failures
}

// groups lists what AWS knows or, if it could not be asked, what Kubernetes does.
func (b *builder) groups() []*Group {
	if b.Snapshot.NodeGroups.Err != nil {
		return b.groupsWithoutAWS()
	}
	var groups []*Group
	for _, g := range b.Snapshot.Groups {
		if g.Name != cloud.UnlistedSelfManaged {
			groups = append(groups, b.group(g))
		}
	}
	return groups
}
