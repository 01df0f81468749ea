package cloud

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// IngressRules are the inbound rules of some security groups, by the group's ID.
type IngressRules map[string][]ec2types.IpPermission

// IngressRules reads the inbound rules of security groups. There must be at least one ID.
func (c *Clients) IngressRules(ctx context.Context, ids []string) (IngressRules, error) {
	out, err := c.EC2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{GroupIds: ids})
	if err != nil {
		return nil, Named(err)
	}
	rules := IngressRules{}
	for _, group := range out.SecurityGroups {
		rules[aws.ToString(group.GroupId)] = group.IpPermissions
	}
	return rules, nil
}

// MayAllow reports whether a member of one of the source groups may reach a TCP port on a member of the groups.
// A rule for a range of addresses counts, because the source's address is not known.
func (r IngressRules) MayAllow(groups, sources []string, port int32) bool {
	fromSource := func(pair ec2types.UserIdGroupPair) bool { return slices.Contains(sources, aws.ToString(pair.GroupId)) }
	allows := func(rule ec2types.IpPermission) bool {
		protocol := aws.ToString(rule.IpProtocol)
		opensPort := protocol == "-1" || protocol == "tcp" && aws.ToInt32(rule.FromPort) <= port && port <= aws.ToInt32(rule.ToPort)
		byAddress := len(rule.IpRanges)+len(rule.Ipv6Ranges)+len(rule.PrefixListIds) > 0
		return opensPort && (byAddress || slices.ContainsFunc(rule.UserIdGroupPairs, fromSource))
	}
	return slices.ContainsFunc(groups, func(id string) bool { return slices.ContainsFunc(r[id], allows) })
}
