package webhook

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/daemon"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
)

// WatchCluster has the daemon keep the caches that routing reads. With a namespace, routing is verified.
func WatchCluster(d *daemon.Daemon, client kubernetes.Interface, namespace string, live *config.Live) (*routing.Cluster, error) {
	cluster := &routing.Cluster{OwnNamespace: namespace, Namespaces: kube.Namespaces.Watch(d, client).Find}
	watchDeviceClaims(d, client, live, cluster)
	if namespace == "" {
		return cluster, nil
	}
	if err := watchStorage(d, client, cluster); err != nil {
		return nil, err
	}
	var err error
	cluster.Inventory, err = watchInventory(d, client, namespace)
	return cluster, err
}

func watchStorage(d *daemon.Daemon, client kubernetes.Interface, cluster *routing.Cluster) error {
	const byUnboundClass = "unbound-class"
	volumes, classes := kube.Volumes.Watch(d, client), kube.StorageClasses.Cache(client)
	d.Keep(classes.RunWithContext)
	d.ReadyWhen(func() error {
		// The role of an earlier release lacks this right. Pods with unbound claims then get a preference.
		if err := classes.Ready(); !apierrors.IsForbidden(err) {
			return err
		}
		return nil
	})
	cluster.VolumeClaims, cluster.Volumes = kube.VolumeClaims.Watch(d, client).Find, volumes.Find
	cluster.StorageClasses = func() []*storagev1.StorageClass { return typed[storagev1.StorageClass](classes.GetStore().List()) }
	cluster.UnboundVolumes = func(class string) []*corev1.PersistentVolume {
		found, _ := volumes.GetIndexer().ByIndex(byUnboundClass, class) // This fails only for an index that does not exist.
		return typed[corev1.PersistentVolume](found)
	}
	return volumes.AddIndexers(cache.Indexers{byUnboundClass: func(object any) ([]string, error) {
		if class, unbound := routing.UnboundClass(object.(*corev1.PersistentVolume)); unbound {
			return []string{class}, nil
		}
		return nil, nil
	}})
}

func typed[T any](stored []any) []*T {
	objects := make([]*T, len(stored))
	for i, object := range stored {
		objects[i] = object.(*T)
	}
	return objects
}

// watchDeviceClaims starts its caches only once a config needs them, since most clusters have no use for DRA.
func watchDeviceClaims(d *daemon.Daemon, client kubernetes.Interface, live *config.Live, cluster *routing.Cluster) {
	claims, templates := kube.DeviceClaims.Cache(client), kube.DeviceClaimTemplates.Cache(client)
	cluster.DeviceClaims, cluster.DeviceClaimTemplates = claims.Find, templates.Find
	for _, run := range []func(context.Context){claims.RunWithContext, templates.RunWithContext} {
		reloaded := daemon.NewTrigger()
		live.OnReload(reloaded.Fire)
		d.Keep(func(ctx context.Context) {
			reloaded.Run(ctx, func(ctx context.Context) time.Duration {
				if live.Current().UsesDeviceClasses() {
					run(ctx)
				}
				return time.Hour
			})
		})
	}
	// A reload must not make every replica unready at once, so only the first config counts.
	if live.Current().UsesDeviceClasses() {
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
	configMaps := kube.ConfigMaps.In(namespace).Named(inventory.Name).Watch(d, client)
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
