package explain

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/kube"
)

// Inventory lists the groups in the snapshot, and takes from the published inventory what AWS did not give.
// It looks for that in the namespaces, in order. The empty one means all.
func Inventory(
	ctx context.Context, source *cluster.Source, s *cluster.Snapshot, namespaces []string, log *slog.Logger,
) (*inventory.Inventory, error) {
	var live *inventory.Inventory
	noAWS := cmp.Or(source.AWS.Err, s.NodeGroups.Err)
	if noAWS == nil {
		if s.Planned.Err != nil {
			log.Warn("the sizes of pools that cannot be provisioned are not counted", "error", s.Planned.Err)
		}
		live = s.Inventory()
		if !slices.ContainsFunc(live.Entries, func(e inventory.Entry) bool { return e.Closed == inventory.Unreadable }) {
			return live, nil
		}
	}
	published, err := readPublished(ctx, source.Kube, namespaces)
	switch {
	case err != nil && live == nil:
		return nil, fmt.Errorf("cannot tell which groups fit\n  from AWS: %s\n  from the published inventory: %s", noAWS.Error(), err.Error())
	case err != nil:
		return live, nil
	case live != nil:
		live.Entries = live.FilledFrom(published)
		return live, nil
	}
	if source.AWS.Err == nil {
		log.Warn("using the published inventory, since AWS cannot be read", "error", noAWS)
	}
	if !published.Fresh(s.Now) {
		log.Warn("the published inventory is stale; check that nodewake sync is running", "time", published.Time)
	}
	return published, nil
}

func readPublished(ctx context.Context, client cluster.Read[*kube.Client], namespaces []string) (*inventory.Inventory, error) {
	if client.Err != nil {
		return nil, client.Err
	}
	var failure error
	for _, namespace := range namespaces {
		found, err := kube.ConfigMaps.In(namespace).Named(inventory.Name).List(ctx, client.Value)
		if len(found) > 0 {
			return inventory.Decode(found[0])
		}
		failure = cmp.Or(failure, err)
	}
	return nil, cmp.Or(failure, fmt.Errorf("there is no ConfigMap %s; nodewake sync --namespace publishes it", inventory.Name))
}
