package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

var errSilent = fmt.Errorf("the API server has sent nothing for %v", CallTimeout)

// List reads all the objects in order of namespace and name. The result is nil only with an error.
// Like an informer it reads the API server's cache, which is several times quicker than etcd, and spares it.
func (r Resource[T]) List(ctx context.Context, client kubernetes.Interface) ([]*T, error) {
	objects, _, err := r.list(ctx, client, metav1.ListOptions{ResourceVersion: "0"})
	slices.SortFunc(objects, func(a, b *T) int {
		x, y := any(a).(metav1.Object), any(b).(metav1.Object)
		return cmp.Or(cmp.Compare(x.GetNamespace(), y.GetNamespace()), cmp.Compare(x.GetName(), y.GetName()))
	})
	return objects, err
}

// Lister returns List in the form of a cache's Await, for code that serves both single passes and loops.
func (r Resource[T]) Lister(client kubernetes.Interface) func(context.Context) ([]*T, error) {
	return func(ctx context.Context) ([]*T, error) { return r.List(ctx, client) }
}

// listForInformer replaces an informer's own list, which would hold every object whole.
func (r Resource[T]) listForInformer(client kubernetes.Interface) cache.ListWithContextFunc {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		objects, meta, err := r.list(ctx, client, options)
		list := &metainternal.List{ListMeta: meta}
		for _, object := range objects {
			list.Items = append(list.Items, any(object).(runtime.Object))
		}
		return list, err
	}
}

// list makes one call, and trims each object as it arrives.
func (r Resource[T]) list(ctx context.Context, client kubernetes.Interface, options metav1.ListOptions) (objects []*T, meta metav1.ListMeta, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(CallTimeout, func() { cancel(errSilent) })
	defer silence.Stop()

	options.FieldSelector = r.fields
	body, err := r.client(client).Get().Namespace(r.namespace).Resource(r.plural).VersionedParams(&options, metav1.ParameterCodec).
		SetHeader("Accept", runtime.ContentTypeProtobuf).Stream(ctx)
	if err == nil {
		defer body.Close()
		objects = []*T{}
		meta, err = readList(body, func(item []byte) error {
			silence.Reset(CallTimeout)
			object := new(T)
			err := any(object).(interface{ Unmarshal([]byte) error }).Unmarshal(r.unused.strip(item))
			objects = append(objects, r.trim(object))
			return err
		})
	}
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		err = errSilent
	}
	if err != nil {
		return nil, meta, fmt.Errorf("list %s: %w", r.plural, err)
	}
	return objects, meta, nil
}
