package doctor

import (
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/catalog"
)

// provisionedGroups looks for what a provisioned group shares with the group that it was copied from.
// eksctl and Terraform delete a group's role and launch template with the group.
func provisionedGroups(c *check) {
	c.canRead(c.NodeGroups.Err)
	rolesInUse := map[string]bool{}
	for _, g := range c.groups {
		if _, provisioned := catalog.Owner(g.Group.Group); !provisioned && g.Nodegroup != nil {
			rolesInUse[aws.ToString(g.Nodegroup.NodeRole)] = true
		}
	}
	allRead := !slices.ContainsFunc(c.groups, func(g *group) bool { return g.Err != nil })
	for _, g := range c.groups {
		pool, provisioned := catalog.Owner(g.Group.Group)
		if !provisioned {
			continue
		}
		role := aws.ToString(g.Nodegroup.NodeRole)
		replace := advise("Make sure that provision.from of pool %s names a working group. "+
			"The provisioner then replaces this one, once it is empty", pool)
		switch {
		case hasIssue(g, ekstypes.NodegroupIssueCodeIamNodeRoleNotFound, ekstypes.NodegroupIssueCodeIamInstanceProfileNotFound):
			c.report(Error, g.Name, fmt.Sprintf("The node role %s, or its instance profile, is gone, so no node can join.", role), replace)
		// EKS may notice a deleted role only when a node needs it, and doctor has no right to ask IAM.
		case allRead && !rolesInUse[role]:
			c.report(Warning, g.Name, fmt.Sprintf("The node role %s may be gone: the group that it was copied from no longer has it, "+
				"and eksctl and Terraform delete a group's role with the group.", role), replace)
		}
		if template := g.Nodegroup.LaunchTemplate; template != nil && g.Modelled() && g.OwnLaunch == nil {
			c.report(Error, g.Name, fmt.Sprintf("The launch template %s, version %s, is gone. EKS launches from its own copy, "+
				"but cannot update the group, and what the template names may be gone too.",
				aws.ToString(template.Id), aws.ToString(template.Version)), replace)
		}
	}
}

func hasIssue(g *group, codes ...ekstypes.NodegroupIssueCode) bool {
	return g.Nodegroup.Health != nil &&
		slices.ContainsFunc(g.Nodegroup.Health.Issues, func(issue ekstypes.Issue) bool { return slices.Contains(codes, issue.Code) })
}
