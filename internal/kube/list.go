package kube

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/pager"
)

// anyVersion lets the API server answer from its cache, which is several times quicker than etcd, and spares it.
// Version 0 does that too, but the API server then ignores the page size.
const anyVersion = "1"

// pageSize trades memory for round trips.
const pageSize = 1000

// List reads all the objects, in order of namespace and name. The result is nil only with an error.
// It can lag behind etcd for a moment, as a watch can.
func (r Resource[T]) List(ctx context.Context, client kubernetes.Interface) ([]*T, error) {
	return r.list(ctx, client, anyVersion)
}

// ListNewest is List for a caller that must see its own writes.
func (r Resource[T]) ListNewest(ctx context.Context, client kubernetes.Interface) ([]*T, error) {
	return r.list(ctx, client, "")
}

func (r Resource[T]) list(ctx context.Context, client kubernetes.Interface, version string) ([]*T, error) {
	list, err := r.listSince(ctx, client, version)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", r.plural, err)
	}
	objects := make([]*T, len(list.Items))
	for i, item := range list.Items {
		objects[i] = any(item).(*T)
	}
	slices.SortFunc(objects, func(a, b *T) int {
		x, y := any(a).(metav1.Object), any(b).(metav1.Object)
		return cmp.Or(cmp.Compare(x.GetNamespace(), y.GetNamespace()), cmp.Compare(x.GetName(), y.GetName()))
	})
	return objects, nil
}

// listSince reads a list that is no older than a resource version. Without a version it reads the newest.
// It trims one page while it reads the next, so that few objects are ever held whole.
func (r Resource[T]) listSince(ctx context.Context, client kubernetes.Interface, version string) (*metainternal.List, error) {
	if version == "0" {
		version = anyVersion
	}
	var list metainternal.List
	var buffer bytes.Buffer
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if options.Continue == "" && version != "" {
			options.ResourceVersion, options.ResourceVersionMatch = version, metav1.ResourceVersionMatchNotOlderThan
		}
		page, err := r.page(ctx, client, options, &buffer)
		if position, ok := page.(metav1.ListInterface); ok {
			list.ResourceVersion = position.GetResourceVersion()
		}
		return page, err
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 0
	err := pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: r.fields, LabelSelector: r.labels}, func(item runtime.Object) error {
		list.Items = append(list.Items, any(r.trim(any(item).(*T))).(runtime.Object))
		return nil
	})
	// Later pages may come from etcd, which may have dropped the version that the cache had.
	if apierrors.IsResourceExpired(err) && version != "" {
		return r.listSince(ctx, client, "")
	}
	return &list, err
}

// page reads one page. A page of pods is megabytes, so a new buffer for each would keep the garbage collector busy.
func (r Resource[T]) page(
	ctx context.Context, client kubernetes.Interface, options metav1.ListOptions, buffer *bytes.Buffer,
) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	body, err := r.client(client).Get().Namespace(r.namespace).Resource(r.plural).VersionedParams(&options, metav1.ParameterCodec).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	buffer.Reset()
	if _, err := buffer.ReadFrom(body); err != nil {
		return nil, err
	}
	return runtime.Decode(scheme.Codecs.UniversalDeserializer(), buffer.Bytes())
}
