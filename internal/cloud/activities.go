package cloud

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// LatestActivities reads the last few scaling activities of an Auto Scaling group, newest first.
func (c *Clients) LatestActivities(ctx context.Context, asg string) ([]asgtypes.Activity, error) {
	input := &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &asg, MaxRecords: aws.Int32(20)}
	out, err := c.AutoScaling.DescribeScalingActivities(ctx, input)
	if err != nil {
		return nil, Named(err)
	}
	return out.Activities, nil
}

// ActivityRetention is how long AWS keeps scaling activities.
const ActivityRetention = 6 * 7 * 24 * time.Hour

// ActivitiesSince reads every scaling activity that started at or after a time, and may add some older ones.
// Those under way come first, and then the others from the newest.
func (c *Clients) ActivitiesSince(ctx context.Context, asg string, since time.Time) ([]asgtypes.Activity, error) {
	input := &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &asg, MaxRecords: aws.Int32(pageSize)}
	isOlder := func(a asgtypes.Activity) bool { return a.EndTime != nil && aws.ToTime(a.StartTime).Before(since) }
	var activities []asgtypes.Activity
	for pages := autoscaling.NewDescribeScalingActivitiesPaginator(c.AutoScaling, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, Named(err)
		}
		activities = append(activities, page.Activities...)
		if slices.ContainsFunc(page.Activities, isOlder) {
			break
		}
	}
	return activities, nil
}
