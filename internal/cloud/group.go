package cloud

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/text"
)

// Group is all that AWS says about one managed node group or self-managed Auto Scaling group.
type Group struct {
	Name, Cluster, Region string
	// Nodegroup is nil for a self-managed group.
	Nodegroup *ekstypes.Nodegroup
	// ASG is nil while there is none.
	ASG *asgtypes.AutoScalingGroup
	// Tags are the ASG's.
	Tags  map[string]string
	Zones []fit.Zone
	// Types are the instance types in the ASG's order. It is empty where the ASG picks types by their attributes.
	Types []*InstanceType
	// Launch is what the ASG really launches, and OwnLaunch what the user gave EKS. Either may be nil.
	Launch, OwnLaunch *Launch
	// Image is the AMI of a group whose AMI family EKS does not know. It may be nil even then.
	Image *Image

	// Err is set if the group could not be read. Only its name is then reliable.
	Err error
	// Partial is set if EC2 could not be read. Zone IDs, Types, launch settings and Image may then be missing.
	Partial error

	failedActions []string
}

// ASGName is empty while the group has no Auto Scaling group.
func (g *Group) ASGName() string {
	if g.ASG == nil {
		return ""
	}
	return aws.ToString(g.ASG.AutoScalingGroupName)
}

// Type returns the instance type that the group is modelled on, its first, or nil.
func (g *Group) Type() *InstanceType {
	if len(g.Types) == 0 {
		return nil
	}
	return g.Types[0]
}

// Device returns the resource for the whole accelerators of the group's nodes. It is empty if they have none.
func (g *Group) Device() corev1.ResourceName {
	for _, vendor := range accelerator.Vendors {
		if t := g.Type(); t != nil && t.Accelerators[vendor.Device] > 0 {
			return vendor.Device
		}
	}
	return ""
}

// Deleting reports whether the group is being deleted.
func (g *Group) Deleting() bool {
	// An Auto Scaling group has a status only while it is being deleted.
	return g.Is(ekstypes.NodegroupStatusDeleting, ekstypes.NodegroupStatusDeleteFailed) || g.ASG != nil && aws.ToString(g.ASG.Status) != ""
}

// Is reports whether the group is a managed one in one of these statuses.
func (g *Group) Is(statuses ...ekstypes.NodegroupStatus) bool {
	return g.Nodegroup != nil && slices.Contains(statuses, g.Nodegroup.Status)
}

// Unread returns why some or all of the group could not be read, or nil.
func (g *Group) Unread() error { return cmp.Or(g.Err, g.Partial) }

// HealthIssues lists what EKS finds wrong with the group, each on one line and with no full stop.
func (g *Group) HealthIssues() []string {
	if g.Nodegroup == nil || g.Nodegroup.Health == nil {
		return nil
	}
	var issues []string
	for _, issue := range g.Nodegroup.Health.Issues {
		issues = append(issues, string(issue.Code)+": "+text.Clause(aws.ToString(issue.Message)))
	}
	return issues
}

// AtMaximum reports whether the group may grow no further.
func (g *Group) AtMaximum() bool {
	return g.ASG != nil && aws.ToInt32(g.ASG.DesiredCapacity) >= aws.ToInt32(g.ASG.MaxSize)
}

// CustomAMI reports whether the group's AMI is not one that EKS chose.
func (g *Group) CustomAMI() bool {
	return g.Nodegroup == nil || g.Nodegroup.AmiType == ekstypes.AMITypesCustom
}

// CustomKubelet reports whether anything but EKS may have configured the group's kubelets.
func (g *Group) CustomKubelet() bool {
	return g.CustomAMI() || g.Nodegroup.LaunchTemplate != nil && (g.OwnLaunch == nil || g.OwnLaunch.MayConfigureKubelet)
}

// DeclaredLabels returns the labels that EKS puts on the group's nodes. A self-managed group has none.
func (g *Group) DeclaredLabels() map[string]string {
	if g.Nodegroup == nil {
		return nil
	}
	return g.Nodegroup.Labels
}

// DeclaredTaints returns a new list of the taints that EKS puts on the group's nodes. A self-managed group has none.
func (g *Group) DeclaredTaints() []corev1.Taint {
	if g.Nodegroup == nil {
		return nil
	}
	var taints []corev1.Taint
	for _, taint := range g.Nodegroup.Taints {
		taints = append(taints, Taint(taint))
	}
	return taints
}

// taintEffects maps EKS's names of taint effects to those of Kubernetes.
var taintEffects = map[ekstypes.TaintEffect]corev1.TaintEffect{
	ekstypes.TaintEffectNoSchedule:       corev1.TaintEffectNoSchedule,
	ekstypes.TaintEffectNoExecute:        corev1.TaintEffectNoExecute,
	ekstypes.TaintEffectPreferNoSchedule: corev1.TaintEffectPreferNoSchedule,
}

// Taint converts a node group's taint.
func Taint(t ekstypes.Taint) corev1.Taint {
	return corev1.Taint{Key: aws.ToString(t.Key), Value: aws.ToString(t.Value), Effect: taintEffects[t.Effect]}
}

// EKSTaints converts taints to EKS's form.
func EKSTaints(taints []corev1.Taint) []ekstypes.Taint {
	var converted []ekstypes.Taint
	for _, taint := range taints {
		for eksEffect, effect := range taintEffects {
			if effect == taint.Effect {
				converted = append(converted, ekstypes.Taint{Key: &taint.Key, Value: &taint.Value, Effect: eksEffect})
			}
		}
	}
	return converted
}

// AsAutoscalerSees returns the group as an autoscaler that may call EKS would see it if it had these tags.
func (g *Group) AsAutoscalerSees(tags map[string]string) autoscaler.Group {
	seen := autoscaler.Group{Tags: tags}
	if t := g.Type(); t != nil {
		seen.InstanceType, seen.Architecture = t.Name, t.Architecture
		seen.VCPUs, seen.MemoryMiB, seen.GPUs = t.VCPUs, t.MemoryMiB, t.WholeGPUs
	}
	if len(g.Zones) > 0 {
		seen.Zone = g.Zones[0].Name
	}
	ng := g.Nodegroup
	if ng == nil {
		return seen
	}
	labels := map[string]string{
		autoscaler.LabelNodegroup: g.Name, autoscaler.LabelCapacityType: string(ng.CapacityType),
		"amiType": string(ng.AmiType), "k8sVersion": aws.ToString(ng.Version),
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	if ng.DiskSize != nil {
		labels["diskSize"] = strconv.Itoa(int(*ng.DiskSize))
	}
	maps.Copy(labels, ng.Labels)
	seen.Nodegroup = &autoscaler.Nodegroup{Labels: labels, Tags: ng.Tags}
	for _, taint := range ng.Taints {
		if taint.Value != nil {
			seen.Nodegroup.Taints = append(seen.Nodegroup.Taints, Taint(taint))
		}
	}
	return seen
}
