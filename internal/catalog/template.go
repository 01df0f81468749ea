package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/text"
)

// groupNameLabels tell which group a node belongs to.
var groupNameLabels = []string{autoscaler.LabelNodegroup, "alpha.eksctl.io/nodegroup-name"}

// checkTemplate refuses a launch template that is tied to from, and would give the pool wrong nodes or none.
func (p *Pool) checkTemplate() error {
	if p.From.OwnLaunch == nil {
		return nil
	}
	for _, size := range p.Sizes {
		for _, spec := range size.Groups {
			if err := cmp.Or(p.checkUserData(spec), checkHardware(p.From, spec)); err != nil {
				return fmt.Errorf("node group %q cannot be copied: its launch template %w; set from to a group whose template does not",
					p.From.Name, err)
			}
		}
	}
	return nil
}

func (p *Pool) checkUserData(spec *Spec) error {
	template := p.From.OwnLaunch
	if len(template.NodeLabels) > 0 {
		// The node as it would be without the user data.
		plain := *spec.Group
		plain.Launch, plain.OwnLaunch = nil, nil
		wanted := nodemodel.New(&plain).Node().Labels
		for _, key := range slices.Sorted(maps.Keys(template.NodeLabels)) {
			value := template.NodeLabels[key]
			want, poolSets := wanted[key]
			if slices.Contains(groupNameLabels, key) || want != value && (poolSets || p.From.Nodegroup.Labels[key] == value) {
				return fmt.Errorf("has user data that gives nodes the label %s=%s, which is not the pool's", key, value)
			}
		}
	}
	for _, taint := range template.NodeTaints {
		if fit.Repels(&taint, p.Config.Tolerations) && !autoscaler.IsKnownStartupTaint(taint.Key, nil) {
			return fmt.Errorf("has user data that gives nodes the taint %s, which the pool does not tolerate", taint.ToString())
		}
	}
	return nil
}

func checkHardware(from *cloud.Group, spec *Spec) error {
	template, t := from.OwnLaunch, spec.Type()
	inZoneOfFrom := len(from.Zones) == 1 && len(spec.Zones) == 1 && from.Zones[0].Name == spec.Zones[0].Name
	asReserved := inZoneOfFrom && t.Name == from.Type().Name && spec.Nodegroup.CapacityType == ekstypes.CapacityTypesOnDemand
	switch {
	case template.EFAInterfaces > t.EFAInterfaces:
		return fmt.Errorf("asks for %s, and %s can have %d", text.Count(int(template.EFAInterfaces), "EFA interface"), t.Name, t.EFAInterfaces)
	case template.NetworkCards > max(t.NetworkCards, 1):
		return fmt.Errorf("uses %d network cards, which %s does not have", template.NetworkCards, t.Name)
	case template.CPUCores > 0 && t.Name != from.Type().Name:
		return fmt.Errorf("sets CPU options for %s, which would be wrong for %s", from.Type().Name, t.Name)
	case template.CapacityReservation != "" && !asReserved:
		return fmt.Errorf("targets a capacity reservation (%s), which holds on-demand instances of one type in one zone",
			template.CapacityReservation)
	case template.PlacementGroup != "" && (!inZoneOfFrom || cloud.Family(t.Name) != cloud.Family(from.Type().Name)):
		return fmt.Errorf("uses the placement group %s, which may be tied to one family and zone", template.PlacementGroup)
	case template.Zone != "" && slices.ContainsFunc(spec.Zones, func(z fit.Zone) bool { return z.Name != template.Zone }):
		return fmt.Errorf("fixes the zone at %s", template.Zone)
	default:
		return nil
	}
}
