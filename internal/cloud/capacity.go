package cloud

import (
	"cmp"
	"slices"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/utils/ptr"
)

// CapacityType says how the group's instances are bought. A self-managed group is spot if it adds only spot instances.
func (g *Group) CapacityType() ekstypes.CapacityTypes {
	if g.Nodegroup != nil {
		return cmp.Or(g.Nodegroup.CapacityType, ekstypes.CapacityTypesOnDemand)
	}
	if g.ASG != nil && g.ASG.MixedInstancesPolicy != nil {
		if mix := g.ASG.MixedInstancesPolicy.InstancesDistribution; mix != nil && ptr.Deref(mix.OnDemandPercentageAboveBaseCapacity, 100) == 0 {
			return ekstypes.CapacityTypesSpot
		}
	}
	return ekstypes.CapacityTypesOnDemand
}

// Quota is one of EC2's limits on running vCPUs, for an account and region.
type Quota struct {
	// Name is such as "spot G and VT". Code is its code in Service Quotas, and is empty where that is not known.
	Name, Code string
}

// quotaClass holds the codes of the two quotas for the families whose names start with the prefix.
type quotaClass struct{ prefix, name, onDemand, spot string }

// quotaClasses has longer prefixes first. The last matches every family.
var quotaClasses = []quotaClass{
	{"mac", "Mac", "", ""},
	{"hpc", "HPC", "", ""},
	{"dl", "DL", "L-6E869C2A", "L-85EED4F7"},
	{"trn", "Trn", "L-2C3B7624", "L-6B0D517C"},
	{"inf", "Inf", "L-1945791B", "L-B5D1601B"},
	{"vt", "G and VT", "L-DB2E81BA", "L-3819A6DF"},
	{"g", "G and VT", "L-DB2E81BA", "L-3819A6DF"},
	{"p", "P", "L-417A185B", "L-7212CCBC"},
	{"f", "F", "L-74FC7D96", "L-88CF9481"},
	{"x", "X", "L-7295265B", "L-E3A00192"},
	{"u", "High Memory", "", ""},
	{"", "Standard", "L-1216C47A", "L-34B43A08"},
}

// QuotaOf returns the quota that an instance counts against.
func QuotaOf(instanceType string, capacityType ekstypes.CapacityTypes) Quota {
	class := quotaClasses[slices.IndexFunc(quotaClasses, func(c quotaClass) bool { return strings.HasPrefix(instanceType, c.prefix) })]
	switch capacityType {
	case ekstypes.CapacityTypesSpot:
		return Quota{Name: "spot " + class.name, Code: class.spot}
	case ekstypes.CapacityTypesCapacityBlock:
		return Quota{Name: "capacity block " + class.name}
	default:
		return Quota{Name: "on-demand " + class.name, Code: class.onDemand}
	}
}
