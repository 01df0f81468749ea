package kube

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/nodewake/nodewake/internal/routing"
)

// Asker answers routing's questions with calls to the API server, which for a few pods
// is far quicker than listing a large cluster. It is not for concurrent use.
type Asker struct {
	routing.Cluster

	// Err joins the first failure for each kind. An object that does not exist is no failure.
	Err error
}

// NewAsker returns an asker that makes its calls within ctx.
func NewAsker(ctx context.Context, client kubernetes.Interface) *Asker {
	a := &Asker{}
	a.Cluster = routing.Cluster{
		Namespaces:           ask(ctx, client, Namespaces, &a.Err),
		VolumeClaims:         ask(ctx, client, VolumeClaims, &a.Err),
		Volumes:              ask(ctx, client, Volumes, &a.Err),
		DeviceClaims:         ask(ctx, client, DeviceClaims, &a.Err),
		DeviceClaimTemplates: ask(ctx, client, DeviceClaimTemplates, &a.Err),
	}
	return a
}

func ask[T any](ctx context.Context, client kubernetes.Interface, resource Resource[T], failures *error) routing.Lookup[T] {
	answers, failed := map[cache.ObjectName]*T{}, false
	return func(namespace, name string) *T {
		key := cache.NewObjectName(namespace, name)
		if answer, asked := answers[key]; asked || failed {
			return answer
		}
		object, err := resource.Get(ctx, client, namespace, name)
		if err != nil && !apierrors.IsNotFound(err) {
			failed, *failures = true, errors.Join(*failures, err)
		}
		answers[key] = object
		return object
	}
}

// AwaitsNode reports whether the pod is one that an autoscaler would find a node for.
func AwaitsNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0 &&
		pod.Status.NominatedNodeName == "" && !routing.IsDaemon(pod)
}
