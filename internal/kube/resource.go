package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// CallTimeout keeps an API server that accepts connections and never answers from hanging a command.
const CallTimeout = 30 * time.Second

// Resource is a kind of object, and the part of each that is worth keeping. *T must be a runtime.Object.
type Resource[T any] struct {
	plural    string
	client    func(kubernetes.Interface) rest.Interface
	trim      func(*T) *T
	namespace string
	fields    string
	labels    string
}

func newResource[T any](plural string, client func(kubernetes.Interface) rest.Interface, trim func(*T) *T) Resource[T] {
	return Resource[T]{plural: plural, client: client, trim: trim}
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

// Labelled narrows the resource by a label selector.
func (r Resource[T]) Labelled(selector string) Resource[T] {
	r.labels = selector
	return r
}

// Named narrows the resource to the objects with this name.
func (r Resource[T]) Named(name string) Resource[T] { return r.Where("metadata.name=" + name) }

// Trimmed keeps still less of each object. trim gets a copy that it may change, and may get its own result again.
func (r Resource[T]) Trimmed(trim func(*T) *T) Resource[T] {
	first := r.trim
	r.trim = func(object *T) *T { return trim(first(object)) }
	return r
}

func newObject[T any]() (*T, runtime.Object) {
	object := new(T)
	return object, any(object).(runtime.Object)
}

// Get reads one object. The namespace is empty for kinds that have none.
func (r Resource[T]) Get(ctx context.Context, client kubernetes.Interface, namespace, name string) (*T, error) {
	object, into := newObject[T]()
	request := r.client(client).Get().NamespaceIfScoped(namespace, namespace != "").Resource(r.plural).Name(name)
	if err := request.Timeout(CallTimeout).Do(ctx).Into(into); err != nil {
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
