package export

import (
	"maps"
	"slices"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/catalog"
)

// Terraform returns an aws_eks_node_group resource for every group of the pools.
func Terraform(pools []*catalog.Pool) string {
	file := hclwrite.NewEmptyFile()
	for _, spec := range specs(pools) {
		writeResource(block(file.Body(), "resource", "aws_eks_node_group", spec.Name), spec.Nodegroup)
	}
	return header(pools) + string(file.Bytes())
}

func writeResource(body *hclwrite.Body, ng *ekstypes.Nodegroup) {
	body.SetAttributeValue("cluster_name", text(ng.ClusterName))
	body.SetAttributeValue("node_group_name", text(ng.NodegroupName))
	body.SetAttributeValue("node_role_arn", text(ng.NodeRole))
	body.SetAttributeValue("subnet_ids", list(ng.Subnets))
	body.SetAttributeValue("instance_types", list(ng.InstanceTypes))
	body.SetAttributeValue("capacity_type", text(&ng.CapacityType))
	if ng.AmiType != ekstypes.AMITypesCustom {
		body.SetAttributeValue("ami_type", text(&ng.AmiType))
	}
	setNumber(body, "disk_size", ng.DiskSize)
	setMap(body, "labels", ng.Labels)
	setMap(body, "tags", ng.Tags)
	for _, t := range ng.Taints {
		taint := block(body, "taint")
		taint.SetAttributeValue("key", text(t.Key))
		taint.SetAttributeValue("value", text(t.Value))
		taint.SetAttributeValue("effect", text(&t.Effect))
	}
	if t := ng.LaunchTemplate; t != nil {
		template := block(body, "launch_template")
		template.SetAttributeValue("id", text(t.Id))
		template.SetAttributeValue("version", text(t.Version))
	}
	scaling := block(body, "scaling_config")
	setNumber(scaling, "min_size", ng.ScalingConfig.MinSize)
	setNumber(scaling, "desired_size", ng.ScalingConfig.DesiredSize)
	setNumber(scaling, "max_size", ng.ScalingConfig.MaxSize)
	if u := ng.UpdateConfig; u != nil && (u.MaxUnavailable != nil || u.MaxUnavailablePercentage != nil) {
		update := block(body, "update_config")
		setNumber(update, "max_unavailable", u.MaxUnavailable)
		setNumber(update, "max_unavailable_percentage", u.MaxUnavailablePercentage)
		if u.UpdateStrategy != "" {
			update.SetAttributeValue("update_strategy", text(&u.UpdateStrategy))
		}
	}
	if ng.NodeRepairConfig != nil {
		writeRepair(block(body, "node_repair_config"), ng.NodeRepairConfig)
	}

	// The autoscaler sets the desired size.
	desiredSize := hclwrite.TokensForTraversal(hcl.Traversal{
		hcl.TraverseRoot{Name: "scaling_config"}, hcl.TraverseIndex{Key: cty.Zero}, hcl.TraverseAttr{Name: "desired_size"},
	})
	block(body, "lifecycle").SetAttributeRaw("ignore_changes", hclwrite.TokensForTuple([]hclwrite.Tokens{desiredSize}))
}

func writeRepair(body *hclwrite.Body, repair *ekstypes.NodeRepairConfig) {
	body.SetAttributeValue("enabled", cty.BoolVal(ptr.Deref(repair.Enabled, false)))
	setNumber(body, "max_parallel_nodes_repaired_count", repair.MaxParallelNodesRepairedCount)
	setNumber(body, "max_parallel_nodes_repaired_percentage", repair.MaxParallelNodesRepairedPercentage)
	setNumber(body, "max_unhealthy_node_threshold_count", repair.MaxUnhealthyNodeThresholdCount)
	setNumber(body, "max_unhealthy_node_threshold_percentage", repair.MaxUnhealthyNodeThresholdPercentage)
	for _, o := range repair.NodeRepairConfigOverrides {
		override := block(body, "node_repair_config_overrides")
		setNumber(override, "min_repair_wait_time_mins", o.MinRepairWaitTimeMins)
		override.SetAttributeValue("node_monitoring_condition", text(o.NodeMonitoringCondition))
		override.SetAttributeValue("node_unhealthy_reason", text(o.NodeUnhealthyReason))
		override.SetAttributeValue("repair_action", text(&o.RepairAction))
	}
}

// block adds a block after an empty line.
func block(body *hclwrite.Body, kind string, labels ...string) *hclwrite.Body {
	body.AppendNewline()
	return body.AppendNewBlock(kind, labels).Body()
}

func setNumber(body *hclwrite.Body, name string, n *int32) {
	if n != nil {
		body.SetAttributeValue(name, cty.NumberIntVal(int64(*n)))
	}
}

func setMap(body *hclwrite.Body, name string, texts map[string]string) {
	if len(texts) == 0 {
		return
	}
	var entries []hclwrite.ObjectAttrTokens
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		// A map value would leave the key "for" without quotes, which HCL reads as a loop.
		entries = append(entries, hclwrite.ObjectAttrTokens{
			Name: hclwrite.TokensForValue(cty.StringVal(key)), Value: hclwrite.TokensForValue(cty.StringVal(texts[key])),
		})
	}
	body.AppendNewline()
	body.SetAttributeRaw(name, hclwrite.TokensForObject(entries))
}

func text[S ~string](s *S) cty.Value { return cty.StringVal(string(ptr.Deref(s, ""))) }

func list(texts []string) cty.Value {
	values := make([]cty.Value, len(texts))
	for i, text := range texts {
		values[i] = cty.StringVal(text)
	}
	return cty.TupleVal(values)
}
