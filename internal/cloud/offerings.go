package cloud

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// maxFilterValues is the most that EC2 takes in one call.
const maxFilterValues = 200

// ZonesOffering returns the zones in which EC2 offers each of the instance types. That says nothing about free capacity.
func (c *Clients) ZonesOffering(ctx context.Context, instanceTypes []string) (map[string][]string, error) {
	zones := map[string][]string{}
	for names := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(instanceTypes))), maxFilterValues) {
		input := &ec2.DescribeInstanceTypeOfferingsInput{LocationType: ec2types.LocationTypeAvailabilityZone, Filters: byInstanceType(names)}
		for pages := ec2.NewDescribeInstanceTypeOfferingsPaginator(c.EC2, input); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, Named(err)
			}
			for _, offering := range page.InstanceTypeOfferings {
				name := string(offering.InstanceType)
				zones[name] = append(zones[name], aws.ToString(offering.Location))
			}
		}
	}
	return zones, nil
}
