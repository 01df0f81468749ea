// Package e2e drives the built binary against a real control plane and an
// emulated AWS account.
package e2e

import (
	"context"
	"sync"
	"testing"

	"github.com/nodewake/nodewake/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.Cleanup()
	m.Run()
}

var startSharedCluster = sync.OnceValues(func() (*rig.Cluster, error) {
	return rig.StartCluster(context.Background(), rig.ClusterOptions{Scheduler: true})
})

// sharedCluster returns the control plane, with a scheduler, that parallel
// tests share: keep to a namespace, node labels and taints of your own. A test
// that needs a whole cluster to itself calls rig.NewCluster.
func sharedCluster(t *testing.T) *rig.Cluster {
	t.Helper()
	cluster, err := startSharedCluster()
	rig.Check(t, err)
	return cluster
}

// newAWS returns an AWS account of the test's own, on the shared emulator.
func newAWS(t *testing.T, groups ...rig.NodeGroup) *rig.AWS {
	t.Helper()
	return rig.NewAWS(t, rig.AWSOptions{}, groups...)
}
