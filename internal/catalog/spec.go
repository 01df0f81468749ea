package catalog

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// Spec is a node group as the provisioner would create it.
type Spec struct {
	// Group is what AWS would say of it, without the Auto Scaling group.
	*cloud.Group

	Subnets []Subnet
	// Predecessors are the pool's other groups of the same size and zones, which this one is to replace.
	Predecessors []*cloud.Group
}

// Node returns the most that a node of the group could offer.
func (s *Spec) Node() fit.Node { return nodemodel.New(s.Group).Node() }

func (p *Pool) newSpec(size *Size, subnets []Subnet, ami ekstypes.AMITypes, version string) *Spec {
	from := p.From
	ng := &ekstypes.Nodegroup{
		ClusterName: &from.Cluster, Version: &version, NodeRole: from.Nodegroup.NodeRole,
		InstanceTypes: []string{size.Name}, CapacityType: size.CapacityType, AmiType: ami,
		Labels: p.Labels(size.InstanceType, size.CapacityType), Taints: cloud.EKSTaints(p.Taints), Tags: Tags(from.Cluster, p.Config.Name),
		NodeRepairConfig: from.Nodegroup.NodeRepairConfig, UpdateConfig: from.Nodegroup.UpdateConfig,
		ScalingConfig: &ekstypes.NodegroupScalingConfig{
			MinSize: aws.Int32(0), DesiredSize: aws.Int32(0), MaxSize: &p.Config.Provision.MaxNodesPerGroup,
		},
	}
	maps.Copy(ng.Tags, p.UserTags)
	if own := from.OwnLaunch; own != nil {
		ng.LaunchTemplate = &ekstypes.LaunchTemplateSpecification{Id: &own.ID, Version: aws.String(strconv.FormatInt(own.Version, 10))}
	} else {
		ng.DiskSize = from.Nodegroup.DiskSize
	}
	spec := &Spec{Subnets: subnets, Group: &cloud.Group{
		Cluster: from.Cluster, Region: from.Region, Nodegroup: ng,
		Types: []*cloud.InstanceType{size.InstanceType}, Launch: from.Launch, OwnLaunch: from.OwnLaunch, Image: from.Image,
	}}
	for _, subnet := range subnets {
		ng.Subnets = append(ng.Subnets, subnet.ID)
		if !slices.Contains(spec.Zones, subnet.Zone) {
			spec.Zones = append(spec.Zones, subnet.Zone)
		}
	}
	p.name(spec)
	ng.NodegroupName = &spec.Name
	return spec
}

// name gives a spec the name of the pool's group that has its settings, or else a name for a new group.
// Groups are recognised by their settings, so a group keeps its name whatever rule it was named by.
func (p *Pool) name(spec *Spec) {
	for _, g := range p.owned {
		if !p.samePlace(spec, g) {
			continue
		}
		if spec.Name == "" && spec.Differs(g) == "" {
			spec.Name = g.Name
		} else {
			spec.Predecessors = append(spec.Predecessors, g)
		}
	}
	if spec.Name != "" {
		return
	}
	var zone string
	if p.Config.Provision.IsPerZone() {
		zone = spec.Zones[0].Name
	}
	instanceType, suffix := spec.Type().Name, p.capacitySuffix(spec.Nodegroup.CapacityType)
	spec.Name = Name(p.Config.Name, instanceType, zone, suffix)
	taken := func() bool {
		return slices.ContainsFunc(p.owned, func(g *cloud.Group) bool { return g.Name == spec.Name })
	}
	// A hash is taken only if its group was changed in place after it was created. The next one then follows from it.
	for attempt := 0; attempt == 0 && len(spec.Predecessors) > 0 || taken(); attempt++ {
		spec.Name = Name(p.Config.Name, instanceType, zone, suffix, spec.settingsHash(attempt))
	}
}

// samePlace reports whether a group has the spec's instance type, capacity type and zones.
func (p *Pool) samePlace(spec *Spec, g *cloud.Group) bool {
	// A pool that lists no capacity type follows from's, and a change of that is a replacement.
	sameCapacity := len(p.Config.Provision.CapacityType) == 0 || g.CapacityType() == spec.Nodegroup.CapacityType
	return sameCapacity && slices.Equal(g.Nodegroup.InstanceTypes, spec.Nodegroup.InstanceTypes) && sameZones(g, spec.Group)
}

func sameZones(a, b *cloud.Group) bool {
	zoneNames := func(zones []fit.Zone) (names []string) {
		for _, zone := range zones {
			names = append(names, zone.Name)
		}
		return names
	}
	// A group that has no Auto Scaling group yet has no zones.
	return sorted(zoneNames(a.Zones)) == sorted(zoneNames(b.Zones)) || sorted(a.Nodegroup.Subnets) == sorted(b.Nodegroup.Subnets)
}

func sorted(texts []string) string { return fmt.Sprint(slices.Sorted(slices.Values(texts))) }

// setting is something that a group cannot change without draining its nodes.
type setting struct{ name, value string }

func (s *Spec) settingsOf(g *cloud.Group) []setting {
	ng, template := g.Nodegroup, "none"
	if t := ng.LaunchTemplate; t != nil {
		template = aws.ToString(t.Id) + " version " + aws.ToString(t.Version)
	}
	settings := []setting{
		{"launch template", template}, {"AMI type", string(ng.AmiType)}, {"capacity type", string(g.CapacityType())},
		{"role", aws.ToString(ng.NodeRole)}, {"list of subnets", sorted(ng.Subnets)},
	}
	// EKS fills in a disk size that the spec leaves open.
	if s.Nodegroup.DiskSize != nil {
		settings = append(settings, setting{"disk size", fmt.Sprint(aws.ToInt32(ng.DiskSize), " GiB")})
	}
	return settings
}

// Differs describes a setting of the group that is not the spec's, and that calls for a new group. It is empty if there is none.
func (s *Spec) Differs(g *cloud.Group) string {
	runs, runsErr := version.ParseGeneric(aws.ToString(g.Nodegroup.Version))
	wanted, wantedErr := version.ParseGeneric(aws.ToString(s.Nodegroup.Version))
	if runsErr == nil && wantedErr == nil && !g.CustomAMI() && runs.LessThan(wanted) {
		return fmt.Sprintf("its Kubernetes version is %s, not %s", runs, wanted)
	}
	have := s.settingsOf(g)
	for i, want := range s.settingsOf(s.Group) {
		if have[i] != want {
			return fmt.Sprintf("its %s is %s, not %s", want.name, have[i].value, want.value)
		}
	}
	return ""
}

func (s *Spec) settingsHash(attempt int) string {
	text := fmt.Sprint(attempt, " ", aws.ToString(s.Nodegroup.Version))
	for _, setting := range s.settingsOf(s.Group) {
		text += "\n" + setting.value
	}
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:3])
}
