package kube

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// Lease names a Lease. For Holders, an empty namespace means all namespaces.
type Lease struct {
	Namespace, Name string
}

// Lead runs work whenever this process holds the lease, until ctx ends. Work must run until its context ends.
// The lease is released only after work has returned.
func (l Lease) Lead(ctx context.Context, client kubernetes.Interface, metrics prometheus.Registerer, work func(context.Context)) error {
	leader := promauto.With(metrics).NewGauge(prometheus.GaugeOpts{Name: "nodewake_leader", Help: "Whether this process holds its lease."})
	host, err := os.Hostname()
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: l.Namespace, Name: l.Name},
		Client:     client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.String(8)},
	}
	for err == nil && ctx.Err() == nil {
		err = leadOnce(ctx, lock, func(ctx context.Context) {
			leader.Set(1)
			defer leader.Set(0)
			work(ctx)
		})
	}
	return err
}

// leadOnce waits for the lease, and runs work until the lease is lost or ctx ends.
// It does not use the elector's ReleaseOnCancel, which releases the lease before it tells the work to stop.
func leadOnce(ctx context.Context, lock resourcelock.Interface, work func(context.Context)) error {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) { elected <- leading },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	// The elector outlives ctx, so that it renews the lease while the work is stopping.
	electing, stopElecting := context.WithCancel(context.WithoutCancel(ctx))
	var election sync.WaitGroup
	election.Go(func() { elector.Run(electing) })

	select {
	case <-ctx.Done():
	case leading := <-elected:
		working, stopWorking := context.WithCancel(leading)
		defer context.AfterFunc(ctx, stopWorking)()
		work(working)
	}
	stopElecting()
	election.Wait()
	if elector.IsLeader() {
		release(context.WithoutCancel(ctx), lock)
	}
	return nil
}

// release lets another process take over at once. If it fails, the lease runs out by itself.
func release(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(ctx, retryPeriod)
	defer cancel()
	if record, _, err := lock.Get(ctx); err == nil && record.HolderIdentity == lock.Identity() {
		record.HolderIdentity = ""
		_ = lock.Update(ctx, *record)
	}
}

// Holder is a process that holds a lease.
type Holder struct {
	Identity, Namespace string
}

func (h Holder) String() string { return h.Identity + " in namespace " + h.Namespace }

// Holders lists who holds a lease of this name now. There is at most one in each namespace.
func (l Lease) Holders(ctx context.Context, client kubernetes.Interface) ([]Holder, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	leases, err := client.CoordinationV1().Leases(l.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + l.Name})
	if err != nil {
		return nil, fmt.Errorf("read lease %s: %w", l.Name, err)
	}
	var holders []Holder
	for _, lease := range leases.Items {
		identity, duration := ptr.Deref(lease.Spec.HolderIdentity, ""), time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second
		if renewed := lease.Spec.RenewTime; identity != "" && renewed != nil && time.Since(renewed.Time) < duration {
			holders = append(holders, Holder{Identity: identity, Namespace: lease.Namespace})
		}
	}
	return holders, nil
}
