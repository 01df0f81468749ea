package rig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"
)

const nodeGroupTag = "eks:nodegroup-name"

var nodeGroupName = regexp.MustCompile(`^[0-9A-Za-z][\w-]{0,62}$`)

type nodeGroupState struct {
	asg string
	// input is the request that made the group, with EKS's defaults filled in.
	input eks.CreateNodegroupInput
	// fields replace those of moto's answers; nil takes one away.
	fields jsonObject
}

func (a *AWS) describeCluster(r *request) reply {
	return editJSON(a.forward(r), "cluster", func(cluster jsonObject) {
		a.locked(func() {
			cluster["version"] = a.version
			if vpc, ok := cluster["resourcesVpcConfig"].(jsonObject); ok && a.clusterSecurityGroup != "" {
				vpc["clusterSecurityGroupId"] = a.clusterSecurityGroup
			}
		})
	})
}

// SetClusterSecurityGroup gives the cluster the security group that EKS would have made.
func (a *AWS) SetClusterSecurityGroup(id string) { a.locked(func() { a.clusterSecurityGroup = id }) }

func (a *AWS) createNodegroup(r *request) reply {
	var input eks.CreateNodegroupInput
	if err := json.Unmarshal(r.Body, &input); err != nil {
		return r.invalid("%v", err)
	}
	var version string
	a.locked(func() { version = a.version })
	userTemplate, err := a.resolveTemplate(r.context(), input.LaunchTemplate)
	if err = errors.Join(err, a.validateNodegroup(input, userTemplate, version)); err != nil {
		return r.invalid("%v", err)
	}

	name := *input.NodegroupName
	group := &nodeGroupState{asg: fmt.Sprintf("eks-%s-%s", name, uuid.NewUUID()), input: input}
	group.applyDefaults(userTemplate, version)
	if refusal, refused := a.reserveNodegroup(r, name, group); refused {
		return refusal
	}
	answer := a.forward(r)
	if answer.ok() {
		if err := a.createManagedASG(r.context(), group, userTemplate); err != nil {
			answer = r.broken(err)
		}
	}
	if !answer.ok() {
		a.locked(func() { delete(a.nodeGroups, name) })
	}
	return a.correctNodegroup(r, answer)
}

func (a *AWS) reserveNodegroup(r *request, name string, group *nodeGroupState) (refusal reply, refused bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.nodeGroups[name] != nil {
		return r.refuse(http.StatusConflict, "ResourceInUseException", "node group %s exists already", name), true
	}
	if r.quota > 0 && len(a.nodeGroups) >= r.quota {
		return r.refuse(http.StatusBadRequest, "ResourceLimitExceededException", "a cluster may have %d node groups", r.quota), true
	}
	a.nodeGroups[name] = group
	return reply{}, false
}

func (a *AWS) validateNodegroup(in eks.CreateNodegroupInput, template ec2types.RequestLaunchTemplateData, version string) error {
	scaling, known := in.ScalingConfig, slices.Collect(maps.Values(a.Subnets))
	choosesImage := in.AmiType != "" && in.AmiType != ekstypes.AMITypesCustom || in.Version != nil || in.ReleaseVersion != nil
	switch {
	case !nodeGroupName.MatchString(aws.ToString(in.NodegroupName)):
		return errors.New("a name has up to 63 letters, digits, hyphens and underscores")
	case len(in.Subnets) == 0 || slices.ContainsFunc(in.Subnets, func(id string) bool { return !slices.Contains(known, id) }):
		return fmt.Errorf("not all of the subnets %v belong to the cluster", in.Subnets)
	case in.Version != nil && *in.Version != version:
		return fmt.Errorf("the version must be the cluster's, %s", version)
	case len(in.InstanceTypes) > 20:
		return errors.New("a group takes at most 20 instance types")
	case len(in.InstanceTypes) > 0 && template.InstanceType != "":
		return errors.New("instance types go in the request or the launch template, not both")
	case template.ImageId != nil && choosesImage:
		return errors.New("an image in the launch template excludes amiType, version and releaseVersion")
	case template.ImageId == nil && in.AmiType == ekstypes.AMITypesCustom:
		return errors.New("amiType CUSTOM needs an image in the launch template")
	case scaling == nil:
	case scaling.MinSize == nil || scaling.MaxSize == nil || scaling.DesiredSize == nil:
		return errors.New("scalingConfig takes all three sizes or none")
	default:
		if err := validateSizes(int(*scaling.MinSize), int(*scaling.DesiredSize), int(*scaling.MaxSize)); err != nil {
			return err
		}
	}
	return validateLabelsAndTaints(in.Labels, in.Taints)
}

func validateSizes(minimum, desired, maximum int) error {
	if maximum < 1 || minimum > desired || desired > maximum {
		return fmt.Errorf("minimum %d, desired %d and maximum %d must be in order, and the maximum at least 1", minimum, desired, maximum)
	}
	return nil
}

func validateLabelsAndTaints(labels map[string]string, taints []ekstypes.Taint) error {
	for key, value := range labels {
		if key == "" || value == "" || len(key) > 63 || len(value) > 63 {
			return fmt.Errorf("label %q: key and value have 1 to 63 characters", key)
		}
	}
	if len(taints) > 50 {
		return errors.New("a group takes at most 50 taints")
	}
	for _, taint := range taints {
		key := aws.ToString(taint.Key)
		if key == "" || len(key) > 63 || len(aws.ToString(taint.Value)) > 63 || !slices.Contains(taint.Effect.Values(), taint.Effect) {
			return fmt.Errorf("taint %q: key and value have up to 63 characters, and the effect is one of %v", key, taint.Effect.Values())
		}
	}
	return nil
}

// applyDefaults fills in what EKS would, because moto has other defaults.
func (g *nodeGroupState) applyDefaults(template ec2types.RequestLaunchTemplateData, version string) {
	in := &g.input
	in.AmiType = cmp.Or(in.AmiType, ekstypes.AMITypesAl2023X8664Standard)
	in.ScalingConfig = cmp.Or(in.ScalingConfig, &ekstypes.NodegroupScalingConfig{
		MinSize: new(int32(1)), DesiredSize: new(int32(2)), MaxSize: new(int32(2)),
	})
	g.fields = jsonObject{
		"resources":      jsonObject{"autoScalingGroups": []jsonObject{{"name": g.asg}}},
		"version":        version,
		"releaseVersion": cmp.Or(aws.ToString(template.ImageId), aws.ToString(in.ReleaseVersion), version+".0-20260101"),
		"diskSize":       nil,
		"instanceTypes":  nil,
	}
	if template.ImageId != nil {
		in.AmiType = ekstypes.AMITypesCustom
	}
	g.fields["amiType"] = in.AmiType
	if template.InstanceType == "" {
		if len(in.InstanceTypes) == 0 {
			in.InstanceTypes = []string{"t3.medium"}
		}
		g.fields["instanceTypes"] = in.InstanceTypes
	}
	if in.LaunchTemplate == nil {
		_, size := ephemeralDisk(in.AmiType)
		in.DiskSize = cmp.Or(in.DiskSize, &size)
		g.fields["diskSize"] = in.DiskSize
	}
	if in.RemoteAccess == nil {
		g.fields["remoteAccess"] = nil
	}
}

func (a *AWS) correctNodegroup(r *request, answer reply) reply {
	return editJSON(answer, "nodegroup", func(described jsonObject) {
		a.mu.Lock()
		defer a.mu.Unlock()
		group := a.nodeGroups[r.NodeGroups[0]]
		if group == nil {
			return
		}
		if template := group.input.LaunchTemplate; template != nil {
			described["launchTemplate"] = jsonObject{"id": template.Id, "name": template.Name, "version": template.Version}
		}
		maps.Copy(described, group.fields)
		if asg := a.asgs[group.asg]; asg != nil {
			described["scalingConfig"] = jsonObject{"minSize": asg.min, "maxSize": asg.max, "desiredSize": asg.desired}
		} else if described["status"] == "ACTIVE" {
			described["status"], described["resources"] = ekstypes.NodegroupStatusCreating, nil
		}
		maps.DeleteFunc(described, func(_ string, value any) bool { return value == nil })
	})
}

func (a *AWS) updateNodegroupConfig(r *request) reply {
	input := eks.UpdateNodegroupConfigInput{Labels: &ekstypes.UpdateLabelsPayload{}, Taints: &ekstypes.UpdateTaintsPayload{}}
	if err := json.Unmarshal(r.Body, &input); err != nil {
		return r.invalid("%v", err)
	}
	if err := validateLabelsAndTaints(input.Labels.AddOrUpdateLabels, input.Taints.AddOrUpdateTaints); err != nil {
		return r.invalid("%v", err)
	}
	name := a.ASGName(r.NodeGroups[0])
	asg, exists := a.asgSnapshot(name)
	if !exists || input.ScalingConfig == nil {
		return a.forward(r)
	}

	sizes := &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: &name,
		MinSize:              cmp.Or(input.ScalingConfig.MinSize, new(int32(asg.min))),
		MaxSize:              cmp.Or(input.ScalingConfig.MaxSize, new(int32(asg.max))),
		DesiredCapacity:      cmp.Or(input.ScalingConfig.DesiredSize, new(int32(asg.desired))),
	}
	if err := validateSizes(int(*sizes.MinSize), int(*sizes.DesiredCapacity), int(*sizes.MaxSize)); err != nil {
		return r.invalid("%v", err)
	}
	if _, err := a.AutoScaling.UpdateAutoScalingGroup(r.context(), sizes); err != nil {
		return r.broken(err)
	}
	return a.forward(r)
}

// tagNodegroup stands in for moto, which tags only clusters.
func (a *AWS) tagNodegroup(r *request) reply {
	a.mu.Lock()
	defer a.mu.Unlock()
	group := a.nodeGroups[r.NodeGroups[0]]
	if group == nil {
		return r.refuse(http.StatusNotFound, "NotFoundException", "there is no node group %s", r.NodeGroups[0])
	}
	group.input.Tags = labels.Merge(group.input.Tags, r.Tags)
	group.fields["tags"] = group.input.Tags
	return reply{status: http.StatusOK, body: []byte("{}")}
}

func (a *AWS) deleteNodegroup(r *request) reply {
	answer := a.correctNodegroup(r, a.forward(r))
	if !answer.ok() {
		return answer
	}
	asg := a.ASGName(r.NodeGroups[0])
	a.locked(func() { delete(a.nodeGroups, r.NodeGroups[0]) })
	if _, exists := a.asgSnapshot(asg); exists {
		input := &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &asg, ForceDelete: new(true)}
		if _, err := a.AutoScaling.DeleteAutoScalingGroup(r.context(), input); err != nil {
			return r.broken(err)
		}
	}
	return editJSON(answer, "nodegroup", func(group jsonObject) { group["status"] = ekstypes.NodegroupStatusDeleting })
}
