package e2e

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/manifests/iam"
	"github.com/nodewake/nodewake/test/rig"
)

// printedPolicy is what `nodewake iam-policy` prints for the account.
func printedPolicy(t *testing.T, account *rig.AWS, job string, args ...string) (policy iam.Policy) {
	t.Helper()
	printed := rig.Output(t, rig.Command{Args: append([]string{
		"iam-policy", "--for", job, "--cluster", account.Cluster, "--region", rig.Region, "--account", account.Account,
	}, args...)})
	require.NoError(t, json.Unmarshal([]byte(printed), &policy))
	return policy
}

// assertPolicyAllowsCalls checks every call that the account has recorded
// against the policy, and returns the actions that were granted but not used.
func assertPolicyAllowsCalls(t *testing.T, policy iam.Policy, account *rig.AWS) (unused []string) {
	t.Helper()
	require.NotEmpty(t, account.Calls("*"))
	for _, call := range account.Calls("*") {
		assert.True(t, policyAllows(t, policy, account, call), "the policy denies %s on %v with tags %v", call.Action, call.ASGs, call.Tags)
	}
	for _, statement := range policy.Statement {
		for _, action := range statement.Action {
			if len(account.Calls(action)) == 0 {
				unused = append(unused, action)
			}
		}
	}
	return unused
}

// policyAllows evaluates as much of IAM's language as our policies use.
func policyAllows(t *testing.T, policy iam.Policy, account *rig.AWS, call rig.Call) bool {
	t.Helper()
	facts := map[string][]string{"aws:RequestedRegion": {rig.Region}, "aws:TagKeys": slices.Collect(maps.Keys(call.Tags))}
	for key, value := range call.Tags {
		facts["aws:RequestTag/"+key] = []string{value}
	}
	for key, value := range call.ResourceTags {
		facts["aws:ResourceTag/"+key], facts["autoscaling:ResourceTag/"+key] = []string{value}, []string{value}
	}
	return slices.ContainsFunc(policy.Statement, func(statement iam.Statement) bool {
		require.Equal(t, "Allow", statement.Effect)
		return slices.Contains(statement.Action, call.Action) &&
			iamLike(statement.Resource, iamResource(account, call)) && iamConditionHolds(t, statement.Condition, facts)
	})
}

func iamResource(account *rig.AWS, call rig.Call) string {
	service, action, _ := strings.Cut(call.Action, ":")
	prefix := "arn:aws:" + service + ":" + rig.Region + ":" + account.Account + ":"
	switch {
	case service == "eks" && len(call.NodeGroups) > 0 && action != "CreateNodegroup":
		return prefix + "nodegroup/" + account.Cluster + "/" + call.NodeGroups[0] + "/id"
	case service == "eks":
		return prefix + "cluster/" + account.Cluster
	case service == "autoscaling" && call.IsWrite():
		return prefix + "autoScalingGroup:id:autoScalingGroupName/" + strings.Join(call.ASGs, ",")
	default:
		return "*"
	}
}

func iamConditionHolds(t *testing.T, condition iam.Condition, facts map[string][]string) bool {
	t.Helper()
	for operator, keys := range condition {
		for key, accepted := range keys {
			var holds bool
			switch values := facts[key]; operator {
			case "StringEquals":
				holds = len(values) == 1 && slices.Contains(accepted, values[0])
			case "StringLike":
				holds = len(values) == 1 && slices.ContainsFunc(accepted, func(pattern string) bool { return iamLike(pattern, values[0]) })
			case "Null":
				holds = (len(values) == 0) == (accepted[0] == "true")
			case "ForAllValues:StringLike":
				holds = !slices.ContainsFunc(values, func(value string) bool {
					return !slices.ContainsFunc(accepted, func(pattern string) bool { return iamLike(pattern, value) })
				})
			default:
				t.Fatalf("the test does not know the operator %s", operator)
			}
			if !holds {
				return false
			}
		}
	}
	return true
}

func iamLike(pattern, text string) bool {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(text)
}

func TestIAMPolicyCoversSyncAndNoMore(t *testing.T) {
	t.Parallel()
	account, ctx := newAWS(t, rig.NodeGroup{
		Name: "gpu", InstanceTypes: []string{"g5.xlarge"}, Labels: map[string]string{"usage": "gpu"},
	}), t.Context()
	require.NoError(t, account.CreateNodeGroup(ctx, rig.NodeGroup{
		Name: "custom", LaunchTemplate: &rig.LaunchTemplate{ImageId: account.AddImage(rig.Image{})},
	}))
	require.NoError(t, account.CreateSelfManagedGroup(ctx, rig.SelfManagedGroup{Name: "templated"}))
	require.NoError(t, account.CreateSelfManagedGroup(ctx, rig.SelfManagedGroup{Name: "classic", LaunchConfiguration: true}))
	exercise := func(args ...string) (unused []string) {
		account.ResetCalls()
		for _, mode := range []string{"--once", "--remove"} {
			rig.Output(t, rig.Command{AWS: account, Args: append([]string{"sync", "--cluster", account.Cluster, mode}, args...)})
		}
		return assertPolicyAllowsCalls(t, printedPolicy(t, account, "sync", args...), account)
	}

	exercise()
	unused := exercise("--config", rig.WriteFile(t, "config.yaml", "sync: {selfManaged: true}"))
	assert.ElementsMatch(t, []string{"autoscaling:DescribeScalingActivities", "ec2:DescribeInstanceTypeOfferings", "ec2:DescribeSubnets"},
		unused, "only waking and pools that provision need more")
}

func TestIAMPolicyKeepsWritesToOurTagsAndCluster(t *testing.T) {
	t.Parallel()
	const tag, scale = "autoscaling:CreateOrUpdateTags", "autoscaling:SetDesiredCapacity"
	const ours = "k8s.io/cluster-autoscaler/node-template/label/a"
	account := &rig.AWS{Cluster: "prod", Account: "123456789012"}
	sync, autoscaler := printedPolicy(t, account, "sync"), printedPolicy(t, account, "autoscaler")
	managedBy := func(cluster string) map[string]string {
		return map[string]string{
			"eks:cluster-name": cluster, "k8s.io/cluster-autoscaler/" + cluster: "owned", "kubernetes.io/cluster/" + cluster: "owned",
		}
	}

	for _, tc := range []struct {
		name    string
		policy  iam.Policy
		action  string
		group   map[string]string
		keys    []string
		allowed bool
	}{
		{"the syncer writes its own keys", sync, tag, managedBy("prod"), []string{ours, "nodewake.io/owned"}, true},
		{"but no other key beside them", sync, tag, managedBy("prod"), []string{ours, "eks:cluster-name"}, false},
		{
			"and hides no group from the autoscaler", sync, "autoscaling:DeleteTags",
			managedBy("prod"), []string{"k8s.io/cluster-autoscaler/enabled"}, false,
		},
		{"nor tags another cluster", sync, tag, managedBy("prod-2"), []string{ours}, false},
		{"nor a self-managed group by default", sync, tag, map[string]string{"kubernetes.io/cluster/prod": "owned"}, []string{ours}, false},
		{"nor scales", sync, scale, managedBy("prod"), nil, false},
		{"the autoscaler scales its cluster", autoscaler, scale, managedBy("prod"), nil, true},
		{"and no other", autoscaler, scale, managedBy("prod-2"), nil, false},
	} {
		call := rig.Call{Action: tc.action, ASGs: []string{"group"}, ResourceTags: tc.group, Tags: map[string]string{}}
		for _, key := range tc.keys {
			call.Tags[key] = "value"
		}
		assert.Equal(t, tc.allowed, policyAllows(t, tc.policy, account, call), tc.name)
	}
}

func TestIAMPolicyRefusesAWrongCall(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--cluster prod":                            `"for"`,
		"--for sync":                                "--cluster",
		"--for admin --cluster prod":                "want one of autoscaler",
		"--for sync --cluster prod*":                `cluster "prod*"`,
		"--for sync --cluster prod --region *":      `region "*"`,
		"--for sync --cluster prod --account 12345": "12 digits",
	} {
		result := rig.Run(t, rig.Command{Args: strings.Fields("iam-policy " + args)})
		assert.Equal(t, 2, result.ExitCode, args)
		assert.Contains(t, result.Stderr, want, args)
		assert.Empty(t, result.Stdout, args)
	}
}
