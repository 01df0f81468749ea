package cluster

import (
	"context"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/steering"
)

// newKinds lists each kind of Kubernetes object with the part that asks for it, and its place in Facts.
func newKinds() []kindReader {
	return []kindReader{
		newKind(Nodes, kube.Nodes, func(f *Facts) *Read[[]*corev1.Node] { return &f.Nodes }),
		newKind(UnscheduledPods, kube.UnscheduledPods, func(f *Facts) *Read[[]*corev1.Pod] { return &f.Pods }),
		newKind(AllPods, kube.UnfinishedPods, func(f *Facts) *Read[[]*corev1.Pod] { return &f.Pods }),
		newKind(DaemonSets, kube.DaemonSets, func(f *Facts) *Read[[]*appsv1.DaemonSet] { return &f.DaemonSets }),
		newKind(Autoscaler, kube.Deployments, func(f *Facts) *Read[[]*appsv1.Deployment] { return &f.Deployments }),
		newKind(Autoscaler, kube.ConfigMaps.Named(autoscaler.StatusName),
			func(f *Facts) *Read[[]*corev1.ConfigMap] { return &f.AutoscalerStatuses }),
		newKind(SteeringSignal, kube.Leases.Named(steering.SignalName),
			func(f *Facts) *Read[[]*coordinationv1.Lease] { return &f.SteeringSignals }),
		newKind(DisruptionBudgets, kube.DisruptionBudgets, func(f *Facts) *Read[[]*policyv1.PodDisruptionBudget] { return &f.Budgets }),
		newKind(PodReferences, kube.Namespaces, func(f *Facts) *Read[[]*corev1.Namespace] { return &f.Namespaces }),
		newKind(PodReferences, kube.Volumes, func(f *Facts) *Read[[]*corev1.PersistentVolume] { return &f.Volumes }),
		newKind(PodReferences, kube.VolumeClaims, func(f *Facts) *Read[[]*corev1.PersistentVolumeClaim] { return &f.VolumeClaims }),
		newKind(PodReferences, kube.StorageClasses, func(f *Facts) *Read[[]*storagev1.StorageClass] { return &f.StorageClasses }),
		newKind(DeviceClaims, kube.DeviceClaims, func(f *Facts) *Read[[]*resourcev1.ResourceClaim] { return &f.DeviceClaims }),
		newKind(DeviceClaims, kube.DeviceClaimTemplates,
			func(f *Facts) *Read[[]*resourcev1.ResourceClaimTemplate] { return &f.DeviceClaimTemplates }),
	}
}

// kindReader is a kind without its type parameter.
type kindReader interface {
	part() Parts
	watch(runner kube.Runner, client *kube.Client)
	read(ctx context.Context, client Read[*kube.Client], into *Facts)
}

type kind[T any] struct {
	askedBy  Parts
	resource kube.Resource[T]
	field    func(*Facts) *Read[[]*T]

	// cache and startCache are nil while the source reads by list calls.
	cache      *kube.Cache[T]
	startCache func()
}

func newKind[T any](askedBy Parts, resource kube.Resource[T], field func(*Facts) *Read[[]*T]) *kind[T] {
	return &kind[T]{askedBy: askedBy, resource: resource, field: field}
}

func (k *kind[T]) part() Parts { return k.askedBy }

func (k *kind[T]) watch(runner kube.Runner, client *kube.Client) {
	needed := make(chan struct{})
	k.cache, k.startCache = k.resource.Cache(client), sync.OnceFunc(func() { close(needed) })
	runner.Keep(func(ctx context.Context) {
		select {
		case <-needed:
			k.cache.RunWithContext(ctx)
		case <-ctx.Done():
		}
	})
	if k.askedBy == Nodes {
		k.startCache()
		runner.ReadyWhen(k.cache.Ready)
	}
}

func (k *kind[T]) read(ctx context.Context, client Read[*kube.Client], into *Facts) {
	switch field := k.field(into); {
	case client.Err != nil:
		field.Err = client.Err
	case k.cache == nil:
		*field = ReadOf(k.resource.List(ctx, client.Value))
	default:
		k.startCache()
		*field = ReadOf(k.cache.List(ctx))
	}
}
