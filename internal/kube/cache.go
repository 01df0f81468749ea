package kube

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// Cache mirrors a resource while its informer runs. Its objects are shared: do not change them.
type Cache[T any] struct {
	cache.SharedIndexInformer

	plural  string
	failure atomic.Pointer[error]
	// failed is closed at the first failure.
	failed   chan struct{}
	failOnce sync.Once
}

// Cache returns a mirror of the resource. Start it with RunWithContext.
func (r Resource[T]) Cache(client kubernetes.Interface) *Cache[T] {
	_, example := newObject[T]()
	c := &Cache[T]{plural: r.plural, failed: make(chan struct{})}
	selectFields := func(options *metav1.ListOptions) { options.FieldSelector = r.fields }
	source := cache.NewFilteredListWatchFromClient(r.client(client), r.plural, r.namespace, selectFields)
	source.WatchFuncWithContext = c.redialing(source.WatchFuncWithContext)
	source.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return r.listSince(ctx, client, options.ResourceVersion)
	}
	c.SharedIndexInformer = cache.NewSharedIndexInformer(source, example, 0, cache.Indexers{})
	// Both setters fail only on an informer that has started.
	_ = c.SetTransform(func(object any) (any, error) {
		// A copy would double the memory of a list until all of it is stored.
		*object.(*T) = *r.trim(object.(*T))
		return object, nil
	})
	_ = c.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		if c.fail(err); !apierrors.IsNotFound(err) {
			cache.DefaultWatchErrorHandler(ctx, reflector, err)
		}
	})
	return c
}

func (c *Cache[T]) fail(err error) {
	c.failure.Store(&err)
	c.failOnce.Do(func() { close(c.failed) })
}

// redialing retries a refused connection every two seconds, which costs the API server nothing.
// The informer's own back-off would leave the cache stale for up to two minutes after an outage.
func (c *Cache[T]) redialing(open cache.WatchFuncWithContext) cache.WatchFuncWithContext {
	return func(ctx context.Context, options metav1.ListOptions) (watcher watch.Interface, err error) {
		_ = wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
			if watcher, err = open(ctx, options); !utilnet.IsConnectionRefused(err) {
				return true, nil
			}
			c.fail(err)
			return false, nil
		})
		return watcher, err
	}
}

// Runner runs background tasks, and reports readiness for them.
type Runner interface {
	Keep(task func(context.Context))
	ReadyWhen(check func() error)
}

// Watch returns a mirror of the resource. The runner keeps it running, and is not ready before it is filled.
func (r Resource[T]) Watch(runner Runner, client kubernetes.Interface) *Cache[T] {
	c := r.Cache(client)
	runner.Keep(c.RunWithContext)
	runner.ReadyWhen(c.Ready)
	return c
}

// Ready returns nil once the cache has been filled, or if the cluster does not serve the kind.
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

// List returns every object, in no order. It first waits for a new cache to fill or to fail.
func (c *Cache[T]) List(ctx context.Context) ([]*T, error) {
	select {
	case <-c.HasSyncedChecker().Done():
	case <-c.failed:
	case <-ctx.Done():
	case <-time.After(CallTimeout):
	}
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
