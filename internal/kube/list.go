package kube

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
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
	items := list.(*metainternal.List).Items
	objects := make([]*T, len(items))
	for i, item := range items {
		objects[i] = any(item).(*T)
	}
	slices.SortFunc(objects, func(a, b *T) int {
		x, y := any(a).(metav1.Object), any(b).(metav1.Object)
		return cmp.Or(cmp.Compare(x.GetNamespace(), y.GetNamespace()), cmp.Compare(x.GetName(), y.GetName()))
	})
	return objects, nil
}

// listSince reads a list that is no older than a resource version. Without a version it reads the newest.
func (r Resource[T]) listSince(ctx context.Context, client kubernetes.Interface, version string) (runtime.Object, error) {
	options := metav1.ListOptions{FieldSelector: r.fields, LabelSelector: r.labels}
	if version == "0" {
		version = anyVersion
	}
	if version != "" {
		options.ResourceVersion, options.ResourceVersionMatch = version, metav1.ResourceVersionMatchNotOlderThan
	}
	var buffer bytes.Buffer
	list, _, err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if err := r.download(ctx, client, options, &buffer); err != nil {
			return nil, err
		}
		return r.decodePage(buffer.Bytes())
	}).List(ctx, options)
	return list, err
}

// download reads one page. A page of pods is megabytes, so a new buffer for each would keep the garbage collector busy.
func (r Resource[T]) download(ctx context.Context, client kubernetes.Interface, options metav1.ListOptions, into *bytes.Buffer) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	body, err := r.client(client).Get().Namespace(r.namespace).Resource(r.plural).VersionedParams(&options, metav1.ParameterCodec).Stream(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	into.Reset()
	_, err = into.ReadFrom(body)
	return err
}

// decodePage trims the page's objects, so that only one page is ever held whole.
func (r Resource[T]) decodePage(encoded []byte) (runtime.Object, error) {
	whole, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), encoded)
	if err != nil {
		return nil, err
	}
	position, err := meta.ListAccessor(whole)
	if err != nil {
		return nil, err
	}
	trimmed := &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
	return trimmed, meta.EachListItem(whole, func(item runtime.Object) error {
		trimmed.Items = append(trimmed.Items, any(r.trim(any(item).(*T))).(runtime.Object))
		return nil
	})
}
