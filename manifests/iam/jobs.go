package iam

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/tagplan"
)

var jobs = map[string]func(Scope) []Statement{
	"sync":       syncStatements,
	"doctor":     doctorStatements,
	"autoscaler": autoscalerStatements,
	"provision":  provisionStatements,
}

// Jobs names the jobs that have a policy.
func Jobs() []string { return slices.Sorted(maps.Keys(jobs)) }

// For returns the policy for one of [Jobs].
func For(job string, scope Scope) (Policy, error) {
	statements, known := jobs[job]
	if !known {
		return Policy{}, fmt.Errorf("no policy for %q: want one of %s", job, strings.Join(Jobs(), ", "))
	}
	if err := scope.validate(); err != nil {
		return Policy{}, err
	}
	return Policy{Version: "2012-10-17", Statement: statements(scope)}, nil
}

// modelReads is what it takes to model the cluster's nodes and to see their launches.
func modelReads(s Scope) []Statement {
	reads := []string{
		"autoscaling:DescribeAutoScalingGroups",
		"autoscaling:DescribeScalingActivities",
		"ec2:DescribeAvailabilityZones",
		"ec2:DescribeImages",
		"ec2:DescribeInstanceTypes",
		"ec2:DescribeLaunchTemplates",
		"ec2:DescribeLaunchTemplateVersions",
		// Only doctor and pools that provision need these, but adding one should not need a new policy.
		"ec2:DescribeInstanceTypeOfferings",
		"ec2:DescribeSubnets",
	}
	if s.SelfManaged {
		reads = append(reads, "autoscaling:DescribeLaunchConfigurations")
	}
	return []Statement{
		s.onCluster("ListNodeGroups", "eks:ListNodegroups"),
		s.onNodeGroups("ReadNodeGroups", "eks:DescribeNodegroup"),
		s.inRegion("ReadWhatGroupsLaunch", reads...),
	}
}

func withOwnTagKeys(groups Condition) Condition {
	groups["ForAllValues:StringLike"] = map[string][]string{"aws:TagKeys": {autoscaler.TemplatePrefix + "*", tagplan.MarkerKey}}
	return groups
}

func syncStatements(s Scope) []Statement {
	writeOwnTags := func(sid string, groups Condition) Statement {
		return s.onASGs(sid, withOwnTagKeys(groups), "autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags")
	}
	statements := append(modelReads(s), writeOwnTags("TagManagedGroups", asgTagIs("eks:cluster-name", s.Cluster)))
	if s.SelfManaged {
		statements = append(statements, writeOwnTags("TagSelfManagedGroups", asgHasTag("kubernetes.io/cluster/"+s.Cluster)))
	}
	return statements
}

func doctorStatements(s Scope) []Statement {
	return append(modelReads(s), s.onCluster("ReadCluster", "eks:DescribeCluster"),
		s.inRegion("ReadSecurityGroups", "ec2:DescribeSecurityGroups"),
		s.inRegion("OptionalReadQuotas", "servicequotas:GetAWSDefaultServiceQuota", "servicequotas:GetServiceQuota"))
}

func autoscalerStatements(s Scope) []Statement {
	return []Statement{
		s.onNodeGroups("ReadNodeGroups", "eks:DescribeNodegroup"),
		s.inRegion("ReadWhatGroupsLaunch",
			"autoscaling:DescribeAutoScalingGroups",
			"autoscaling:DescribeLaunchConfigurations",
			"autoscaling:DescribeScalingActivities",
			"ec2:DescribeImages",
			"ec2:DescribeInstanceTypes",
			"ec2:DescribeLaunchTemplateVersions",
			"ec2:GetInstanceTypesFromInstanceRequirements"),
		// Like auto-discovery, the condition accepts any value of the tag.
		s.onASGs("ScaleDiscoveredGroups", asgHasTag("k8s.io/cluster-autoscaler/"+s.Cluster),
			"autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"),
	}
}
