package export

import ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

// The types below have the fields of the SDK's, under eksctl's names.

type updateConfig struct {
	MaxUnavailable           *int32 `json:"maxUnavailable,omitempty"`
	MaxUnavailablePercentage *int32 `json:"maxUnavailablePercentage,omitempty"`
}

type repairConfig struct {
	Enabled                             *bool            `json:"enabled,omitempty"`
	MaxParallelNodesRepairedCount       *int32           `json:"maxParallelNodesRepairedCount,omitempty"`
	MaxParallelNodesRepairedPercentage  *int32           `json:"maxParallelNodesRepairedPercentage,omitempty"`
	MaxUnhealthyNodeThresholdCount      *int32           `json:"maxUnhealthyNodeThresholdCount,omitempty"`
	MaxUnhealthyNodeThresholdPercentage *int32           `json:"maxUnhealthyNodeThresholdPercentage,omitempty"`
	Overrides                           []repairOverride `json:"nodeRepairConfigOverrides,omitempty"`
}

type repairOverride struct {
	MinRepairWaitTimeMins   *int32                `json:"minRepairWaitTimeMins,omitempty"`
	NodeMonitoringCondition *string               `json:"nodeMonitoringCondition,omitempty"`
	NodeUnhealthyReason     *string               `json:"nodeUnhealthyReason,omitempty"`
	RepairAction            ekstypes.RepairAction `json:"repairAction,omitempty"`
}

// newUpdateConfig leaves out the update strategy, for which eksctl has no field.
func newUpdateConfig(c *ekstypes.NodegroupUpdateConfig) updateConfig {
	if c == nil {
		return updateConfig{}
	}
	return updateConfig{c.MaxUnavailable, c.MaxUnavailablePercentage}
}

func newRepairConfig(c *ekstypes.NodeRepairConfig) *repairConfig {
	if c == nil {
		return nil
	}
	repair := &repairConfig{
		c.Enabled, c.MaxParallelNodesRepairedCount, c.MaxParallelNodesRepairedPercentage,
		c.MaxUnhealthyNodeThresholdCount, c.MaxUnhealthyNodeThresholdPercentage, nil,
	}
	for _, o := range c.NodeRepairConfigOverrides {
		repair.Overrides = append(repair.Overrides,
			repairOverride{o.MinRepairWaitTimeMins, o.NodeMonitoringCondition, o.NodeUnhealthyReason, o.RepairAction})
	}
	return repair
}
