package provision

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
)

// codeInUse is how EKS refuses a change to a group that it is already changing.
const codeInUse = "ResourceInUseException"

// errOvertaken means that the group has changed since it was read. The next pass decides afresh.
var errOvertaken = errors.New("the group changed in the meantime")

// apply makes the action's call.
func (a *Action) apply(ctx context.Context, clients *cloud.Clients) error {
	var err error
	switch a.Verb {
	case Create:
		_, err = clients.EKS.CreateNodegroup(ctx, createInput(a.spec.Nodegroup, a.tags))
	case Tag:
		// The IAM policy wants the ownership tag in every request.
		tags := labels.Merge(a.tags, catalog.Tags(a.target.Cluster, a.Pool))
		_, err = clients.EKS.TagResource(ctx, &eks.TagResourceInput{ResourceArn: a.target.Nodegroup.NodegroupArn, Tags: tags})
	case Delete:
		err = a.delete(ctx, clients)
	default:
		err = a.update(ctx, clients)
	}
	if a.Verb != Create && a.Verb != Tag && cloud.IsGone(err) {
		return errOvertaken
	}
	return cloud.Named(err)
}

func createInput(ng *ekstypes.Nodegroup, tags map[string]string) *eks.CreateNodegroupInput {
	input := &eks.CreateNodegroupInput{
		ClusterName: ng.ClusterName, NodegroupName: ng.NodegroupName, NodeRole: ng.NodeRole, Subnets: ng.Subnets,
		InstanceTypes: ng.InstanceTypes, CapacityType: ng.CapacityType, LaunchTemplate: ng.LaunchTemplate, DiskSize: ng.DiskSize,
		Labels: ng.Labels, Taints: ng.Taints, Tags: tags, ScalingConfig: ng.ScalingConfig,
		NodeRepairConfig: ng.NodeRepairConfig, UpdateConfig: ng.UpdateConfig,
	}
	if ng.AmiType != ekstypes.AMITypesCustom {
		input.AmiType, input.Version = ng.AmiType, ng.Version
	}
	return input
}

// reread returns the group with its Auto Scaling group as it is at this moment.
func (g *group) reread(ctx context.Context, clients *cloud.Clients) (*group, error) {
	asg, err := clients.ASG(ctx, g.ASGName())
	if err == nil && asg == nil {
		err = errOvertaken
	}
	return &group{Group: &cluster.Group{Group: &cloud.Group{ASG: asg}}}, err
}

func (a *Action) delete(ctx context.Context, clients *cloud.Clients) error {
	g := a.target
	// The instances of a group that failed never became nodes.
	if !g.failed() {
		now, err := g.reread(ctx, clients)
		if err != nil {
			return err
		}
		if now.busy() {
			return errOvertaken
		}
	}
	_, err := clients.EKS.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &g.Cluster, NodegroupName: &g.Name})
	return err
}

func (a *Action) update(ctx context.Context, clients *cloud.Clients) error {
	g, c := a.target, a.change
	input := &eks.UpdateNodegroupConfigInput{ClusterName: &g.Cluster, NodegroupName: &g.Name}
	if len(c.SetLabels)+len(c.RemoveLabels) > 0 {
		input.Labels = &ekstypes.UpdateLabelsPayload{}
		if len(c.SetLabels) > 0 {
			input.Labels.AddOrUpdateLabels = c.SetLabels
		}
		if len(c.RemoveLabels) > 0 {
			input.Labels.RemoveLabels = c.RemoveLabels
		}
	}
	if len(c.SetTaints)+len(c.RemoveTaints) > 0 {
		input.Taints = &ekstypes.UpdateTaintsPayload{
			AddOrUpdateTaints: cloud.EKSTaints(c.SetTaints), RemoveTaints: cloud.EKSTaints(c.RemoveTaints),
		}
	}
	if c.Bounds != nil {
		now, err := g.reread(ctx, clients)
		if err != nil {
			return err
		}
		input.ScalingConfig = c.Bounds.scaling(now.desired())
	}
	out, err := clients.EKS.UpdateNodegroupConfig(ctx, input)
	if err == nil && out.Update != nil {
		a.updateID = aws.ToString(out.Update.Id)
	}
	return err
}

// scaling names a desired size only to raise it to the minimum.
func (b bounds) scaling(desired int32) *ekstypes.NodegroupScalingConfig {
	scaling := &ekstypes.NodegroupScalingConfig{MinSize: &b.Min, MaxSize: aws.Int32(b.withRoomFor(desired).Max)}
	if desired < b.Min {
		scaling.DesiredSize = &b.Min
	}
	return scaling
}
