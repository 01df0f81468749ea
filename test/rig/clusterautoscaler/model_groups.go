package clusterautoscaler

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
)

// The error codes of a back-off.
const (
	launchFailed = "placeholder-cannot-be-fulfilled"
	timedOut     = "timeout"
)

type group struct {
	*cloud.Group
	desired int32
	// resizedAt is when the model last set the size. scalingUp holds from a scale-up until its nodes have started.
	resizedAt, scaledUpAt time.Time
	scalingUp             bool
	// draDevices is how many devices a node of the group was seen to have.
	draDevices int64

	// failure is an error code, from when a failure is seen until the size is reset.
	failure      string
	backoffCode  string
	backoff      time.Duration
	backoffUntil time.Time
}

func (m *model) sortedGroups() (groups []*group) {
	for _, name := range slices.Sorted(maps.Keys(m.groups)) {
		groups = append(groups, m.groups[name])
	}
	return groups
}

func hasDiscoveryTags(g *cloud.Group) bool {
	return !slices.ContainsFunc(autoscaler.DiscoveryTags(g.Cluster), func(key string) bool {
		_, tagged := g.Tags[key]
		return !tagged
	})
}

func (m *model) refresh(ctx context.Context, now time.Time) error {
	read, err := m.reader.Groups(ctx, true)
	if err != nil {
		return err
	}
	groups := map[string]*group{}
	for _, found := range read {
		if found.Err != nil || found.ASG == nil || !hasDiscoveryTags(found) {
			continue
		}
		g := m.groups[found.ASGName()]
		if g == nil {
			g = &group{}
		}
		g.Group, g.desired, groups[found.ASGName()] = found, *found.ASG.DesiredCapacity, g
		if int(g.desired) > len(g.ASG.Instances) && m.hasFailedLaunch(ctx, g) {
			g.failure = launchFailed
		}
	}
	m.groups, m.refreshedAt = groups, now
	return nil
}

// hasFailedLaunch looks for a Failed activity since the model last set the size. A Cancelled one does not count.
func (m *model) hasFailedLaunch(ctx context.Context, g *group) bool {
	history, err := m.account.AutoScaling.DescribeScalingActivities(ctx,
		&autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: g.ASG.AutoScalingGroupName})
	return err == nil && slices.ContainsFunc(history.Activities, func(activity asgtypes.Activity) bool {
		return activity.StatusCode == asgtypes.ScalingActivityStatusCodeFailed && !activity.StartTime.Before(g.resizedAt)
	})
}

func (m *model) backOffFailedGroups(s *snapshot, now time.Time) {
	for _, g := range m.groups {
		if g.scalingUp = g.scalingUp && s.coming(g) > 0; !g.scalingUp {
			continue
		}
		if g.failure == "" && now.Sub(g.scaledUpAt) > m.provisionTime {
			g.failure = timedOut
		}
		if g.failure != "" {
			g.backoff = min(max(2*g.backoff, m.initialBackoff), m.maxBackoff)
			g.scalingUp, g.backoffCode, g.backoffUntil = false, g.failure, now.Add(g.backoff)
			m.logf("Backing off %s for %v: %s", g.Name, g.backoff, g.failure)
		}
	}
}

// resetFailedGroups takes back the launches that have not happened. After a timeout it also ends the instances that have no node.
func (m *model) resetFailedGroups(ctx context.Context, s *snapshot) error {
	for _, g := range m.groups {
		if g.failure == "" {
			continue
		}
		instances, err := m.account.Instances(ctx, g.ASGName())
		if err != nil {
			return err
		}
		if err := m.resize(ctx, g, max(int32(len(instances)), *g.ASG.MinSize)); err != nil {
			return err
		}
		for _, instance := range instances {
			joined := slices.ContainsFunc(s.nodes, func(n *node) bool { return n.instanceID == instance.ID })
			if g.failure == timedOut && !joined {
				if err := m.terminate(ctx, g, instance.ID); err != nil {
					return err
				}
			}
		}
		g.failure, m.refreshedAt = "", time.Time{}
	}
	return nil
}

func (m *model) resize(ctx context.Context, g *group, desired int32) error {
	m.logf("Setting the size of %s to %d", g.Name, desired)
	start := time.Now().Truncate(time.Millisecond) // An activity's time has no finer unit.
	_, err := m.account.AutoScaling.SetDesiredCapacity(ctx,
		&autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: g.ASG.AutoScalingGroupName, DesiredCapacity: &desired})
	if err == nil {
		g.desired, g.resizedAt = desired, start
	}
	return err
}

func (m *model) terminate(ctx context.Context, g *group, instanceID string) error {
	m.logf("Terminating %s of %s", instanceID, g.Name)
	_, err := m.account.AutoScaling.TerminateInstanceInAutoScalingGroup(ctx,
		&autoscaling.TerminateInstanceInAutoScalingGroupInput{InstanceId: &instanceID, ShouldDecrementDesiredCapacity: new(true)})
	if err == nil {
		g.desired, m.refreshedAt = g.desired-1, time.Time{}
	}
	return err
}
