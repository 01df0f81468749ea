package export

import (
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
)

func pools(t require.TestingT, role, label string) []*catalog.Pool {
	cfg, err := config.Parse([]byte(`pools: [{name: p, nodeSelector: {for: x}, tolerations: [{key: gpu, operator: Exists}],
  provision: {from: base, minNodes: 1, maxNodesPerGroup: 2}}]`))
	require.NoError(t, err)
	cfg.Pools[0].NodeSelector["for"] = label
	m5 := &cloud.InstanceType{Name: "m5.large", Architecture: "amd64", VCPUs: 2, MemoryMiB: 8192}
	from := &cloud.Group{
		Cluster: "prod", Types: []*cloud.InstanceType{m5}, OwnLaunch: &cloud.Launch{ID: "lt-1", Version: 7},
		Nodegroup: &ekstypes.Nodegroup{
			AmiType: "BOTTLEROCKET_x86_64_FIPS", CapacityType: "SPOT", NodeRole: &role, Tags: map[string]string{"team": label, "Name": "base"},
			UpdateConfig: &ekstypes.NodegroupUpdateConfig{MaxUnavailablePercentage: new(int32(33)), UpdateStrategy: "MINIMAL"},
			NodeRepairConfig: &ekstypes.NodeRepairConfig{
				Enabled: new(true), MaxParallelNodesRepairedCount: new(int32(2)),
				NodeRepairConfigOverrides: []ekstypes.NodeRepairConfigOverrides{{
					MinRepairWaitTimeMins: new(int32(10)), NodeMonitoringCondition: new("AcceleratedHardwareReady"),
					NodeUnhealthyReason: new("NvidiaXID13Error"), RepairAction: "Replace",
				}},
			},
		},
	}
	l, err := catalog.Build(&cfg.Pools[0], catalog.Environment{
		From: from, Subnets: []catalog.Subnet{{ID: "subnet-1", Zone: fit.Zone{Name: "a"}}},
		Offers: []catalog.Offer{{InstanceType: m5, Zones: []string{"a"}}},
	})
	require.NoError(t, err)
	return []*catalog.Pool{l}
}

func TestTerraform(t *testing.T) {
	code := Terraform(pools(t, "role", "x"))
	assert.Equal(t, `# Printed by nodewake provision. Node groups: 1. Most vCPUs: 4.

resource "aws_eks_node_group" "nw-p-m5-large-a" {
  cluster_name    = "prod"
  node_group_name = "nw-p-m5-large-a"
  node_role_arn   = "role"
  subnet_ids      = ["subnet-1"]
  instance_types  = ["m5.large"]
  capacity_type   = "SPOT"
  ami_type        = "BOTTLEROCKET_x86_64_FIPS"

  labels = {
    "for"                       = "x"
    "nodewake.io/balance-group" = "nw-p-m5-large"
  }

  tags = {
    "team" = "x"
  }

  taint {
    key    = "gpu"
    value  = "true"
    effect = "NO_SCHEDULE"
  }

  launch_template {
    id      = "lt-1"
    version = "7"
  }

  scaling_config {
    min_size     = 1
    desired_size = 1
    max_size     = 2
  }

  update_config {
    max_unavailable_percentage = 33
    update_strategy            = "MINIMAL"
  }

  node_repair_config {
    enabled                           = true
    max_parallel_nodes_repaired_count = 2

    node_repair_config_overrides {
      min_repair_wait_time_mins = 10
      node_monitoring_condition = "AcceleratedHardwareReady"
      node_unhealthy_reason     = "NvidiaXID13Error"
      repair_action             = "Replace"
    }
  }

  lifecycle {
    ignore_changes = [scaling_config[0].desired_size]
  }
}
`, code)
	assert.Equal(t, code, string(hclwrite.Format([]byte(code))))
}

func TestEksctl(t *testing.T) {
	code, err := Eksctl("prod", "eu-west-1", pools(t, "role", "x"))
	require.NoError(t, err)
	assert.YAMLEq(t, `{apiVersion: eksctl.io/v1alpha5, kind: ClusterConfig, metadata: {name: prod, region: eu-west-1}, managedNodeGroups: [{
  name: nw-p-m5-large-a, instanceTypes: [m5.large], amiFamily: BottlerocketFips, spot: true, subnets: [subnet-1], privateNetworking: true,
  minSize: 1, desiredCapacity: 1, maxSize: 2, launchTemplate: {id: lt-1, version: "7"}, iam: {instanceRoleARN: role},
  tags: {team: x}, updateConfig: {maxUnavailablePercentage: 33},
  nodeRepairConfig: {enabled: true, maxParallelNodesRepairedCount: 2, nodeRepairConfigOverrides: [{minRepairWaitTimeMins: 10,
    nodeMonitoringCondition: AcceleratedHardwareReady, nodeUnhealthyReason: NvidiaXID13Error, repairAction: Replace}]},
  labels: {for: x, nodewake.io/balance-group: nw-p-m5-large}, taints: [{key: gpu, value: "true", effect: NoSchedule}]}]}`, code)
}

func TestUsersTextStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`yes|null|1e3|0x1F|(\$\{a\}|%\{if\}|[$%{}"'\\#:, \n\ta]){1,12}`).Draw(t, "text")
		given := pools(t, text, text)

		file, problems := hclsyntax.ParseConfig([]byte(Terraform(given)), "main.tf", hcl.InitialPos)
		require.Empty(t, problems)
		attributes := file.Body.(*hclsyntax.Body).Blocks[0].Body.Attributes
		role, problems := attributes["node_role_arn"].Expr.Value(nil)
		require.Empty(t, problems)
		labels, problems := attributes["labels"].Expr.Value(nil)
		require.Empty(t, problems)
		assert.Equal(t, []string{text, text}, []string{role.AsString(), labels.GetAttr("for").AsString()})

		code, err := Eksctl(text, "eu-west-1", given)
		require.NoError(t, err)
		var parsed clusterConfig
		require.NoError(t, yaml.UnmarshalStrict([]byte(code), &parsed))
		assert.Equal(t, []string{text, text}, []string{parsed.Metadata.Name, parsed.ManagedNodeGroups[0].Labels["for"]})
	})
}
