package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
)

// List reads all the objects, in order of namespace and name. The result is nil only with an error.
func (r Resource[T]) List(ctx context.Context, client kubernetes.Interface) ([]*T, error) {
	objects := []*T{}
	err := pager.New(r.pages(client)).EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		objects = append(objects, any(object).(*T))
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", r.plural, err)
	}
	slices.SortFunc(objects, func(a, b *T) int {
		x, y := any(a).(metav1.Object), any(b).(metav1.Object)
		return cmp.Or(cmp.Compare(x.GetNamespace(), y.GetNamespace()), cmp.Compare(x.GetName(), y.GetName()))
	})
	return objects, nil
}

// pages returns a function that reads one page and trims its objects, so that only one page is ever held whole.
func (r Resource[T]) pages(client kubernetes.Interface) func(context.Context, metav1.ListOptions) (runtime.Object, error) {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		// For version 0 the API server ignores the page size.
		if options.ResourceVersion == "0" {
			options.ResourceVersion = ""
		}
		options.FieldSelector, options.LabelSelector = r.fields, r.labels
		page, err := r.client(client).Get().Namespace(r.namespace).Resource(r.plural).
			VersionedParams(&options, metav1.ParameterCodec).Timeout(CallTimeout).Do(ctx).Get()
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(item runtime.Object) error {
			object := any(item).(*T)
			*object = *r.trim(object)
			return nil
		})
	}
}
