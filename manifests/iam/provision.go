package iam

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodewake/nodewake/internal/catalog"
)

func provisionStatements(s Scope) []Statement {
	// The provisioner reads no self-managed group.
	s.SelfManaged = false
	tags := catalog.Tags(s.Cluster, "")
	owned := func(prefix string) Condition {
		return Condition{"StringEquals": {prefix + catalog.OwnerTag: {tags[catalog.OwnerTag]}}}
	}
	// Other tags may come with the ownership tag: those of the group that a pool copies are not known here.
	withOwnerTag := owned("aws:RequestTag/")
	cluster, ownGroups := s.arn("eks", "cluster/"+s.Cluster), s.arn("eks", "nodegroup/"+s.Cluster+"/"+catalog.NamePrefix+"*/*")
	ownASGs := asgTagIs("eks:cluster-name", s.Cluster)
	ownASGs["StringLike"] = map[string][]string{"autoscaling:ResourceTag/eks:nodegroup-name": {catalog.NamePrefix + "*"}}

	return slices.Concat(modelReads(s), []Statement{
		s.onCluster("ReadCluster", "eks:DescribeCluster"),
		allow("CreateOwnGroups", cluster, withOwnerTag, "eks:CreateNodegroup", "eks:TagResource"),
		allow("TagOwnGroups", ownGroups, withOwnerTag, "eks:TagResource"),
		allow("ChangeOwnGroups", ownGroups, owned("aws:ResourceTag/"), "eks:DeleteNodegroup", "eks:UpdateNodegroupConfig"),
		s.onASGs("WriteFirstTemplateTags", withOwnTagKeys(ownASGs), "autoscaling:CreateOrUpdateTags"),
	}, checkedByEKS(s))
}

// checkedByEKS lists the rights that EKS checks when a caller creates a node group. The provisioner makes none of these calls.
func checkedByEKS(s Scope) []Statement {
	role := func(name string) string {
		return "arn:" + s.partition() + ":iam::" + cmp.Or(s.Account, "*") + ":role/" + name
	}
	nodeRole := role(cmp.Or(strings.TrimPrefix(s.NodeRole, "/"), "*"))
	if strings.HasPrefix(s.NodeRole, "arn:") {
		nodeRole = s.NodeRole
	}
	return []Statement{
		allow("EKSPassNodeRole", nodeRole, Condition{"StringEquals": {"iam:PassedToService": {"eks.amazonaws.com"}}}, "iam:PassRole"),
		allow("EKSCheckNodeRole", nodeRole, nil, "iam:GetRole", "iam:ListAttachedRolePolicies"),
		allow("EKSCheckServiceRole", role("*AWSServiceRoleForAmazonEKSNodegroup"), nil, "iam:GetRole"),
		allow("EKSCheckLaunchTemplate", "*",
			Condition{"ArnLike": {"ec2:LaunchTemplate": {s.arn("ec2", "launch-template/*")}}}, "ec2:RunInstances"),
		allow("EKSCheckLaunchTemplateTags", "*", Condition{"StringEquals": {"ec2:CreateAction": {"RunInstances"}}}, "ec2:CreateTags"),
	}
}
