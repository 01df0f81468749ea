package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

// source finds the group to copy: the newest working one that matches, since tools replace a group under a new suffix.
func source(pattern config.Glob, groups []*cloud.Group) (*cloud.Group, error) {
	var from *cloud.Group
	for _, g := range groups {
		if _, provisioned := Owner(g); provisioned || !pattern.Match(g.Name) || isExported(g) && string(pattern) != g.Name {
			continue
		}
		if err := g.Unread(); err != nil {
			return nil, fmt.Errorf("node group %q, which from names, cannot be read: %w", g.Name, err)
		}
		if g.Nodegroup == nil || !g.IsOpen() || g.Nodegroup.Status == ekstypes.NodegroupStatusCreating {
			continue
		}
		if from == nil || aws.ToTime(g.Nodegroup.CreatedAt).After(aws.ToTime(from.Nodegroup.CreatedAt)) {
			from = g
		}
	}
	if from == nil {
		return nil, fmt.Errorf("from: %q matches no active managed node group besides the provisioner's own", pattern)
	}
	if err := copyable(from); err != nil {
		return nil, fmt.Errorf("node group %q cannot be copied: %w", from.Name, err)
	}
	return from, nil
}

// isExported reports whether a group seems to come from an export, which must not become a copy of itself.
func isExported(g *cloud.Group) bool {
	return strings.HasPrefix(g.Name, NamePrefix) && g.DeclaredLabels()[config.BalanceLabel] != ""
}

func copyable(from *cloud.Group) error {
	switch {
	case from.OwnLaunch != nil && from.OwnLaunch.InstanceType != "":
		return fmt.Errorf("its launch template fixes the instance type at %s: set the type on the node group instead",
			from.OwnLaunch.InstanceType)
	case from.Nodegroup.CapacityType == ekstypes.CapacityTypesCapacityBlock:
		return errors.New("its capacity block holds one instance type in one zone")
	case from.Nodegroup.LaunchTemplate != nil && from.OwnLaunch == nil:
		return errors.New("its launch template has been deleted")
	case from.CustomAMI() && from.OwnLaunch == nil:
		return errors.New("it has a custom AMI but no launch template")
	case from.Type() == nil, len(from.Nodegroup.Subnets) == 0:
		return errors.New("EKS does not give its instance type and subnets")
	default:
		return nil
	}
}

// amiType returns the AMI type for an instance type, of the same operating system as from's.
func amiType(from *cloud.Group, t *cloud.InstanceType) (ekstypes.AMITypes, error) {
	if from.CustomAMI() {
		if built := from.Type().Architecture; built != t.Architecture {
			return "", fmt.Errorf("node group %q cannot be copied: its custom AMI is for %s, and %s is %s", from.Name, built, t.Name, t.Architecture)
		}
		return ekstypes.AMITypesCustom, nil
	}
	original := string(from.Nodegroup.AmiType)
	system, _, _ := strings.Cut(strings.Replace(original, "_ARM_64", "_x86_64", 1), "_x86_64")
	name := system + "_x86_64"
	if t.Architecture == "arm64" {
		name = system + "_ARM_64"
	}
	nvidia, neuron := t.Accelerators[accelerator.NvidiaGPU] > 0, t.Accelerators[accelerator.Neuron] > 0
	switch {
	case system == "AL2" && (nvidia || neuron):
		name += "_GPU"
	case strings.HasPrefix(system, "WINDOWS"):
	case nvidia:
		name += "_NVIDIA"
	case system == "AL2023" && neuron:
		name += "_NEURON"
	case system == "AL2023":
		name += "_STANDARD"
	}
	if strings.HasSuffix(original, "_FIPS") {
		name += "_FIPS"
	}
	if ami := ekstypes.AMITypes(name); name == original || slices.Contains(ami.Values(), ami) {
		return ami, nil
	}
	return "", fmt.Errorf("node group %q cannot be copied: EKS has no AMI type like its %s for %s", from.Name, original, t.Name)
}
