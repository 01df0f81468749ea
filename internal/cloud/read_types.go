package cloud

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func (r *Reader) readTypes(ctx context.Context, groups []*Group) {
	var wanted []string
	for _, g := range groups {
		wanted = append(wanted, g.typeNames()...)
	}
	slices.Sort(wanted)
	// A repeated name would fail the call.
	for chunk := range slices.Chunk(slices.DeleteFunc(slices.Compact(wanted), r.types.has), pageSize) {
		r.fetchTypes(ctx, chunk)
	}
	for _, g := range groups {
		for _, name := range g.typeNames() {
			t, err := r.types.get(name, func() (*InstanceType, error) { return nil, fmt.Errorf("EC2 does not know instance type %s", name) })
			if err != nil {
				g.addFailure(err)
				break
			}
			g.Types = append(g.Types, t)
		}
	}
}

func (r *Reader) fetchTypes(ctx context.Context, names []string) {
	input := &ec2.DescribeInstanceTypesInput{}
	for _, name := range names {
		input.InstanceTypes = append(input.InstanceTypes, ec2types.InstanceType(name))
	}
	types, err := r.describeTypes(ctx, input)
	if HasCode(err, "InvalidInstanceType") && len(names) > 1 {
		// One unknown name fails the whole call, so find it by halving the list.
		r.fetchTypes(ctx, names[:len(names)/2])
		r.fetchTypes(ctx, names[len(names)/2:])
		return
	}
	for _, t := range types {
		r.types.put(t.Name, t, nil)
	}
	if err != nil {
		for _, name := range names {
			r.types.put(name, nil, err)
		}
	}
}

// describeTypes reads every page of instance types that the input asks for.
func (c *Clients) describeTypes(ctx context.Context, input *ec2.DescribeInstanceTypesInput) ([]*InstanceType, error) {
	var types []*InstanceType
	for pages := ec2.NewDescribeInstanceTypesPaginator(c.EC2, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, Named(err)
		}
		for i := range page.InstanceTypes {
			types = append(types, NewInstanceType(&page.InstanceTypes[i]))
		}
	}
	return types, nil
}

// InstanceTypesLike reads the instance types whose names match a pattern such as m5.*.
func (c *Clients) InstanceTypesLike(ctx context.Context, patterns []string) ([]*InstanceType, error) {
	return c.describeTypes(ctx, &ec2.DescribeInstanceTypesInput{Filters: byInstanceType(patterns)})
}

// byInstanceType filters an EC2 call by names or patterns of instance types.
func byInstanceType(values []string) []ec2types.Filter {
	return []ec2types.Filter{{Name: aws.String("instance-type"), Values: values}}
}
