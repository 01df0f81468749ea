package explain

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/workload"
)

// Cluster reads the live objects that one call of explain names or refers to.
type Cluster struct {
	ctx     context.Context
	client  *kube.Client
	objects *kube.Objects
	log     *slog.Logger

	found           map[objectKey]*workload.Object
	limitRanges     map[string][]*corev1.LimitRange
	allLimitRanges  func() (map[string][]*corev1.LimitRange, error)
	runtimeClasses  func() []*nodev1.RuntimeClass
	priorityClasses func() []*schedulingv1.PriorityClass
	// unreachable is set once a call has got no answer, so that the others do not each wait for one.
	unreachable bool
}

// NewCluster makes no call yet.
func NewCluster(ctx context.Context, client *kube.Client, log *slog.Logger) (*Cluster, error) {
	objects, err := kube.NewObjects(client)
	c := &Cluster{ctx: ctx, client: client, objects: objects, log: log}
	c.found, c.limitRanges = map[objectKey]*workload.Object{}, map[string][]*corev1.LimitRange{}
	c.allLimitRanges = sync.OnceValues(c.listAllLimitRanges)
	c.runtimeClasses = sync.OnceValue(func() []*nodev1.RuntimeClass { return listDefaults(c, kube.RuntimeClasses) })
	c.priorityClasses = sync.OnceValue(func() []*schedulingv1.PriorityClass { return listDefaults(c, kube.PriorityClasses) })
	return c, err
}

func listDefaults[T any](c *Cluster, resource kube.Resource[T]) []*T {
	if c.unreachable {
		return nil
	}
	objects, err := resource.List(c.ctx, c.client)
	if err != nil {
		c.unreachable = !apierrors.IsForbidden(err)
		c.log.Warn("some of what the API server adds to a new pod is not counted", "error", err)
	}
	return objects
}

// admission adds to the planned objects those of the cluster that could change the pod. The cluster may be nil.
func (c *Cluster) admission(a workload.Admission, pod *corev1.Pod) *workload.Admission {
	if c == nil {
		return &a
	}
	a.LimitRanges = slices.Concat(a.LimitRanges, c.limitRangesIn(pod.Namespace))
	a.PriorityClasses = slices.Concat(a.PriorityClasses, c.priorityClasses())
	if pod.Spec.RuntimeClassName != nil {
		a.RuntimeClasses = slices.Concat(a.RuntimeClasses, c.runtimeClasses())
	}
	return &a
}

// manyNamespaces is how many namespaces are asked singly. Then one call for all is quicker than going on.
const manyNamespaces = 30

func (c *Cluster) limitRangesIn(namespace string) []*corev1.LimitRange {
	if ranges, listed := c.limitRanges[namespace]; listed {
		return ranges
	}
	if len(c.limitRanges) >= manyNamespaces && !c.unreachable {
		// A user who may not list in all namespaces goes on with single ones.
		if all, err := c.allLimitRanges(); err == nil {
			return all[namespace]
		}
	}
	c.limitRanges[namespace] = listDefaults(c, kube.LimitRanges.In(namespace))
	return c.limitRanges[namespace]
}

// listAllLimitRanges returns the cluster's limit ranges by namespace.
func (c *Cluster) listAllLimitRanges() (map[string][]*corev1.LimitRange, error) {
	all, err := kube.LimitRanges.List(c.ctx, c.client)
	byNamespace := map[string][]*corev1.LimitRange{}
	for _, r := range all {
		byNamespace[r.Namespace] = append(byNamespace[r.Namespace], r)
	}
	return byNamespace, err
}

// find returns an object that a workload refers to, or nil. The cluster may be nil.
func (c *Cluster) find(key objectKey) *workload.Object {
	if c == nil || c.unreachable || key.name == "" {
		return nil
	}
	if _, asked := c.found[key]; !asked {
		object, _, err := c.get(key)
		c.found[key] = object
		if err != nil && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
			c.log.Warn("cannot read an object that a workload refers to", "kind", key.kind, "name", key.name, "error", err)
		}
	}
	return c.found[key]
}

func (c *Cluster) get(key objectKey) (*workload.Object, *unstructured.Unstructured, error) {
	live, err := c.objects.Get(c.ctx, key.kind, key.namespace, key.name)
	if err != nil {
		return nil, nil, err
	}
	object, err := workload.NewObject(live.Object)
	return object, live, err
}
