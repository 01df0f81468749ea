package rig_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

func activities(t require.TestingT, account *rig.AWS, group string) []asgtypes.Activity {
	out, err := account.AutoScaling.DescribeScalingActivities(context.Background(),
		&autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: new(account.ASGName(group))})
	require.NoError(t, err)
	return out.Activities
}

func TestLaunches(t *testing.T) {
	t.Parallel()
	account, ctx := rig.NewAWS(t, rig.AWSOptions{}), t.Context()
	scale := func(t *testing.T, group rig.NodeGroup, launches rig.Launches, desired int32) []rig.Instance {
		require.NoError(t, account.CreateNodeGroup(ctx, group))
		require.NoError(t, account.SetLaunches(group.Name, launches))
		instances, err := account.Scale(ctx, group.Name, desired)
		require.NoError(t, err)
		return instances
	}

	t.Run("nothing shows before the answer", func(t *testing.T) {
		assert.Empty(t, scale(t, rig.NodeGroup{Name: "slow"}, rig.Launches{Delay: time.Hour}, 1))
		assert.Empty(t, activities(t, account, "slow"))
	})

	t.Run("a group runs dry, and a retry succeeds", func(t *testing.T) {
		launches := rig.Launches{Delay: time.Millisecond, RetryAfter: 20 * time.Millisecond, Failure: rig.NoSpotCapacity, InstancesLeft: 1}
		scale(t, rig.NodeGroup{Name: "spot", CapacityType: ekstypes.CapacityTypesSpot}, launches, 2)
		rig.Eventually(t, func(t *assert.CollectT) { assert.Greater(t, len(activities(t, account, "spot")), 2) })
		assert.Len(t, account.Launched("spot"), 1)
		assert.Equal(t, "Could not launch Spot Instances. InsufficientInstanceCapacity - There is no Spot capacity available "+
			"that matches your request. Launching EC2 instance failed.", *activities(t, account, "spot")[0].StatusMessage)

		require.NoError(t, account.SetLaunches("spot", rig.Launches{}))
		rig.Eventually(t, func(t *assert.CollectT) { assert.Len(t, account.Launched("spot"), 2) })
	})

	t.Run("zones are tried in turn", func(t *testing.T) {
		launches := rig.Launches{Failure: rig.SubnetFull.Bare(), FailIn: []string{"us-east-1a"}, PendingFor: time.Hour}
		instances := scale(t, rig.NodeGroup{Name: "zones", Zones: []string{"us-east-1a", "us-east-1b"}}, launches, 1)
		require.Len(t, instances, 1)
		assert.Equal(t, "us-east-1b", instances[0].Zone)
		history, subnet := activities(t, account, "zones"), account.Subnets["us-east-1a"]
		require.Len(t, history, 2)
		assert.Equal(t, asgtypes.ScalingActivityStatusCodePreInService, history[0].StatusCode)
		assert.Nil(t, history[0].EndTime)
		assert.Equal(t, asgtypes.ScalingActivityStatusCodeFailed, history[1].StatusCode)
		assert.Regexp(t, "^There are not enough free addresses in subnet '"+subnet, *history[1].StatusMessage)
		assert.JSONEq(t, `{"Subnet ID": "`+subnet+`", "Availability Zone": "us-east-1a"}`, *history[1].Details)
	})

	t.Run("a terminated instance stays on record", func(t *testing.T) {
		instances := scale(t, rig.NodeGroup{Name: "ended"}, rig.Launches{}, 2)
		_, err := account.AutoScaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: &instances[1].ID, ShouldDecrementDesiredCapacity: new(true),
		})
		require.NoError(t, err)
		left, err := account.Instances(ctx, "ended")
		require.NoError(t, err)
		assert.Equal(t, instances[:1], left)
		require.Len(t, account.Launched("ended"), 2)
		assert.NotZero(t, account.Launched("ended")[1].TerminatedAt)
		assert.Equal(t, "Terminating EC2 instance: "+instances[1].ID, *activities(t, account, "ended")[0].Description)
	})

	t.Run("history is paged from the newest", func(t *testing.T) {
		scale(t, rig.NodeGroup{Name: "old"}, rig.Launches{}, 0)
		start := time.Date(2026, 1, 2, 3, 4, 5, 678e6, time.UTC)
		require.NoError(t, account.RecordActivity("old",
			rig.Activity{Start: start, Failure: rig.BadKMSKey}, rig.Activity{Start: start.Add(-time.Hour)}))
		input := &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: new(account.ASGName("old")), MaxRecords: new(int32(1))}
		page, err := account.AutoScaling.DescribeScalingActivities(ctx, input)
		require.NoError(t, err)
		require.Len(t, page.Activities, 1)
		assert.Equal(t, start, *page.Activities[0].StartTime)
		assert.Equal(t, asgtypes.ScalingActivityStatusCodeCancelled, page.Activities[0].StatusCode)

		input.NextToken = page.NextToken
		page, err = account.AutoScaling.DescribeScalingActivities(ctx, input)
		require.NoError(t, err)
		assert.Equal(t, asgtypes.ScalingActivityStatusCodeSuccessful, page.Activities[0].StatusCode)
		assert.Nil(t, page.NextToken)
	})
}
