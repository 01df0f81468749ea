package suggest

import (
	"cmp"
	"slices"

	"github.com/nodewake/nodewake/internal/config"
)

// tier is a set of groups that are equally good: the same capacity type and as many accelerators.
type tier struct {
	spot          bool
	accelerators  int64
	instanceTypes config.Globs
}

// preferencesFor orders groups that differ: spot first, then fewer accelerators. It is empty if they are all alike.
func preferencesFor(groups []*group) config.Preferences {
	tiers := tiersOf(groups)
	if len(tiers) < 2 {
		return nil
	}
	// The last tier needs no entry, since groups that match none come last.
	var order config.Preferences
	for _, t := range tiers[:len(tiers)-1] {
		entry := config.Preference{InstanceTypes: t.instanceTypes}
		if t.spot {
			entry.CapacityTypes = []config.CapacityType{config.Spot}
		}
		if t.spot && !tiers[1].spot {
			entry.InstanceTypes = nil // This is the only tier of spot groups.
		}
		order = append(order, entry)
	}
	return order
}

// tiersOf returns the best tier first.
func tiersOf(groups []*group) []tier {
	var tiers []tier
	for _, g := range groups {
		if g.Type() == nil {
			continue
		}
		next := tier{spot: config.CapacityType(g.CapacityType()) == config.Spot, accelerators: g.Type().Accelerators[g.Device()]}
		at, found := slices.BinarySearchFunc(tiers, next, compareTiers)
		if !found {
			tiers = slices.Insert(tiers, at, next)
		}
		if name := config.Glob(g.Type().Name); !slices.Contains(tiers[at].instanceTypes, name) {
			tiers[at].instanceTypes = append(tiers[at].instanceTypes, name)
		}
	}
	return tiers
}

func compareTiers(a, b tier) int {
	switch {
	case a.spot == b.spot:
		return cmp.Compare(a.accelerators, b.accelerators)
	case a.spot:
		return -1
	default:
		return 1
	}
}
