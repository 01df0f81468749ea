package kube

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

// Objects reads objects of any kind that the cluster serves.
type Objects struct {
	mapper   meta.RESTMapper
	whole    dynamic.Interface
	metadata metadata.Interface
}

// NewObjects makes no call. The cluster's kinds are read when they are first needed.
func NewObjects(client *Client) (*Objects, error) {
	config := rest.CopyConfig(client.Config)
	config.Timeout = CallTimeout
	kinds := memory.NewMemCacheClient(client.Discovery())
	whole, wholeErr := dynamic.NewForConfig(config)
	partial, partialErr := metadata.NewForConfig(config)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(kinds), kinds, nil)
	return &Objects{mapper: mapper, whole: whole, metadata: partial}, errors.Join(wholeErr, partialErr)
}

// Get takes the kind as kubectl does: deploy, Deployment, deployments.apps or deployments.v1.apps.
// For a kind that the cluster does not serve, meta.IsNoMatchError holds.
func (o *Objects) Get(ctx context.Context, kind, namespace, name string) (*unstructured.Unstructured, error) {
	versioned, plain := schema.ParseResourceArg(strings.ToLower(kind))
	found, err := o.mapper.KindFor(plain.WithVersion(""))
	if meta.IsNoMatchError(err) && versioned != nil {
		found, err = o.mapper.KindFor(*versioned)
	}
	if err != nil {
		return nil, err
	}
	mapping, err := o.mapper.RESTMapping(found.GroupKind(), found.Version)
	if err != nil {
		return nil, err
	}
	return o.whole.Resource(mapping.Resource).Namespace(scoped(mapping, namespace)).Get(ctx, name, metav1.GetOptions{})
}

// ListMetadata lists the objects of a kind without their content.
func (o *Objects) ListMetadata(ctx context.Context, kind schema.GroupKind, namespace string) ([]metav1.PartialObjectMetadata, error) {
	mapping, err := o.mapper.RESTMapping(kind)
	if err != nil {
		return nil, err
	}
	list, err := o.metadata.Resource(mapping.Resource).Namespace(scoped(mapping, namespace)).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func scoped(mapping *meta.RESTMapping, namespace string) string {
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return ""
	}
	return namespace
}
