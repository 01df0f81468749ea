package kube

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes/fake"
)

func TestTheNextLeaderStartsOnlyAfterTheWorkHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, lease := fake.NewClientset(), Lease{Namespace: "nodewake", Name: "sync"}
		lead := func(ctx context.Context, work func(context.Context)) {
			assert.NoError(t, lease.Lead(ctx, client, prometheus.NewRegistry(), work))
		}
		stopped, started := make(chan time.Time, 1), make(chan time.Time, 1)
		first, stopFirst := context.WithCancel(t.Context())
		go lead(first, func(ctx context.Context) {
			<-ctx.Done()
			time.Sleep(4 * leaseDuration)
			stopped <- time.Now()
		})
		synctest.Wait()
		holders, err := lease.Holders(t.Context(), client)
		require.NoError(t, err)
		require.Len(t, holders, 1)

		go lead(t.Context(), func(ctx context.Context) {
			started <- time.Now()
			<-ctx.Done()
		})
		stopFirst()
		gap := (<-started).Sub(<-stopped)
		assert.GreaterOrEqual(t, gap, time.Duration(0), "two leaders worked at once")
		assert.Less(t, gap, leaseDuration/2, "the lease ran out, and was not released")
	})
}
