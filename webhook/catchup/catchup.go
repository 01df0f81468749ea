// Package catchup gives a pool's tolerations to pods that missed their review. Tolerations
// are the only part of routing that can be added to a pod that exists.
package catchup

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/daemon"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
)

const (
	workers = 4
	// sweepInterval bounds how long a pod waits whose namespace or device claim was seen late.
	sweepInterval = 30 * time.Second
)

// Options says where the pods are and how to route them.
type Options struct {
	Client  kubernetes.Interface
	Config  func() *config.Config
	Cluster *routing.Cluster
	// Installed returns when nodewake was installed, and false if it no longer is.
	Installed func() (time.Time, bool)
	Metrics   prometheus.Registerer
	Log       *slog.Logger
}

// Controller watches unscheduled pods. Every replica may run one.
type Controller struct {
	options  Options
	cluster  routing.Cluster
	pods     *kube.Cache[corev1.Pod]
	queue    workqueue.TypedRateLimitingInterface[cache.ObjectName]
	sweeps   daemon.Trigger
	caughtUp *prometheus.CounterVec
}

// New returns a Controller that does nothing until Run.
func New(options Options) *Controller {
	cluster := *options.Cluster
	cluster.Inventory = nil // Tolerations do not depend on whether a pin would be safe.
	return &Controller{
		options: options,
		cluster: cluster,
		sweeps:  daemon.NewTrigger(),
		pods:    kube.UnscheduledPods.Trimmed(trim).Cache(options.Client),
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](100*time.Millisecond, 5*time.Minute)),
		caughtUp: promauto.With(options.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "nodewake_pods_caught_up_total", Help: "Pods that missed their review and got their tolerations later.",
		}, []string{"pool"}),
	}
}

// Run catches up until ctx ends. Call it once the caches that routing reads are filled.
func (c *Controller) Run(ctx context.Context) error {
	defer c.queue.ShutDown()
	_, err := c.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: c.enqueue, UpdateFunc: func(_, pod any) { c.enqueue(pod) },
	})
	if err != nil {
		return err
	}
	go c.pods.RunWithContext(ctx)
	for range workers {
		go c.work(ctx)
	}

	c.sweeps.Run(ctx, func(context.Context) time.Duration {
		for _, pool := range c.options.Config().Pools {
			c.caughtUp.WithLabelValues(pool.Name) // An alert on an increase needs the zero before it.
		}
		for _, pod := range c.pods.GetStore().List() {
			c.enqueue(pod)
		}
		return sweepInterval
	})
	return nil
}

// Sweep checks every unscheduled pod again. Call it when Options.Config or Options.Installed has changed.
func (c *Controller) Sweep() { c.sweeps.Fire() }

func (c *Controller) enqueue(object any) {
	pod := object.(*corev1.Pod)
	// A pod whose patch was refused comes back when its wait is over, and no sooner.
	if name := cache.MetaObjectToName(pod); !reviewed(pod) && c.queue.NumRequeues(name) == 0 {
		c.queue.Add(name)
	}
}

func (c *Controller) work(ctx context.Context) {
	for {
		name, stopped := c.queue.Get()
		if stopped {
			return
		}
		// A conflict is an edit by the scheduler or another replica: look again once it has arrived.
		if err := c.catchUp(ctx, name); err != nil && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			if !apierrors.IsConflict(err) {
				c.options.Log.Error("cannot add tolerations to a pod that missed its review", "pod", name.String(), "error", err)
			}
			c.queue.AddRateLimited(name)
		} else {
			c.queue.Forget(name)
		}
		c.queue.Done(name)
	}
}

func (c *Controller) catchUp(ctx context.Context, name cache.ObjectName) error {
	pod := c.pods.Find(name.Namespace, name.Name)
	installed, ok := c.options.Installed()
	if pod == nil || !ok {
		return nil
	}
	pool, tolerations := missing(c.options.Config(), pod, &c.cluster, installed)
	if len(tolerations) == 0 {
		return nil
	}
	body, err := json.Marshal(patch(pod, pool, tolerations))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kube.CallTimeout)
	defer cancel()
	_, err = c.options.Client.CoreV1().Pods(pod.Namespace).
		Patch(ctx, pod.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: "nodewake"})
	if err != nil {
		return err
	}
	c.caughtUp.WithLabelValues(pool).Inc()
	c.options.Log.Info("added tolerations to a pod that missed its review", "pod", name.String(), "pool", pool)
	return nil
}
