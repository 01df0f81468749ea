package cloud

import (
	"context"
	"strings"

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

// ASG reads one Auto Scaling group, and returns nil if there is none.
func (c *Clients) ASG(ctx context.Context, name string) (*asgtypes.AutoScalingGroup, error) {
	found, err := c.ASGs(ctx, []string{name})
	return found[name], err
}

// Gone reports whether an Auto Scaling group is known to be deleted, or being deleted.
func (c *Clients) Gone(ctx context.Context, name string) bool {
	asg, err := c.ASG(ctx, name)
	return err == nil && (asg == nil || aws.ToString(asg.Status) != "")
}

func (c *Clients) describeASGs(
	ctx context.Context, input *autoscaling.DescribeAutoScalingGroupsInput,
) (map[string]*asgtypes.AutoScalingGroup, error) {
	input.MaxRecords = aws.Int32(pageSize)
	asgs := map[string]*asgtypes.AutoScalingGroup{}
	for pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(c.AutoScaling, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, Named(err)
		}
		for i, asg := range page.AutoScalingGroups {
			asgs[aws.ToString(asg.AutoScalingGroupName)] = &page.AutoScalingGroups[i]
		}
	}
	return asgs, nil
}

// InUse reports whether an instance counts towards its group's desired size: it is not ending, detached or on standby.
func InUse(instance asgtypes.Instance) bool {
	state := instance.LifecycleState
	return state == "" || state == asgtypes.LifecycleStateInService || strings.HasPrefix(string(state), string(asgtypes.LifecycleStatePending))
}
