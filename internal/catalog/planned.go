package catalog

import (
	"slices"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// Planned returns an inventory entry for each size that the provisioner could yet create or reopen, in some zone.
// The error names the pools that cannot be provisioned; the entries of the others are good all the same.
func Planned(pools []*Pool, groups []*cloud.Group) ([]inventory.Entry, error) {
	taken, begun := map[string]bool{}, map[string]bool{}
	for _, g := range groups {
		pool, ours := Owner(g)
		begun[pool] = begun[pool] || ours
		taken[g.Name] = !ours || g.IsOpen() && Closing(g) == ""
	}
	var entries []inventory.Entry
	for _, pl := range pools {
		for _, size := range pl.Sizes {
			entry, ok := size.planned(pl.Config.Name, taken)
			if !ok {
				continue
			}
			// A pool always has its smallest size, so one with no group has no provisioner, and a pin would strand the pod.
			if !begun[pl.Config.Name] {
				entry.Closed, entry.ClosedMessage = inventory.NoProvisioner, "it has not run for this pool yet"
			}
			entries = append(entries, entry)
		}
	}
	return entries, Refusals(pools)
}

// planned folds the groups that are missing or closed into one entry.
func (s *Size) planned(pool string, taken map[string]bool) (inventory.Entry, bool) {
	folded := *s.Groups[0].Group
	folded.Zones = nil
	for _, spec := range s.Groups {
		if !taken[spec.Name] && !slices.ContainsFunc(spec.Predecessors, func(g *cloud.Group) bool { return taken[g.Name] }) {
			folded.Zones = append(folded.Zones, spec.Zones...)
		}
	}
	node := nodemodel.New(&folded).Node()
	delete(node.Labels, autoscaler.LabelNodegroup)
	return inventory.Entry{Name: pool + "/" + s.Key, Kind: inventory.Planned, Node: node}, len(folded.Zones) > 0
}
