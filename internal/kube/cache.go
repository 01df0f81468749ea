package kube

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/nodewake/nodewake/internal/daemon"
)

// Cache mirrors a resource while its informer runs. Its objects are shared: do not change them.
type Cache[T any] struct {
	cache.SharedIndexInformer

	plural    string
	failure   atomic.Pointer[error]
	firstWait sync.Once
}

// Cache returns a mirror of the resource. Start it with RunWithContext.
func (r Resource[T]) Cache(client kubernetes.Interface) *Cache[T] {
	_, example := newObject[T]()
	c := &Cache[T]{plural: r.plural}
	source := cache.NewFilteredListWatchFromClient(r.client(client), r.plural, r.namespace, func(options *metav1.ListOptions) { options.FieldSelector = r.fields })
	source.ListWithContextFunc, source.WatchFuncWithContext = r.listForInformer(client), c.redialing(source.WatchFuncWithContext)
	c.SharedIndexInformer = cache.NewSharedIndexInformer(source, example, 0, nil)
	// Both setters fail only on an informer that has started.
	_ = c.SetTransform(func(object any) (any, error) { return r.trim(object.(*T)), nil })
	_ = c.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		c.failure.Store(&err)
		cache.DefaultWatchErrorHandler(ctx, reflector, err)
	})
	return c
}

// redialing keeps refused connections, which cost the API server nothing, out of the informer's
// back-off. That would leave the cache stale for up to two minutes after an outage.
func (c *Cache[T]) redialing(open cache.WatchFuncWithContext) cache.WatchFuncWithContext {
	return func(ctx context.Context, options metav1.ListOptions) (watcher watch.Interface, err error) {
		_ = wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
			if watcher, err = open(ctx, options); !utilnet.IsConnectionRefused(err) {
				return true, nil
			}
			c.failure.Store(new(err))
			return false, nil
		})
		return watcher, err
	}
}

// Watch returns a mirror of the resource that the daemon runs, and waits for before it is ready.
func (r Resource[T]) Watch(d *daemon.Daemon, client kubernetes.Interface) *Cache[T] {
	c := r.Cache(client)
	d.Keep(c.RunWithContext)
	d.ReadyWhen(c.Ready)
	return c
}

// Ready returns nil once the cache has been filled, or the cluster has turned out not to serve the kind.
func (c *Cache[T]) Ready() error {
	switch failure := c.failure.Load(); {
	case c.HasSynced(), failure != nil && apierrors.IsNotFound(*failure):
		return nil
	case failure != nil:
		return *failure
	default:
		return fmt.Errorf("%s have not been read yet", c.plural)
	}
}

// Find returns one object, or nil.
func (c *Cache[T]) Find(namespace, name string) *T {
	object, _, _ := c.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	found, _ := object.(*T)
	return found
}

// All returns every object in no order, or why the cache is not ready.
func (c *Cache[T]) All() ([]*T, error) {
	if err := c.Ready(); err != nil {
		return nil, err
	}
	stored := c.GetStore().List()
	objects := make([]*T, len(stored))
	for i, object := range stored {
		objects[i] = object.(*T)
	}
	return objects, nil
}

// Await is All, but first gives a cache that has just started some seconds to fill.
func (c *Cache[T]) Await(ctx context.Context) ([]*T, error) {
	c.firstWait.Do(func() {
		_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 10*time.Second, true, func(context.Context) (bool, error) {
			return c.HasSynced() || c.failure.Load() != nil, nil
		})
	})
	return c.All()
}
