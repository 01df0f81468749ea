package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// MaxASGsPerCall is how many Auto Scaling groups one call can read by name.
const MaxASGsPerCall = pageSize

// WithoutRetries returns clients that try each call to Auto Scaling once, for a caller that polls and has a back-off of its own.
func (c *Clients) WithoutRetries() *Clients {
	once := *c
	once.AutoScaling = autoscaling.New(c.AutoScaling.Options(), func(o *autoscaling.Options) { o.Retryer = aws.NopRetryer{} })
	return &once
}

// ASGs reads Auto Scaling groups by name, and leaves out those that do not exist. It needs between 1 and MaxASGsPerCall names.
func (c *Clients) ASGs(ctx context.Context, names []string) (map[string]*asgtypes.AutoScalingGroup, error) {
	return c.describeASGs(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: names})
}
