package provision

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodewake/nodewake/internal/daemon"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/routing"
)

type lister[T any] func(context.Context) ([]*T, error)

// Sources reads what a pass needs from Kubernetes.
type Sources struct {
	nodes      lister[corev1.Node]
	pods       lister[corev1.Pod]
	daemonSets lister[appsv1.DaemonSet]
	namespaces lister[corev1.Namespace]
	claims     lister[corev1.PersistentVolumeClaim]
	volumes    lister[corev1.PersistentVolume]
}

// NewSources reads from caches that the daemon keeps or, if that is nil, lists in each pass.
// Running pods are read only for the paced reasons.
func NewSources(d *daemon.Daemon, client kubernetes.Interface, paced bool) *Sources {
	pods := kube.UnscheduledPods
	if paced {
		pods = kube.UnfinishedPods.Trimmed(trimRunning)
	}
	return &Sources{
		nodes: source(d, client, kube.Nodes), pods: source(d, client, pods), daemonSets: source(d, client, kube.DaemonSets),
		namespaces: source(d, client, kube.Namespaces), claims: source(d, client, kube.VolumeClaims), volumes: source(d, client, kube.Volumes),
	}
}

// trimRunning keeps what a pod on a node is packed by. Such pods are most of the provisioner's memory.
func trimRunning(pod *corev1.Pod) *corev1.Pod {
	if pod.Spec.NodeName == "" {
		return pod
	}
	pod.UID, pod.Labels, pod.Annotations = "", nil, nil
	if !routing.IsDaemon(pod) {
		pod.OwnerReferences = nil
	}
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil && v.Ephemeral == nil })
	return pod
}

func source[T any](d *daemon.Daemon, client kubernetes.Interface, resource kube.Resource[T]) lister[T] {
	if d == nil {
		return resource.Lister(client)
	}
	return resource.Watch(d, client).Await
}

func (s *Sources) read(ctx context.Context, facts *Facts) (err error) {
	facts.Pods = list(ctx, s.pods, &err)
	facts.Nodes = nodemodel.IndexNodes(list(ctx, s.nodes, &err))
	facts.Daemons = fit.DaemonPods(list(ctx, s.daemonSets, &err))
	facts.Cluster = routing.Cluster{
		Namespaces:   kube.Index(list(ctx, s.namespaces, &err)),
		VolumeClaims: kube.Index(list(ctx, s.claims, &err)),
		Volumes:      kube.Index(list(ctx, s.volumes, &err)),
	}
	return err
}

// list makes no call once one has failed.
func list[T any](ctx context.Context, from lister[T], failure *error) (objects []*T) {
	if *failure == nil {
		objects, *failure = from(ctx)
	}
	return objects
}
