package webhook

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/daemon"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
)

// WatchCluster has the daemon keep the caches that routing reads. With a namespace, routing is verified.
func WatchCluster(d *daemon.Daemon, client kubernetes.Interface, namespace string, current func() *config.Config) (*routing.Cluster, error) {
	cluster := &routing.Cluster{OwnNamespace: namespace, Namespaces: kube.Namespaces.Watch(d, client).Find}
	watchDeviceClaims(d, client, current, cluster)
	if namespace == "" {
		return cluster, nil
	}
	cluster.VolumeClaims = kube.VolumeClaims.Watch(d, client).Find
	cluster.Volumes = kube.Volumes.Watch(d, client).Find
	var err error
	cluster.Inventory, err = watchInventory(d, client, namespace)
	return cluster, err
}

// watchDeviceClaims starts its caches only once a config needs them, since most clusters have no use for DRA.
func watchDeviceClaims(d *daemon.Daemon, client kubernetes.Interface, current func() *config.Config, cluster *routing.Cluster) {
	claims, templates := kube.DeviceClaims.Cache(client), kube.DeviceClaimTemplates.Cache(client)
	cluster.DeviceClaims, cluster.DeviceClaimTemplates = claims.Find, templates.Find
	for _, run := range []func(context.Context){claims.RunWithContext, templates.RunWithContext} {
		d.Keep(func(ctx context.Context) {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				if current().UsesDeviceClasses() {
					run(ctx)
				}
			}, 250*time.Millisecond)
		})
	}
	// A reload must not make every replica unready at once, so only the first config counts.
	if current().UsesDeviceClasses() {
		d.ReadyWhen(claims.Ready)
		d.ReadyWhen(templates.Ready)
	}
}

func watchInventory(d *daemon.Daemon, client kubernetes.Interface, namespace string) (func() *inventory.Inventory, error) {
	var latest atomic.Pointer[inventory.Inventory]
	timestamp := promauto.With(d.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "nodewake_inventory_timestamp_seconds", Help: "When the syncer last confirmed the inventory; 0 if there is none.",
	})
	forget := func(any) {
		latest.Store(nil)
		timestamp.Set(0)
	}
	read := func(object any) {
		inv, err := inventory.Decode(object.(*corev1.ConfigMap))
		if err != nil {
			d.Log.Error("cannot verify pins", "error", err)
			forget(object)
			return
		}
		latest.Store(inv)
		timestamp.Set(float64(inv.Time.Unix()))
	}
	configMaps := kube.ConfigMaps.In(namespace).Where("metadata.name="+inventory.Name).Watch(d, client)
	handler, err := configMaps.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: read, UpdateFunc: func(_, object any) { read(object) }, DeleteFunc: forget,
	})
	if err != nil {
		return nil, err
	}
	d.ReadyWhen(func() error {
		if !handler.HasSynced() {
			return errors.New("the inventory has not been looked for yet")
		}
		return nil
	})
	return latest.Load, nil
}
