package cluster

import (
	"context"
	"sync"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/daemon"
)

// passLength is how long before its snapshot's time a full pass may have read a group.
const passLength = 30 * time.Second

// Follower keeps a full snapshot up to date between two passes, at a small part of the cost of a pass.
// It takes Kubernetes from the source's watches, and polls AWS only for the groups that it is asked to follow.
type Follower struct {
	source *Source
	poller *poller

	mu   sync.Mutex
	base *Snapshot
}

// NewFollower needs a source that watches and can reach AWS. It calls polled whenever it has news from AWS.
func NewFollower(source *Source, polled func()) *Follower {
	return &Follower{source: source, poller: newPoller(source.AWS.Value.WithoutRetries(), polled)}
}

// Run polls AWS until ctx ends. It may be called again after that.
func (f *Follower) Run(ctx context.Context) {
	f.poller.trigger.Run(ctx, f.poller.poll)
	f.Follow(nil)
	f.SetBase(nil)
}

// SetBase gives the follower the snapshot of a full pass, which must not change afterwards.
func (f *Follower) SetBase(base *Snapshot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.base = base
}

// Follow replaces the list of groups to poll.
func (f *Follower) Follow(interests []Interest) { f.poller.follow(interests) }

// Err is set while AWS denies the reads, or has failed them for some seconds.
func (f *Follower) Err() error { return f.poller.err(time.Now()) }

// Snapshot returns the cluster as it is now, with the models and tag plans of the last full pass. It is nil before the first.
func (f *Follower) Snapshot(ctx context.Context, cfg *config.Config) *Snapshot {
	f.mu.Lock()
	base := f.base
	f.mu.Unlock()
	if base == nil {
		return nil
	}
	// The readings come first, so that a node is never older than the list of instances that it is looked up in.
	readings := f.poller.latest()
	facts := f.source.Read(ctx, Request{Config: cfg, Parts: Nodes | DaemonSets | Autoscaler | AllPods | DeviceClaims})
	return base.Refreshed(facts, readings)
}

// Reading is what was last read of an Auto Scaling group.
type Reading struct {
	ASG *asgtypes.AutoScalingGroup
	// Activities were read before the group. So the group lists any instance that launched together with a failure.
	Activities []asgtypes.Activity
	// At and ActivitiesAt are when the calls began.
	At, ActivitiesAt time.Time
}

// Refreshed returns a snapshot of newer facts from Kubernetes, and newer readings by the name of the Auto Scaling group.
// The groups keep their models and tag plans, which are the costly part of a snapshot.
func (s *Snapshot) Refreshed(kubernetes Facts, readings map[string]Reading) *Snapshot {
	kubernetes.NodeGroups.Value, kubernetes.Activities = nil, map[string]Read[[]asgtypes.Activity]{}
	kubernetes.Parts |= s.Parts & (AllGroups | ProvisionedPools)
	kubernetes.Provisioned, kubernetes.Planned = s.Provisioned, s.Planned
	fresh := New(kubernetes)
	for _, old := range s.Groups {
		group, plan, readAt := *old.Group, *old.Plan, s.Now.Add(-passLength)
		if reading, found := readings[old.ASGName()]; found {
			fresh.Activities[old.Name] = ReadOf(reading.Activities, nil)
			if reading.At.After(readAt) {
				group.ASG, readAt = reading.ASG, reading.At
			}
		}
		plan.Group = &group
		g := fresh.newGroup(&plan)
		g.ReadAt = readAt
		fresh.Groups, fresh.NodeGroups.Value = append(fresh.Groups, g), append(fresh.NodeGroups.Value, &group)
		for _, node := range g.Nodes {
			fresh.groupOf[node] = g
		}
	}
	fresh.assessHealth()
	return fresh
}

// OnPodChange calls notify whenever a pod that passes the filter appears, changes or stops passing it. The source must watch.
func (s *Source) OnPodChange(filter func(*corev1.Pod) bool, notify func()) {
	onChange[corev1.Pod](s, AllPods, cache.FilteringResourceEventHandler{
		FilterFunc: func(object any) bool {
			pod, known := object.(*corev1.Pod)
			return !known || filter(pod)
		},
		Handler: daemon.OnEvent(notify),
	})
}

// OnNodeChange calls notify whenever a node appears, changes or goes. The source must watch.
func (s *Source) OnNodeChange(notify func()) { onChange[corev1.Node](s, Nodes, daemon.OnEvent(notify)) }

func onChange[T any](s *Source, part Parts, handler cache.ResourceEventHandler) {
	for _, reader := range s.kinds {
		if k, ok := reader.(*kind[T]); ok && k.askedBy == part {
			_, _ = k.cache.AddEventHandler(handler) // This fails only on an informer that has stopped.
		}
	}
}
