package cloud

import (
	"context"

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
