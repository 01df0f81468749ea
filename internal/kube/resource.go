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
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/nodewake/nodewake/internal/daemon"
)

// callTimeout keeps an API server that accepts connections and never answers from hanging a command.
const callTimeout = 30 * time.Second

// Resource is a kind of object, and the part of each that is worth keeping. *T must be a runtime.Object.
type Resource[T any] struct {
	plural    string
	client    func(kubernetes.Interface) rest.Interface
	trim      func(*T) *T
	namespace string
	fields    string
}

// In narrows the resource to one namespace.
func (r Resource[T]) In(namespace string) Resource[T] {
	r.namespace = namespace
	return r
}

// Where narrows the resource by a field selector.
func (r Resource[T]) Where(fields string) Resource[T] {
	r.fields = fields
	return r
}

// Trimmed keeps still less of each object. trim gets a copy that it may change.
func (r Resource[T]) Trimmed(trim func(*T) *T) Resource[T] {
	first := r.trim
	r.trim = func(object *T) *T { return trim(first(object)) }
	return r
}

func (r Resource[T]) listWatch(client kubernetes.Interface) *cache.ListWatch {
	return cache.NewFilteredListWatchFromClient(r.client(client), r.plural, r.namespace,
		func(options *metav1.ListOptions) { options.FieldSelector = r.fields })
}

func newObject[T any]() (*T, runtime.Object) {
	object := new(T)
	return object, any(object).(runtime.Object)
}

// List reads all the objects, a page at a time.
func (r Resource[T]) List(ctx context.Context, client kubernetes.Interface) ([]*T, error) {
	source := r.listWatch(client)
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return source.ListWithContext(ctx, options)
	})
	pages.PageBufferSize = 1
	var objects []*T
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		objects = append(objects, r.trim(any(object).(*T)))
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", r.plural, err)
	}
	return objects, nil
}

// Lister returns List in the form of a cache's Await, for code that serves both single passes and loops.
func (r Resource[T]) Lister(client kubernetes.Interface) func(context.Context) ([]*T, error) {
	return func(ctx context.Context) ([]*T, error) { return r.List(ctx, client) }
}

// Get reads one object. The namespace is empty for kinds that have none.
func (r Resource[T]) Get(ctx context.Context, client kubernetes.Interface, namespace, name string) (*T, error) {
	object, into := newObject[T]()
	request := r.client(client).Get().NamespaceIfScoped(namespace, namespace != "").Resource(r.plural).Name(name)
	if err := request.Timeout(callTimeout).Do(ctx).Into(into); err != nil {
		return nil, err
	}
	return r.trim(object), nil
}

// Index returns a look-up by namespace and name over listed objects.
func Index[T any](objects []*T) func(namespace, name string) *T {
	byName := make(map[cache.ObjectName]*T, len(objects))
	for _, object := range objects {
		byName[cache.MetaObjectToName(any(object).(metav1.Object))] = object
	}
	return func(namespace, name string) *T { return byName[cache.NewObjectName(namespace, name)] }
}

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
	c := &Cache[T]{SharedIndexInformer: cache.NewSharedIndexInformer(r.listWatch(client), example, 0, nil), plural: r.plural}
	// Both setters fail only on an informer that has started.
	_ = c.SetTransform(func(object any) (any, error) { return r.trim(object.(*T)), nil })
	_ = c.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		c.failure.Store(&err)
		cache.DefaultWatchErrorHandler(ctx, reflector, err)
	})
	return c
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
