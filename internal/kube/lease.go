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

// Lease names a Lease. For Holder, an empty namespace means any.
type Lease struct {
	Namespace, Name string
}

// Lead runs work whenever this process holds the lease, until ctx ends. Work must stop when its context does.
func (l Lease) Lead(ctx context.Context, client kubernetes.Interface, metrics prometheus.Registerer, work func(context.Context)) error {
	leader := promauto.With(metrics).NewGauge(prometheus.GaugeOpts{Name: "nodewake_leader", Help: "Whether this process holds its lease."})
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	// The elector does not wait for one term's work to stop before it starts the next.
	var term sync.Mutex
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: l.Namespace, Name: l.Name},
			Client:     client.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.String(8)},
		},
		LeaseDuration:   15 * time.Second,
		RenewDeadline:   10 * time.Second,
		RetryPeriod:     2 * time.Second,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) {
				term.Lock()
				defer term.Unlock()
				leader.Set(1)
				defer leader.Set(0)
				work(ctx)
			},
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		elector.Run(ctx)
	}
	return nil
}

// Holder names whoever holds the lease now. It is empty if no one does.
func (l Lease) Holder(ctx context.Context, client kubernetes.Interface) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	leases, err := client.CoordinationV1().Leases(l.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + l.Name})
	if err != nil {
		return "", fmt.Errorf("read lease %s: %w", l.Name, err)
	}
	for _, lease := range leases.Items {
		holder, duration := ptr.Deref(lease.Spec.HolderIdentity, ""), ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)
		if renewed := lease.Spec.RenewTime; holder != "" && renewed != nil && time.Since(renewed.Time) < time.Duration(duration)*time.Second {
			return fmt.Sprintf("%s in namespace %s", holder, lease.Namespace), nil
		}
	}
	return "", nil
}
