package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/health"
)

// Extend returns a new snapshot that also has these parts of Kubernetes. It is for a source that does not watch.
func (s *Source) Extend(ctx context.Context, snapshot *Snapshot, parts Parts) *Snapshot {
	f := snapshot.Facts
	if f.Parts |= parts; f.Parts.has(AllPods) {
		parts &^= UnscheduledPods
	}
	var reads sync.WaitGroup
	for _, k := range s.kinds {
		if parts.has(k.part()) {
			reads.Go(func() { k.read(ctx, s.Kube, &f) })
		}
	}
	reads.Wait()
	return New(f)
}

// AddLaunches reads the scaling activities of some groups into a snapshot that is not yet shared, and assesses its health again.
func (s *Source) AddLaunches(ctx context.Context, snapshot *Snapshot, wanted func(*Group) bool) {
	var groups []*cloud.Group
	for _, g := range snapshot.Groups {
		if _, read := snapshot.Activities[g.Name]; !read && wanted(g) {
			groups = append(groups, g.Group)
		}
	}
	if len(groups) == 0 {
		return
	}
	activities := map[string]Read[[]asgtypes.Activity]{}
	maps.Copy(activities, snapshot.Activities)
	maps.Copy(activities, readActivities(ctx, s.AWS.Value.Clients, groups))
	snapshot.Activities = activities
	snapshot.assessHealth()
}

// InDemand returns a test for the groups whose launches matter now: those that are starting a node, have just failed to,
// or could run a waiting pod.
func (s *Snapshot) InDemand() func(*Group) bool {
	waiting := s.DistinctWaiting()
	return func(g *Group) bool {
		return g.Health.Unlaunched+len(g.Health.Starting) > 0 || g.Health.Has(health.BackedOff) ||
			slices.ContainsFunc(waiting, func(pod *WaitingPod) bool { return pod.Fits(&g.Node) })
	}
}
