// Package export prints provisioned pools as infrastructure code. The groups lack the provisioner's tags, so it never touches them.
package export

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/catalog"
)

type clusterConfig struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name   string `json:"name"`
		Region string `json:"region"`
	} `json:"metadata"`
	ManagedNodeGroups []managedNodeGroup `json:"managedNodeGroups"`
}

type managedNodeGroup struct {
	Name              string            `json:"name"`
	InstanceTypes     []string          `json:"instanceTypes"`
	AMIFamily         string            `json:"amiFamily,omitempty"`
	Spot              bool              `json:"spot,omitempty"`
	Subnets           []string          `json:"subnets"`
	PrivateNetworking bool              `json:"privateNetworking"`
	MinSize           *int32            `json:"minSize"`
	DesiredCapacity   *int32            `json:"desiredCapacity"`
	MaxSize           *int32            `json:"maxSize"`
	VolumeSize        *int32            `json:"volumeSize,omitempty"`
	LaunchTemplate    *launchTemplate   `json:"launchTemplate,omitempty"`
	Labels            map[string]string `json:"labels"`
	Taints            []corev1.Taint    `json:"taints,omitempty"`
	Tags              map[string]string `json:"tags,omitempty"`
	UpdateConfig      updateConfig      `json:"updateConfig,omitzero"`
	NodeRepairConfig  *repairConfig     `json:"nodeRepairConfig,omitempty"`
	IAM               struct {
		InstanceRoleARN string `json:"instanceRoleARN"`
	} `json:"iam"`
}

type launchTemplate struct {
	ID      *string `json:"id"`
	Version *string `json:"version"`
}

// Eksctl returns a ClusterConfig with every group of the pools.
func Eksctl(cluster, region string, pools []*catalog.Pool) (string, error) {
	doc := clusterConfig{APIVersion: "eksctl.io/v1alpha5", Kind: "ClusterConfig", ManagedNodeGroups: []managedNodeGroup{}}
	doc.Metadata.Name, doc.Metadata.Region = cluster, region
	for _, spec := range specs(pools) {
		ng := spec.Nodegroup
		family, err := amiFamily(ng.AmiType)
		if err != nil {
			return "", fmt.Errorf("node group %q: %w", spec.Name, err)
		}
		group := managedNodeGroup{
			Name: spec.Name, InstanceTypes: ng.InstanceTypes, AMIFamily: family, Spot: ng.CapacityType == ekstypes.CapacityTypesSpot,
			Subnets: ng.Subnets, PrivateNetworking: !slices.ContainsFunc(spec.Subnets, func(s catalog.Subnet) bool { return s.Public }),
			MinSize: ng.ScalingConfig.MinSize, DesiredCapacity: ng.ScalingConfig.DesiredSize, MaxSize: ng.ScalingConfig.MaxSize,
			VolumeSize: ng.DiskSize, Labels: ng.Labels, Taints: spec.DeclaredTaints(), Tags: ng.Tags,
			UpdateConfig: newUpdateConfig(ng.UpdateConfig), NodeRepairConfig: newRepairConfig(ng.NodeRepairConfig),
		}
		group.IAM.InstanceRoleARN = aws.ToString(ng.NodeRole)
		if ng.LaunchTemplate != nil {
			group.LaunchTemplate = &launchTemplate{ID: ng.LaunchTemplate.Id, Version: ng.LaunchTemplate.Version}
		}
		doc.ManagedNodeGroups = append(doc.ManagedNodeGroups, group)
	}
	text, err := yaml.Marshal(doc)
	return header(pools) + string(text), err
}

// amiFamily returns eksctl's name for an AMI type. It picks the architecture and the drivers by the instance type.
func amiFamily(ami ekstypes.AMITypes) (string, error) {
	switch parts := strings.Split(string(ami), "_"); {
	case ami == ekstypes.AMITypesCustom:
		return "", nil
	case parts[0] == "AL2":
		return "AmazonLinux2", nil
	case parts[0] == "AL2023":
		return "AmazonLinux2023", nil
	case parts[0] == "BOTTLEROCKET" && slices.Contains(parts, "FIPS"):
		return "BottlerocketFips", nil
	case parts[0] == "BOTTLEROCKET":
		return "Bottlerocket", nil
	case strings.HasPrefix(string(ami), "WINDOWS_CORE_"):
		return "WindowsServer" + parts[2] + "CoreContainer", nil
	case strings.HasPrefix(string(ami), "WINDOWS_FULL_"):
		return "WindowsServer" + parts[2] + "FullContainer", nil
	default:
		return "", fmt.Errorf("no amiFamily of eksctl is known for %s: use -o terraform", ami)
	}
}

// specs lists every group of the pools, without the tags that would make it the provisioner's.
func specs(pools []*catalog.Pool) (all []*catalog.Spec) {
	for _, pool := range pools {
		for _, size := range pool.Sizes {
			for _, spec := range size.Groups {
				group, ng := *spec.Group, *spec.Nodegroup
				group.Nodegroup, ng.Tags = &ng, pool.UserTags
				all = append(all, &catalog.Spec{Group: &group, Subnets: spec.Subnets})
			}
		}
	}
	return all
}

// header is a comment in both languages.
func header(pools []*catalog.Pool) string {
	var vCPUs int64
	for _, pool := range pools {
		vCPUs += pool.MaxVCPUs()
	}
	return fmt.Sprintf("# Printed by nodewake provision. Node groups: %d. Most vCPUs: %d.\n", len(specs(pools)), vCPUs)
}
