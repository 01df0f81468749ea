package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/kube"
)

// PublishedInventory reads the syncer's inventory from the first of the namespaces that has one. The empty namespace means all.
func (s *Source) PublishedInventory(ctx context.Context, namespaces ...string) (*inventory.Inventory, error) {
	if s.Kube.Err != nil {
		return nil, s.Kube.Err
	}
	var failure error
	for _, namespace := range namespaces {
		found, err := kube.ConfigMaps.In(namespace).Named(inventory.Name).List(ctx, s.Kube.Value)
		if len(found) > 0 {
			return inventory.Decode(found[0])
		}
		failure = cmp.Or(failure, err)
	}
	return nil, cmp.Or(failure, fmt.Errorf("there is no ConfigMap %s; nodewake sync --namespace publishes it", inventory.Name))
}
