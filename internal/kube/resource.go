package kube

import (
	"context"
	"fmt"
	"time"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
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

// Trimmed keeps still less of each object. trim gets a copy that it may change, and may get its own result again.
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

// List reads all the objects, a page at a time. The result is nil only with an error.
func (r Resource[T]) List(ctx context.Context, client kubernetes.Interface) ([]*T, error) {
	objects, _, err := r.list(ctx, client)
	return objects, err
}

// list trims each page as it comes, and also returns the version that a watch can go on from.
func (r Resource[T]) list(ctx context.Context, client kubernetes.Interface) (objects []*T, version string, err error) {
	source := r.listWatch(client)
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		page, err := source.ListWithContext(ctx, options)
		if list, ok := page.(metav1.ListInterface); ok {
			version = list.GetResourceVersion()
		}
		return page, err
	})
	pages.PageBufferSize = 1
	objects = []*T{}
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		objects = append(objects, r.trim(any(object).(*T)))
		return nil
	})
	if err != nil {
		return nil, "", fmt.Errorf("list %s: %w", r.plural, err)
	}
	return objects, version, nil
}

// listForInformer replaces an informer's own list which, where the API server cannot
// stream, takes every object in one answer and holds them all whole.
func (r Resource[T]) listForInformer(client kubernetes.Interface) cache.ListWithContextFunc {
	return func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		objects, version, err := r.list(ctx, client)
		list := &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}
		for _, object := range objects {
			list.Items = append(list.Items, any(object).(runtime.Object))
		}
		return list, err
	}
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
