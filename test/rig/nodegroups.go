package rig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// NodeGroup describes a managed node group. Only Name is needed: the default
// is 0 to 10 on-demand m5.large on AL2023, in us-east-1a.
type NodeGroup struct {
	Name          string
	InstanceTypes []string
	AMIType       ekstypes.AMITypes
	CapacityType  ekstypes.CapacityTypes
	Labels        map[string]string
	Taints        []corev1.Taint
	// Tags go on the node group; EKS does not copy them to the ASG.
	Tags    map[string]string
	Zones   []string
	DiskGiB int32
	// The group starts with Min instances.
	Min, Max int32
	// LaunchTemplate is the user's own. An ImageId from [AWS.AddImage] in it
	// makes the AMI type CUSTOM.
	LaunchTemplate *LaunchTemplate
}

// CreateNodeGroup creates node groups, and as EKS does, their ASGs.
func (a *AWS) CreateNodeGroup(ctx context.Context, groups ...NodeGroup) error {
	for _, group := range groups {
		if err := a.createNodeGroup(ctx, group); err != nil {
			return fmt.Errorf("create node group %s: %w", group.Name, err)
		}
	}
	return nil
}

func (a *AWS) createNodeGroup(ctx context.Context, group NodeGroup) error {
	input := &eks.CreateNodegroupInput{
		ClusterName: &a.Cluster, NodegroupName: &group.Name, NodeRole: a.role("node"), Subnets: a.subnetsIn(group.Zones),
		InstanceTypes: group.InstanceTypes, AmiType: group.AMIType, CapacityType: group.CapacityType,
		Labels: group.Labels, Taints: eksTaints(group.Taints), Tags: group.Tags,
		ScalingConfig: &ekstypes.NodegroupScalingConfig{MinSize: &group.Min, DesiredSize: &group.Min, MaxSize: new(cmp.Or(group.Max, 10))},
	}
	if len(group.InstanceTypes) == 0 && (group.LaunchTemplate == nil || group.LaunchTemplate.InstanceType == "") {
		input.InstanceTypes = []string{"m5.large"}
	}
	if group.DiskGiB != 0 {
		input.DiskSize = &group.DiskGiB
	}
	if group.LaunchTemplate != nil {
		id, err := a.createTemplate(ctx, group.Name+"-"+rand.String(5), *group.LaunchTemplate)
		if err != nil {
			return err
		}
		input.LaunchTemplate = &ekstypes.LaunchTemplateSpecification{Id: id}
	}
	_, err := a.EKS.CreateNodegroup(ctx, input)
	return err
}

func (a *AWS) subnetsIn(zones []string) (ids []string) {
	if len(zones) == 0 {
		zones = []string{Region + "a"}
	}
	for _, zone := range zones {
		ids = append(ids, a.Subnets[zone])
	}
	return ids
}

func eksTaints(taints []corev1.Taint) (converted []ekstypes.Taint) {
	effects := map[corev1.TaintEffect]ekstypes.TaintEffect{
		corev1.TaintEffectNoSchedule:       ekstypes.TaintEffectNoSchedule,
		corev1.TaintEffectNoExecute:        ekstypes.TaintEffectNoExecute,
		corev1.TaintEffectPreferNoSchedule: ekstypes.TaintEffectPreferNoSchedule,
	}
	for _, taint := range taints {
		next := ekstypes.Taint{Key: &taint.Key, Effect: effects[taint.Effect]}
		if taint.Value != "" {
			next.Value = &taint.Value
		}
		converted = append(converted, next)
	}
	return converted
}

// NodeGroup describes a node group.
func (a *AWS) NodeGroup(ctx context.Context, name string) (*ekstypes.Nodegroup, error) {
	described, err := a.EKS.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &a.Cluster, NodegroupName: &name})
	if err != nil {
		return nil, err
	}
	return described.Nodegroup, nil
}

// NodeGroupNames lists the node groups in order.
func (a *AWS) NodeGroupNames() (names []string) {
	a.locked(func() { names = slices.Sorted(maps.Keys(a.nodeGroups)) })
	return names
}

// NodeGroupUpdate changes a node group's labels and taints.
type NodeGroupUpdate struct {
	SetLabels               map[string]string
	RemoveLabels            []string
	SetTaints, RemoveTaints []corev1.Taint
}

// UpdateNodeGroup applies an update.
func (a *AWS) UpdateNodeGroup(ctx context.Context, name string, update NodeGroupUpdate) error {
	_, err := a.EKS.UpdateNodegroupConfig(ctx, &eks.UpdateNodegroupConfigInput{
		ClusterName: &a.Cluster, NodegroupName: &name,
		Labels: &ekstypes.UpdateLabelsPayload{AddOrUpdateLabels: update.SetLabels, RemoveLabels: update.RemoveLabels},
		Taints: &ekstypes.UpdateTaintsPayload{AddOrUpdateTaints: eksTaints(update.SetTaints), RemoveTaints: eksTaints(update.RemoveTaints)},
	})
	return err
}

// DeleteNodeGroup deletes a node group and its ASG at once.
func (a *AWS) DeleteNodeGroup(ctx context.Context, name string) error {
	_, err := a.EKS.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &a.Cluster, NodegroupName: &name})
	return err
}

// SetNodeGroupField makes DescribeNodegroup answer with value for a field of
// its JSON, such as "tags". With nil the field is left out.
func (a *AWS) SetNodeGroupField(name, field string, value any) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	group := a.nodeGroups[name]
	if group == nil {
		return fmt.Errorf("no node group %s", name)
	}
	group.fields[field] = value
	return nil
}

// SetStatus puts a node group into a status, with these health issues.
func (a *AWS) SetStatus(name string, status ekstypes.NodegroupStatus, issues ...ekstypes.Issue) error {
	encoded := []jsonObject{}
	for _, issue := range issues {
		encoded = append(encoded, jsonObject{"code": issue.Code, "message": issue.Message, "resourceIds": issue.ResourceIds})
	}
	return cmp.Or(a.SetNodeGroupField(name, "status", status), a.SetNodeGroupField(name, "health", jsonObject{"issues": encoded}))
}

// UpgradeCluster changes the cluster's version, 1.34 at first, and leaves the
// node groups on theirs.
func (a *AWS) UpgradeCluster(version string) { a.locked(func() { a.version = version }) }
