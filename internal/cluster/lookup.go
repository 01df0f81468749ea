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
		Namespaces:           lookup(f.Namespaces, f.fetcher, kube.Namespaces, NamespaceReferences),
		VolumeClaims:         lookup(f.VolumeClaims, f.fetcher, kube.VolumeClaims, ClaimReferences),
		Volumes:              lookup(f.Volumes, f.fetcher, kube.Volumes, VolumeReferences),
		DeviceClaims:         lookup(f.DeviceClaims, f.fetcher, kube.DeviceClaims, DeviceReferences),
		DeviceClaimTemplates: lookup(f.DeviceClaimTemplates, f.fetcher, kube.DeviceClaimTemplates, DeviceReferences),
		StorageClasses:       listing(f.StorageClasses, f.fetcher, kube.StorageClasses, VolumeReferences),
	}
	volumes := listing(f.Volumes, f.fetcher, kube.Volumes, VolumeReferences)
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
func listing[T any](listed Read[[]*T], f *fetcher, resource kube.Resource[T], kind References) func() []*T {
	return sync.OnceValue(func() []*T {
		if listed.Value != nil || f == nil {
			return listed.Value
		}
		objects, err := resource.List(f.ctx, f.client)
		f.fail(kind, err)
		return objects
	})
}

// fetcher reads single objects. It is not for concurrent use.
type fetcher struct {
	ctx    context.Context
	client *kube.Client
	// err joins the first failure for each kind. An object that does not exist is no failure.
	err    error
	byKind [DeviceReferences + 1]error
}

func (f *fetcher) fail(kind References, err error) {
	f.err, f.byKind[kind] = errors.Join(f.err, err), errors.Join(f.byKind[kind], err)
}

// References is a kind of object that pods refer to.
type References int

// The kinds of reference. VolumeReferences are volumes and storage classes, and DeviceReferences are DRA claims and their templates.
const (
	NamespaceReferences References = iota
	ClaimReferences
	VolumeReferences
	DeviceReferences
)

var errNotListed = errors.New("they were not read")

// ReferenceErr returns why a look-up of that kind may have missed an object that exists, or nil.
func (f *Facts) ReferenceErr(kind References) error {
	listed := [...]bool{
		NamespaceReferences: f.Namespaces.Value != nil,
		ClaimReferences:     f.VolumeClaims.Value != nil,
		VolumeReferences:    f.Volumes.Value != nil && f.StorageClasses.Value != nil,
		DeviceReferences:    f.DeviceClaims.Value != nil && f.DeviceClaimTemplates.Value != nil,
	}
	switch {
	case listed[kind]:
		return nil
	case f.fetcher != nil:
		return f.fetcher.byKind[kind]
	default:
		return errNotListed
	}
}

// listAfter is how many objects of one kind and namespace are fetched singly. Then one list call is quicker than going on.
const listAfter = 30

func lookup[T any](listed Read[[]*T], f *fetcher, resource kube.Resource[T], kind References) routing.Lookup[T] {
	if listed.Value != nil || f == nil {
		return kube.Index(listed.Value)
	}
	answers, failed := map[cache.ObjectName]*T{}, false
	fetched, lists := map[string]int{}, map[string]routing.Lookup[T]{}
	return func(namespace, name string) *T {
		key := cache.NewObjectName(namespace, name)
		if answer, asked := answers[key]; asked || failed {
			return answer
		}
		if fetched[namespace]++; fetched[namespace] == listAfter {
			// A user who may get objects but not list them goes on with single calls.
			if objects, err := resource.In(namespace).List(f.ctx, f.client); err == nil {
				lists[namespace] = kube.Index(objects)
			}
		}
		if find := lists[namespace]; find != nil {
			return find(namespace, name)
		}
		object, err := resource.Get(f.ctx, f.client, namespace, name)
		if err != nil && !apierrors.IsNotFound(err) {
			failed = true
			f.fail(kind, err)
		}
		answers[key] = object
		return object
	}
}
