// Package iam writes the least IAM policy for each job.
package iam

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodewake/nodewake/internal/cloud"
)

// Policy is an IAM policy document.
type Policy struct {
	Version   string
	Statement []Statement
}

// Statement allows actions on resources.
type Statement struct {
	Sid       string
	Effect    string
	Action    []string
	Resource  string
	Condition Condition `json:",omitempty"`
}

// Condition holds the accepted values by operator and context key.
type Condition map[string]map[string][]string

// Scope is what a policy is limited to. An empty Region or Account means any.
type Scope struct {
	Cluster, Region, Account string
	// SelfManaged includes the cluster's ASGs that belong to no managed node group.
	SelfManaged bool
	// NodeRole is the role that provisioned nodes get, as its ARN, or its path and name. Empty means any.
	NodeRole string
}

// Neither admits what IAM reads as a wildcard, a variable or a stray separator of an ARN.
var (
	roleName  = regexp.MustCompile(`^(arn:aws[a-z-]*:iam::[0-9]{12}:role/|/)?([\w+=,.@-]+/)*[\w+=,.@-]{1,64}$`)
	accountID = regexp.MustCompile(`^[0-9]{12}$`)
)

func (s Scope) validate() error {
	if err := cmp.Or(cloud.CheckClusterName(s.Cluster), cloud.CheckRegion(s.Region)); err != nil {
		return err
	}
	switch {
	case s.Account != "" && !accountID.MatchString(s.Account):
		return fmt.Errorf("account %q: want 12 digits", s.Account)
	case s.NodeRole != "" && !roleName.MatchString(s.NodeRole):
		return fmt.Errorf("node role %q: want the role's ARN, or its path and name, which follow role/ in the ARN", s.NodeRole)
	case s.Account != "" && strings.HasPrefix(s.NodeRole, "arn:") && !strings.Contains(s.NodeRole, ":"+s.Account+":"):
		return fmt.Errorf("node role %q: it is not in account %s", s.NodeRole, s.Account)
	default:
		return nil
	}
}

var partitionByPrefix = map[string]string{
	"cn-":      "aws-cn",
	"us-gov-":  "aws-us-gov",
	"us-iso-":  "aws-iso",
	"us-isob-": "aws-iso-b",
	"eu-isoe-": "aws-iso-e",
	"us-isof-": "aws-iso-f",
	"eusc-":    "aws-eusc",
}

func (s Scope) partition() string {
	if s.Region == "" {
		return "*"
	}
	for prefix, partition := range partitionByPrefix {
		if strings.HasPrefix(s.Region, prefix) {
			return partition
		}
	}
	return "aws"
}

func (s Scope) arn(service, resource string) string {
	return strings.Join([]string{"arn", s.partition(), service, cmp.Or(s.Region, "*"), cmp.Or(s.Account, "*"), resource}, ":")
}

func allow(sid, resource string, condition Condition, actions ...string) Statement {
	return Statement{Sid: sid, Effect: "Allow", Action: actions, Resource: resource, Condition: condition}
}

func (s Scope) onCluster(sid string, actions ...string) Statement {
	return allow(sid, s.arn("eks", "cluster/"+s.Cluster), nil, actions...)
}

func (s Scope) onNodeGroups(sid string, actions ...string) Statement {
	return allow(sid, s.arn("eks", "nodegroup/"+s.Cluster+"/*/*"), nil, actions...)
}

func (s Scope) onASGs(sid string, condition Condition, actions ...string) Statement {
	return allow(sid, s.arn("autoscaling", "autoScalingGroup:*:autoScalingGroupName/*"), condition, actions...)
}

// inRegion is for the reads that IAM cannot limit to a resource.
func (s Scope) inRegion(sid string, actions ...string) Statement {
	var condition Condition
	if s.Region != "" {
		condition = Condition{"StringEquals": {"aws:RequestedRegion": {s.Region}}}
	}
	return allow(sid, "*", condition, slices.Sorted(slices.Values(actions))...)
}

func asgTagIs(key, value string) Condition {
	return Condition{"StringEquals": {"autoscaling:ResourceTag/" + key: {value}}}
}

func asgHasTag(key string) Condition {
	return Condition{"Null": {"autoscaling:ResourceTag/" + key: {"false"}}}
}
