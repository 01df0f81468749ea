package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

func TestProvisionFallsBackThroughFamiliesAndCapacityTypes(t *testing.T) {
	n := newProvisionSite(t, "a", "instanceFamily: [g6, g5], capacityType: [SPOT, ON_DEMAND], maxNodesPerGroup: 4")
	assert.Equal(t, []string{"create g6-xlarge-a-spot", "create g5-xlarge-a-spot", "create g6-xlarge-a", "create g5-xlarge-a"},
		actionsDone(n.pass()))
	assert.Equal(t, ekstypes.CapacityTypesSpot, n.describeGroup(t, "nw-p-g5-xlarge-us-east-1a-spot").CapacityType)

	n.strand(n.pod("6"))
	assert.Equal(t, []string{"create g6-2xlarge-a-spot"}, actionsDone(n.pass()))
	require.NoError(t, n.aws.RecordActivity("nw-p-g6-2xlarge-us-east-1a-spot", rig.Activity{Failure: rig.NoSpotCapacity}))

	allow := n.aws.Inject(rig.Fault{Action: "autoscaling:DescribeScalingActivities", Failure: rig.Denied})
	assert.Empty(t, n.pass().Actions, "a role that may not read launches works as if none had failed")
	allow()
	assert.Equal(t, []string{"create g5-2xlarge-a-spot"}, actionsDone(n.pass()))
	assert.Empty(t, n.pass().Actions)
}

func TestProvisionCopiesTagsAndSettings(t *testing.T) {
	t.Parallel()
	base := baseGroupIn("ab")
	base.Tags = map[string]string{
		"owner": "ml", "cost-center": "1", "Name": "base", "alpha.eksctl.io/nodegroup-name": "base", "terraform-aws-modules": "eks",
		"k8s.io/cluster-autoscaler/node-template/label/a": "b", "eksctl.cluster.k8s.io/v1alpha1/cluster-name": "prod",
	}
	s := site{aws: newAWS(t, base), config: `pools: [{name: p, nodeSelector: {usage: p},
  provision: {from: base, maxNodesPerGroup: 3, labels: {team: ml}, tags: {cost-center: "42"}}}]`}
	require.NoError(t, s.aws.SetNodeGroupField("base", "nodeRepairConfig", map[string]bool{"enabled": true}))
	require.NoError(t, s.aws.SetNodeGroupField("base", "updateConfig", map[string]int{"maxUnavailablePercentage": 33}))

	// The second group meets a policy that allows only the provisioner's own tags.
	s.aws.BeforeCall(func(call rig.Call) rig.Failure {
		if strings.HasPrefix(call.Action, "eks:") && len(call.Tags) > 2 && slices.Contains(call.NodeGroups, provisionedGroup("large-b")) {
			return rig.Denied
		}
		return rig.NoFailure
	})
	plan, exitCode := s.tryProvision(t)
	assert.Equal(t, []string{"create large-a", "create large-b"}, actionsDone(plan))
	assert.Equal(t, 1, exitCode)
	assert.Contains(t, notesOf(plan), "groups lack the tags cost-center, owner")
	assert.Len(t, s.describeGroup(t, provisionedGroup("large-b")).Tags, 2)

	s.aws.BeforeCall(nil)
	assert.Equal(t, []string{"tag large-b"}, actionsDone(s.provision(t)))
	assert.Empty(t, s.provision(t).Actions)
	assertPolicyAllowsCalls(t, printedPolicy(t, s.aws, "provision"), s.aws)
	for _, name := range []string{"large-a", "large-b"} {
		group := s.describeGroup(t, provisionedGroup(name))
		assert.Equal(t, map[string]string{
			"owner": "ml", "cost-center": "42", "nodewake.io/pool": "p", "nodewake.io/provisioned": "v1:" + s.aws.Cluster,
		}, group.Tags)
		assert.Equal(t, "ml", group.Labels["team"])
	}
	created := string(s.aws.Calls("eks:CreateNodegroup")[0].Body)
	assert.Contains(t, created, `"nodeRepairConfig":{"enabled":true}`)
	assert.Contains(t, created, `"updateConfig":{"maxUnavailablePercentage":33}`)
}

func TestProvisionRefusesATemplateThatIsTiedToItsGroup(t *testing.T) {
	t.Parallel()
	userData := func(flag string) rig.LaunchTemplate {
		return rig.LaunchTemplate{UserData: rig.UserData("#!/bin/sh\nkubelet " + flag)}
	}
	efa := rig.LaunchTemplate{NetworkInterfaces: []ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{
		{InterfaceType: new("efa"), NetworkCardIndex: new(int32(0))}, {InterfaceType: new("efa"), NetworkCardIndex: new(int32(1))},
	}}
	placed := rig.LaunchTemplate{Placement: &ec2types.LaunchTemplatePlacementRequest{GroupName: new("fast")}}
	reserved := rig.LaunchTemplate{CapacityReservationSpecification: &ec2types.LaunchTemplateCapacityReservationSpecificationRequest{
		CapacityReservationTarget: &ec2types.CapacityReservationTarget{CapacityReservationId: new("cr-1")},
	}}
	cases := []struct {
		template               rig.LaunchTemplate
		zones, fields, refusal string
	}{
		{userData("--node-labels=alpha.eksctl.io/nodegroup-name=base"), "a", "", "the label alpha.eksctl.io/nodegroup-name=base"},
		{userData("--node-labels=usage=web"), "a", "", "the label usage=web"},
		{userData("--node-labels=only=web"), "a", "", "the label only=web"},
		{userData("--register-with-taints=only=web:NoSchedule"), "a", "", "the taint only=web:NoSchedule"},
		{userData("--node-labels=usage=p,site=x --register-with-taints=node.cilium.io/agent-not-ready:NoExecute"), "a", "", ""},
		{efa, "a", "instanceFamily: g5", "2 EFA interfaces, and g5.xlarge can have 0"},
		{efa, "a", "instanceFamily: p4d", ""},
		{placed, "ab", "", "the placement group fast"},
		{placed, "a", "", ""},
		{reserved, "a", "", "a capacity reservation (cr-1)"},
		{reserved, "a", "resources: {limits: {cpu: 2}}", ""},
		{reserved, "a", "resources: {limits: {cpu: 2}}, capacityType: SPOT", "a capacity reservation (cr-1)"},
	}
	s := site{aws: newAWS(t), config: "pools:\n"}
	for i, tc := range cases {
		from := baseGroupIn(tc.zones)
		from.Name, from.LaunchTemplate, from.Labels = "from"+string(rune('a'+i)), &tc.template, map[string]string{"only": "web"}
		require.NoError(t, s.aws.CreateNodeGroup(t.Context(), from))
		s.config += fmt.Sprintf("- {name: %[1]s, nodeSelector: {usage: p}, provision: {from: %[1]s, maxNodesPerGroup: 1, %s}}\n",
			from.Name, tc.fields)
	}
	plan, _ := s.tryProvision(t, "--dry-run")
	for i, tc := range cases {
		assert.Contains(t, plan.Pools[i].Error, tc.refusal, "case %d", i)
		assert.Equal(t, tc.refusal == "", plan.Pools[i].Error == "", "case %d: %s", i, plan.Pools[i].Error)
	}
}

func TestDoctorSaysWhenAProvisionedGroupsRoleOrTemplateIsGone(t *testing.T) {
	t.Parallel()
	base := rig.NodeGroup{Name: "base", LaunchTemplate: &rig.LaunchTemplate{UserData: rig.UserData("#!/bin/sh")}}
	s := site{aws: newAWS(t, base), config: "pools: [{name: p, nodeSelector: {usage: p}, provision: {from: base, maxNodesPerGroup: 3}}]"}
	s.provision(t)
	doctor := func() string { return rig.Run(t, s.command(t, "doctor", "-o", "json")).Stdout }
	assert.NotContains(t, doctor(), "provisioned-group")

	template := s.describeGroup(t, "base").LaunchTemplate.Id
	require.NoError(t, s.aws.DeleteNodeGroup(t.Context(), "base"))
	_, err := s.aws.EC2.DeleteLaunchTemplate(t.Context(), &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: template})
	require.NoError(t, err)
	report := doctor()
	assert.Contains(t, report, "The launch template "+*template+", version 1, is gone")
	assert.Contains(t, report, "may be gone")

	issue := ekstypes.Issue{Code: ekstypes.NodegroupIssueCodeIamNodeRoleNotFound}
	require.NoError(t, s.aws.SetStatus(provisionedGroup("large-a"), ekstypes.NodegroupStatusDegraded, issue))
	assert.Contains(t, doctor(), "is gone, so no node can join")
}
