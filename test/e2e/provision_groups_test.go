package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

func (s site) describeGroup(t *testing.T, name string) *ekstypes.Nodegroup {
	t.Helper()
	group, err := s.aws.NodeGroup(t.Context(), name)
	require.NoError(t, err)
	return group
}

// provisioningDocBlock returns the first fenced block of a language in the manual's page on provisioning.
func provisioningDocBlock(t *testing.T, language string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "provisioning.md"))
	require.NoError(t, err)
	_, block, _ := strings.Cut(string(page), "```"+language+"\n")
	block, _, _ = strings.Cut(block, "```")
	return block
}

func TestProvisionTheWorkedExample(t *testing.T) {
	t.Parallel()
	// Zone e offers neither m5 nor g5.
	s := site{aws: newAWS(t, baseGroupIn("abe")), config: provisioningDocBlock(t, "yaml")}
	assert.Equal(t, provisioningDocBlock(t, "text"), rig.Output(t, s.command(t, "provision", "--dry-run")))
	s.provision(t)

	for _, zone := range []string{"us-east-1a", "us-east-1b"} {
		system, gpu := s.describeGroup(t, "nw-system-m5-large-"+zone), s.describeGroup(t, "nw-gpu-g5-xlarge-"+zone)
		assert.Equal(t, &ekstypes.NodegroupScalingConfig{MinSize: new(int32(1)), DesiredSize: new(int32(1)), MaxSize: new(int32(3))},
			system.ScalingConfig)
		assert.Equal(t, map[string]string{"usage": "system", "nodewake.io/balance-group": "nw-system-m5-large"}, system.Labels)
		assert.Equal(t, []string{s.aws.Subnets[zone]}, gpu.Subnets)
		assert.Zero(t, *gpu.ScalingConfig.DesiredSize)
		assert.Equal(t, ekstypes.AMITypesAl2023X8664Nvidia, gpu.AmiType)
		assert.Equal(t, map[string]string{"usage": "gpu", "nodewake.io/balance-group": "nw-gpu-g5-xlarge",
			"k8s.amazonaws.com/accelerator": "nvidia-a10g"}, gpu.Labels)
		assert.Equal(t, map[string]string{"nodewake.io/pool": "gpu", "nodewake.io/provisioned": "v1:" + s.aws.Cluster}, gpu.Tags)
		assert.Equal(t, "present:NoSchedule", s.templateTags(t, *gpu.NodegroupName)["taint/nvidia.com/gpu"])
	}
	assert.Empty(t, s.provision(t).Actions)
	doctor := rig.Run(t, s.command(t, "doctor", "-o", "json")).Stdout
	assert.NotContains(t, doctor, `"subject": "nw-`)
	assert.NotContains(t, doctor, `"subject": "gpu"`)

	s.aws.ResetCalls()
	for format, entry := range map[string]string{"eksctl": "  name: nw-", "terraform": `resource "aws_eks_node_group"`} {
		code := rig.Output(t, s.command(t, "provision", "--dry-run", "-o", format))
		assert.Equal(t, 12, strings.Count(code, entry), "six sizes in two zones")
		assert.NotContains(t, code, "nodewake.io/provisioned")
	}
	assert.Empty(t, s.aws.Writes())
}

func TestProvisionPicksSizesFromEC2(t *testing.T) {
	t.Parallel()
	account := newAWS(t, baseGroupIn("ab"),
		rig.NodeGroup{Name: "graviton", InstanceTypes: []string{"m7g.large"}, AMIType: "BOTTLEROCKET_ARM_64"},
		rig.NodeGroup{Name: "burstable", InstanceTypes: []string{"t3.medium"}}, rig.NodeGroup{Name: "far", InstanceTypes: []string{"m4.large"},
			Zones: []string{"us-east-1e"}},
		rig.NodeGroup{Name: "typed", LaunchTemplate: &rig.LaunchTemplate{InstanceType: ec2types.InstanceTypeM5Large}})
	require.NoError(t, account.CreateNodeGroup(t.Context(),
		rig.NodeGroup{Name: "custom", LaunchTemplate: &rig.LaunchTemplate{ImageId: account.AddImage(rig.Image{})}}))
	cases := []struct{ fields, sizes, refusal string }{
		{fields: "from: base, resources: {requests: {cpu: 48}}", sizes: "m5.12xlarge m5.16xlarge m5.24xlarge"},
		{fields: "from: ba*, resources: {requests: {cpu: 2, memory: 4Gi}, limits: {cpu: 4}}", sizes: "c5.large c5.xlarge"},
		{fields: "from: graviton, resources: {requests: {cpu: 4, memory: 30Gi}, limits: {memory: 64Gi}}", sizes: "r7g.xlarge r7g.2xlarge"},
		{fields: "from: burstable, resources: {requests: {cpu: 4, memory: 8Gi}}", sizes: "t3.xlarge t3.2xlarge"},
		{fields: "from: base, resources: {requests: {cpu: 32}, limits: {nvidia.com/gpu: 4}}",
			sizes: "g5.8xlarge g5.16xlarge g5.12xlarge g5.24xlarge"},
		{fields: "from: base, instanceFamily: inf2, resources: {requests: {aws.amazon.com/neuron: 6}}", sizes: "inf2.24xlarge inf2.48xlarge"},
		{fields: "from: custom, instanceFamily: c5, resources: {limits: {cpu: 2}}", sizes: "c5.large"},
		{fields: "from: custom, instanceFamily: m7g", refusal: "its custom AMI is for amd64, and m7g.medium is arm64"},
		{fields: "from: typed", refusal: "its launch template fixes the instance type at m5.large"},
		{fields: "from: nothing", refusal: `"nothing" matches no active managed node group`},
		{fields: "from: base, instanceFamily: z9", refusal: `EC2 has no family "z9"`},
		{fields: "from: base, instanceFamily: m5, resources: {requests: {nvidia.com/gpu: 1}}", refusal: "no size of m5"},
		{fields: "from: far, instanceFamily: g5", refusal: "no zone of from's subnets offers a size of g5"},
		{fields: "from: base, minNodes: 3", refusal: "minNodes is 3, but the groups of m5.large hold 2"},
	}
	s := site{aws: account, config: "pools:\n"}
	for i, tc := range cases {
		s.config += "- {name: " + string(rune('a'+i)) + "x, nodeSelector: {usage: p}, provision: {maxNodesPerGroup: 1, " + tc.fields + "}}\n"
	}
	plan, exitCode := s.tryProvision(t, "--dry-run")
	assert.Equal(t, 1, exitCode)
	for i, tc := range cases {
		var sizes []string
		for _, size := range plan.Pools[i].Sizes {
			sizes = append(sizes, size.InstanceType)
		}
		assert.Equal(t, tc.sizes, strings.Join(sizes, " "), "%s: %s", tc.fields, plan.Pools[i].Error)
		assert.Contains(t, plan.Pools[i].Error, tc.refusal, tc.fields)
	}
	export := rig.Run(t, s.command(t, "provision", "--dry-run", "-o", "terraform"))
	assert.Equal(t, 1, export.ExitCode)
	assert.Empty(t, export.Stdout, "a part of the groups would delete the rest")
}

func TestProvisionCopiesACustomGroupOverAllZones(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t),
		config: "pools: [{name: p, nodeSelector: {usage: p}, provision: {from: base, perZone: false, maxNodesPerGroup: 3}}]"}
	base := baseGroupIn("abe")
	base.CapacityType, base.LaunchTemplate = ekstypes.CapacityTypesSpot, &rig.LaunchTemplate{ImageId: s.aws.AddImage(rig.Image{})}
	require.NoError(t, s.aws.CreateNodeGroup(t.Context(), base))
	s.provision(t)

	from, group := s.describeGroup(t, "base"), s.describeGroup(t, "nw-p-m5-large")
	assert.Equal(t, from.Subnets[:2], group.Subnets)
	assert.Equal(t, from.LaunchTemplate, group.LaunchTemplate)
	assert.Equal(t, from.NodeRole, group.NodeRole)
	assert.Equal(t, ekstypes.CapacityTypesSpot, group.CapacityType)
	assert.Empty(t, s.provision(t).Actions)
}

func TestProvisionCarriesEditsToItsGroups(t *testing.T) {
	t.Parallel()
	const name = "nw-p-m5-large-us-east-1a"
	s := site{aws: newAWS(t, baseGroupIn("a")), config: `pools: [{name: p, nodeSelector: {usage: p, team: a},
  tolerations: [{key: old}, {key: kept, value: a}],
  provision: {from: base, maxNodesPerGroup: 5}}]`}
	s.provision(t)
	_, err := s.aws.Scale(t.Context(), name, 3)
	require.NoError(t, err)

	s.config = `pools: [{name: p, nodeSelector: {usage: q}, tolerations: [{key: kept, value: b}],
  provision: {from: base, minNodes: 1, maxNodesPerGroup: 2}}]`
	assert.Equal(t, []string{"update large-a"}, actionsDone(s.provision(t)))
	group := s.describeGroup(t, name)
	assert.Equal(t, map[string]string{"usage": "q", "nodewake.io/balance-group": "nw-p-m5-large"}, group.Labels)
	assert.Equal(t, []ekstypes.Taint{{Key: new("kept"), Value: new("b"), Effect: ekstypes.TaintEffectNoSchedule}}, group.Taints)
	assert.Equal(t, &ekstypes.NodegroupScalingConfig{MinSize: new(int32(1)), DesiredSize: new(int32(3)), MaxSize: new(int32(3))},
		group.ScalingConfig)
	assert.Empty(t, s.provision(t).Actions)
}

func TestProvisionReplacesEmptyGroupsThatLagTheCluster(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, baseGroupIn("ab")),
		config: "pools: [{name: p, nodeSelector: {usage: p}, provision: {from: base, maxNodesPerGroup: 3}}]"}
	s.provision(t)
	_, err := s.aws.Scale(t.Context(), provisionedGroup("large-a"), 1)
	require.NoError(t, err)
	s.aws.UpgradeCluster("1.35")
	for _, want := range []string{"create large-b*", "close large-b", "delete large-b"} {
		plan := s.provision(t)
		assert.Equal(t, []string{want}, actionsDone(plan))
		assert.Contains(t, notesOf(plan), "once it is empty: its Kubernetes version is 1.34, not 1.35")
	}
	assert.Equal(t, "1.35", *s.describeGroup(t, s.aws.NodeGroupNames()[2]).Version)
}

func TestProvisionRefusesAWrongCall(t *testing.T) {
	t.Parallel()
	config := " --config " + rig.WriteFile(t, "nodewake.yaml", "pools: []")
	for args, want := range map[string]string{
		"--prune --once":                   "give --config",
		"-o terraform" + config:            "needs --dry-run",
		"--node-group-quota 0" + config:    "--node-group-quota",
		"--once --namespace none" + config: "no Kubernetes cluster",
	} {
		result := rig.Run(t, rig.Command{Args: strings.Fields("provision --cluster prod " + args)})
		assert.Equal(t, 2, result.ExitCode, args)
		assert.Contains(t, result.Stderr, want, args)
	}
}
