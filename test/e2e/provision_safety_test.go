package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/rig"
)

func TestProvisionLosesNoScaleUpThatRacesADeletion(t *testing.T) {
	n := newProvisionSite(t, "a", upTo16CPUs+shrinkAtOnce+"maxNodesPerGroup: 3")
	pod := n.strand(n.pod("3"))
	n.pass()
	n.remove(pod)
	require.Equal(t, []string{"close xlarge-a"}, actionsDone(n.pass()))

	// The cluster is read last, so the plan is made on a group that is no longer empty.
	n.aws.BeforeCall(func(call rig.Call) rig.Failure {
		if call.Action == "eks:DescribeCluster" {
			_, err := n.aws.Scale(t.Context(), provisionedGroup("xlarge-a"), 1)
			assert.NoError(t, err)
		}
		return rig.NoFailure
	})
	plan := n.pass()
	require.Len(t, plan.Actions, 1)
	assert.True(t, plan.Actions[0].Overtaken)
	n.aws.BeforeCall(nil)

	assert.Equal(t, []string{"reopen xlarge-a"}, actionsDone(n.pass()))
	assert.Empty(t, n.aws.Calls("eks:DeleteNodegroup"))
	assert.Equal(t, n.wake("xlarge-a").Name, n.awaitNode(n.create(t, n.pod("3"))))
}

// A kill between two reads leaves AWS as one at the write before does, so each write stands for the reads after it.
func TestProvisionConvergesAfterAKillAtAnyWrite(t *testing.T) {
	t.Parallel()
	// Four creations, their four markers and four sets of tags, two closings and two deletions.
	const writes = 16
	for fatal := 1; fatal <= writes; fatal++ {
		t.Run(fmt.Sprint("write ", fatal), func(t *testing.T) {
			n := newProvisionSite(t, "ab", upTo16CPUs+shrinkAtOnce+"maxNodesPerGroup: 3")
			var victim atomic.Pointer[rig.Process]
			var written atomic.Int64
			n.aws.BeforeCall(func(call rig.Call) rig.Failure {
				if call.IsWrite() && written.Add(1) == int64(fatal) {
					victim.Load().Kill()
				}
				return rig.NoFailure
			})
			killed := false
			converge := func(want ...string) {
				rig.Eventually(t, func(c *assert.CollectT) {
					victim.Store(rig.Launch(t, n.command(t, "provision", "--once", "--namespace", n.namespace)))
					result, _ := victim.Load().Wait(t.Context())
					killed = killed || result.ExitCode < 0
					require.Zero(c, result.ExitCode, result.Stderr)
					assert.Equal(c, want, n.groups())
				})
			}
			pod := n.strand(n.pod("3"))
			converge("large-a", "large-b", "xlarge-a", "xlarge-b")
			n.remove(pod)
			converge("large-a", "large-b")

			assert.True(t, killed)
			accepted := map[string]bool{}
			for _, call := range n.aws.Calls("eks:CreateNodegroup") {
				accepted[call.NodeGroups[0]] = true
			}
			assert.Len(t, accepted, 4)
			for _, call := range n.aws.Calls("eks:UpdateNodegroupConfig") {
				assert.NotContains(t, string(call.Body), "removeTaints", "nothing was reopened")
			}
			assert.Equal(t, "2030m", n.templateTags(t, provisionedGroup("large-b"))["resources/cpu"])
		})
	}
}

func TestProvisionStaysWithinTheQuota(t *testing.T) {
	t.Parallel()
	n := provisionSiteIn(t, rig.NewAWS(t, rig.AWSOptions{NodeGroupQuota: 5}, baseGroupIn("abc")), upTo16CPUs+"maxNodesPerGroup: 3")
	pod := n.pod("3")
	pod.Spec.NodeSelector["topology.kubernetes.io/zone"] = rig.Region + "c"
	n.strand(pod)

	plan, exitCode := n.tryProvision(t, "--namespace", n.namespace, "--node-group-quota=6")
	assert.Equal(t, 1, exitCode)
	assert.Equal(t, []string{"create large-a", "create large-b", "create large-c", "create xlarge-c"}, actionsDone(plan),
		"the pod's zone comes first, and one place is kept for a successor")
	assert.Contains(t, plan.Actions[4].Held, "the quota of 6 node groups is used up")
	assert.Len(t, n.aws.Calls("eks:CreateNodegroup"), 4)

	n.aws.ResetCalls()
	for range 2 {
		plan, exitCode = n.tryProvision(t, "--namespace", n.namespace)
		assert.Equal(t, 1, exitCode)
		assert.Contains(t, plan.Actions[1].Held, "EKS refuses more than 5 node groups")
	}
	assert.Len(t, n.aws.Calls("eks:CreateNodegroup"), 1, "a quota lower than the flag says is found by one call")
}

func TestProvisionBacksOffAFailedCreation(t *testing.T) {
	n := newProvisionSite(t, "ab", "maxNodesPerGroup: 3")
	allow := n.aws.Inject(rig.Fault{Action: "eks:CreateNodegroup", Group: provisionedGroup("large-a"), Failure: rig.Denied})
	plan, exitCode := n.tryProvision(t, "--namespace", n.namespace)
	assert.Equal(t, 1, exitCode)
	assert.Contains(t, plan.Actions[0].Error, "grant eks:CreateNodegroup")
	assert.Equal(t, []string{"create large-b"}, actionsDone(plan))

	failed := provisionedGroup("large-b")
	require.NoError(t, n.aws.SetStatus(failed, ekstypes.NodegroupStatusCreateFailed,
		ekstypes.Issue{Code: "AsgInstanceLaunchFailures", Message: new("no capacity")}))
	n.aws.ResetCalls()
	plan, exitCode = n.tryProvision(t, "--namespace", n.namespace)
	assert.Equal(t, 1, exitCode)
	assert.Contains(t, plan.Actions[0].Held, "AsgInstanceLaunchFailures: no capacity")
	assert.Contains(t, plan.Actions[1].Held, "backed off until")
	assert.Empty(t, n.aws.Writes())
	assert.Equal(t, 1, strings.Count(strings.Join(n.events(), "\n"), "Failed: "))

	// Without the state, a failed group's own time tells when its back-off ends.
	allow()
	require.NoError(t, n.aws.SetNodeGroupField(failed, "modifiedAt", time.Now().Add(-time.Hour).Unix()))
	assert.Equal(t, []string{"delete large-b", "create large-a"}, actionsDone(n.provision(t)))
	assert.Equal(t, []string{"create large-b"}, actionsDone(n.provision(t)))
}

func TestProvisionTouchesOnlyItsOwnGroups(t *testing.T) {
	n := newProvisionSite(t, "ab", "maxNodesPerGroup: 3")
	require.NoError(t, n.aws.CreateNodeGroup(t.Context(),
		rig.NodeGroup{Name: provisionedGroup("large-a")},
		rig.NodeGroup{Name: "nw-billed", Tags: map[string]string{"nodewake.io/pool": "p"}},
		rig.NodeGroup{Name: "nw-copied", Tags: map[string]string{"nodewake.io/pool": "p", "nodewake.io/provisioned": "v1:another"}},
		rig.NodeGroup{Name: "nw-newer", Tags: map[string]string{"nodewake.io/pool": "gone", "nodewake.io/provisioned": "v2:" + n.aws.Cluster}},
	))
	plan, exitCode := n.tryProvision(t, "--prune")
	assert.Equal(t, 1, exitCode)
	assert.Contains(t, notesOf(plan), "a group that the provisioner did not create has its name")

	n.config = "pools: []"
	assert.Contains(t, notesOf(n.provision(t)), "--prune deletes it once it is empty")
	node := n.wake("large-b")
	assert.Empty(t, n.provision(t, "--prune").Actions)
	n.empty(t, provisionedGroup("large-b"), node)
	assert.Empty(t, n.provision(t).Actions)
	assert.Equal(t, []string{"close large-b"}, actionsDone(n.provision(t, "--prune")))
	assert.Equal(t, []string{"delete large-b"}, actionsDone(n.provision(t, "--prune")))
	for _, call := range n.aws.Writes() {
		assert.Equal(t, []string{provisionedGroup("large-b")}, call.NodeGroups, call.Action)
	}
}

func TestProvisionWritesNothingInADryRunOrAnAudit(t *testing.T) {
	n := newProvisionSite(t, "ab", upTo16CPUs+"maxNodesPerGroup: 3")
	n.strand(n.pod("3"))
	table := rig.Output(t, n.command(t, "provision", "--dry-run", "--namespace", n.namespace))
	assert.Contains(t, table, "Would make 4 changes. The pools allow at most 180 vCPUs.")
	n.config += "\nmode: audit"
	assert.Len(t, n.pass().Actions, 4)

	assert.Empty(t, n.aws.Writes())
	assert.Empty(t, n.events())
	configMaps, err := n.cluster.Client.CoreV1().ConfigMaps(n.namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, configMaps.Items)
}

func TestProvisionLeavesAPoolAloneWhileOneOfItsGroupsCannotBeRead(t *testing.T) {
	n := newProvisionSite(t, "ab", "maxNodesPerGroup: 3")
	n.pass()
	n.configure("maxNodesPerGroup: 4")
	n.aws.Inject(rig.Fault{Action: "eks:DescribeNodegroup", Group: provisionedGroup("large-a"), Failure: rig.Denied})
	plan, exitCode := n.tryProvision(t)
	assert.Equal(t, 1, exitCode)
	assert.Contains(t, plan.Pools[0].Error, "grant eks:DescribeNodegroup")
	assert.Empty(t, plan.Actions)
}

func TestIAMPolicyCoversProvision(t *testing.T) {
	t.Parallel()
	base := rig.NodeGroup{Name: "base", LaunchTemplate: &rig.LaunchTemplate{UserData: rig.UserData("#!/bin/sh")}}
	s := site{aws: newAWS(t, base), config: "pools: [{name: p, nodeSelector: {usage: p}, provision: {from: base, maxNodesPerGroup: 3}}]"}
	s.provision(t)
	s.config = "pools: []"
	s.provision(t, "--prune")
	s.provision(t, "--prune")

	policy := printedPolicy(t, s.aws, "provision", "--node-role", "node")
	assert.ElementsMatch(t, []string{
		// Other kinds of from group need the first two and waiting pods the third, and EKS itself checks the rest.
		"ec2:DescribeImages", "ec2:DescribeLaunchTemplates", "autoscaling:DescribeScalingActivities",
		"ec2:CreateTags", "ec2:RunInstances", "eks:TagResource", "iam:GetRole", "iam:ListAttachedRolePolicies", "iam:PassRole",
	}, slices.Compact(slices.Sorted(slices.Values(assertPolicyAllowsCalls(t, policy, s.aws)))))

	ours := map[string]string{"nodewake.io/provisioned": "v1:" + s.aws.Cluster}
	for _, call := range []rig.Call{
		{Action: "eks:DeleteNodegroup", NodeGroups: []string{"nw-untagged"}},
		{Action: "eks:DeleteNodegroup", NodeGroups: []string{"base"}, ResourceTags: ours},
		{Action: "eks:TagResource", NodeGroups: []string{"base"}, Tags: ours},
		{Action: "eks:CreateNodegroup", NodeGroups: []string{"nw-untagged"}},
		{Action: "autoscaling:CreateOrUpdateTags", ASGs: []string{"base"},
			ResourceTags: map[string]string{"eks:cluster-name": s.aws.Cluster, "eks:nodegroup-name": "base"}},
	} {
		assert.False(t, policyAllows(t, policy, s.aws, call), "%+v", call)
	}
}
