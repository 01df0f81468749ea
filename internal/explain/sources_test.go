package explain

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

func TestAntiAffinityComesFromThePublishedInventoryUntilAllPodsAreRead(t *testing.T) {
	terms := []fit.Term{{Namespace: "ml"}}
	sources := Sources{
		Source:    &cluster.Source{},
		published: func() (*inventory.Inventory, error) { return &inventory.Inventory{AntiAffinities: terms}, nil },
	}
	for parts, want := range map[cluster.Parts][]fit.Term{cluster.AllGroups: terms, cluster.AllGroups | cluster.AllPods: nil} {
		inv, err := sources.inventory(cluster.New(cluster.Facts{Request: cluster.Request{Config: config.Default(), Parts: parts}}))
		require.NoError(t, err)
		assert.Equal(t, want, inv.AntiAffinities)
	}
}
