package cluster

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
)

// routingCluster returns the look-ups that routing needs: in what was listed, or else by calls to the API server.
func (f *Facts) routingCluster() routing.Cluster {
	c := routing.Cluster{
		OwnNamespace:         f.OwnNamespace,
		Namespaces:           lookup(f.Namespaces, f.fetcher, kube.Namespaces),
		VolumeClaims:         lookup(f.VolumeClaims, f.fetcher, kube.VolumeClaims),
		Volumes:              lookup(f.Volumes, f.fetcher, kube.Volumes),
		DeviceClaims:         lookup(f.DeviceClaims, f.fetcher, kube.DeviceClaims),
		DeviceClaimTemplates: lookup(f.DeviceClaimTemplates, f.fetcher, kube.DeviceClaimTemplates),
		StorageClasses:       listing(f.StorageClasses, f.fetcher, kube.StorageClasses),
	}
	volumes := listing(f.Volumes, f.fetcher, kube.Volumes)
	unbound := sync.OnceValue(func() map[string][]*corev1.PersistentVolume {
		byClass := map[string][]*corev1.PersistentVolume{}
		for _, volume := range volumes() {
			if class, unbound := routing.UnboundClass(volume); unbound {
				byClass[class] = append(byClass[class], volume)
			}
		}
		return byClass
	})
	c.UnboundVolumes = func(class string) []*corev1.PersistentVolume { return unbound()[class] }
	if f.VolumeClaims.Value == nil && f.fetcher == nil {
		// Nothing is known of claims, which is not the same as knowing that there are none.
		c.VolumeClaims = nil
	}
	return c
}

// listing returns what was listed, or else lists the objects when they are first needed.
func listing[T any](listed Read[[]*T], f *fetcher, resource kube.Resource[T]) func() []*T {
	return sync.OnceValue(func() []*T {
		if listed.Value != nil || f == nil {
			return listed.Value
		}
		objects, err := resource.List(f.ctx, f.client)
		f.err = errors.Join(f.err, err)
		return objects
	})
}

// fetcher reads single objects. It is not for concurrent use.
type fetcher struct {
	ctx    context.Context
	client *kube.Client
	// err joins the first failure for each kind. An object that does not exist is no failure.
	err error
}

func lookup[T any](listed Read[[]*T], f *fetcher, resource kube.Resource[T]) routing.Lookup[T] {
	if listed.Value != nil || f == nil {
		return kube.Index(listed.Value)
	}
	answers, failed := map[cache.ObjectName]*T{}, false
	return func(namespace, name string) *T {
		key := cache.NewObjectName(namespace, name)
		if answer, asked := answers[key]; asked || failed {
			return answer
		}
		object, err := resource.Get(f.ctx, f.client, namespace, name)
		if err != nil && !apierrors.IsNotFound(err) {
			failed, f.err = true, errors.Join(f.err, err)
		}
		answers[key] = object
		return object
	}
}
