package stranded

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
)

const (
	// Interval is the usual time between passes.
	Interval = 10 * time.Second
	// maxPerPass bounds the pods that one pass deletes or reports.
	maxPerPass = 30
	// reportAgain is less than the hour for which Kubernetes keeps an event.
	reportAgain = 30 * time.Minute
	// ownerPause is how long an owner must have had no stranded pod before nodewake deletes for it again.
	ownerPause = time.Hour
)

// The reasons of events.
const (
	ReasonStranded = "Stranded"
	ReasonDeleted  = "DeletedStrandedPod"
)

// Deleter deletes the stranded pods that will be made again, and gives each of the others an event.
type Deleter struct {
	client   kubernetes.Interface
	recorder record.EventRecorder
	log      *slog.Logger

	// due says when to act next on each pod that the last pass found.
	due map[types.UID]time.Time
	// batches holds the last deletions for each owner.
	batches map[types.UID]*batch

	waiting prometheus.Gauge
	deleted prometheus.Counter
}

// batch is the pods of one owner that were stranded when the first of them was deleted.
// No other pod of that owner is deleted, so a replacement that is stranded too starts no loop.
type batch struct {
	pods     sets.Set[types.UID]
	lastSeen time.Time
}

// NewDeleter registers the deleter's metrics.
func NewDeleter(client kubernetes.Interface, recorder record.EventRecorder, log *slog.Logger, registry prometheus.Registerer) *Deleter {
	with := promauto.With(registry)
	return &Deleter{
		client: client, recorder: recorder, log: log, batches: map[types.UID]*batch{},
		waiting: with.NewGauge(prometheus.GaugeOpts{Name: "nodewake_stranded_pods", Help: "Waiting pods whose pin no longer holds."}),
		deleted: with.NewCounter(prometheus.CounterOpts{
			Name: "nodewake_stranded_pods_deleted_total", Help: "Stranded pods that were deleted for their owner to replace.",
		}),
	}
}

// Run makes passes until ctx ends. It may be called again after that.
func (d *Deleter) Run(ctx context.Context, interval time.Duration, source *cluster.Source, current func() *config.Config) {
	failing := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		facts, err := Read(ctx, source, current())
		if err == nil {
			d.Pass(ctx, facts)
		} else if !failing && ctx.Err() == nil {
			d.log.Warn("cannot look for stranded pods", "error", err)
		}
		failing = err != nil
	}, interval)
	d.due = nil
	d.waiting.Set(0)
}

// Pass acts on the pods that the pass before found too. That gives the webhook time to read the same inventory.
func (d *Deleter) Pass(ctx context.Context, facts Facts) {
	found, now := Find(facts), facts.Now
	d.waiting.Set(float64(len(found)))
	maps.DeleteFunc(d.batches, func(_ types.UID, b *batch) bool { return now.Sub(b.lastSeen) > ownerPause })
	due, budget := make(map[types.UID]time.Time, len(found)), maxPerPass
	for _, pod := range found {
		if owner := replacingOwner(pod.Pod); owner != nil && d.batches[owner.UID] != nil {
			d.batches[owner.UID].lastSeen = now
		}
		at, foundBefore := d.due[pod.UID]
		if foundBefore && budget > 0 && !now.Before(at) {
			budget--
			at = now.Add(d.handle(ctx, pod, found, facts))
		}
		due[pod.UID] = at
	}
	d.due = due
}

// handle deletes or reports one pod, and says how long to leave it after that.
func (d *Deleter) handle(ctx context.Context, pod Pod, found []Pod, facts Facts) time.Duration {
	log := d.log.With("pod", pod.Namespace+"/"+pod.Name, "pool", pod.Pool, "cause", pod.Hazard, "reason", pod.Message)
	if facts.Config.Mode == config.Audit {
		log.Info("a pod is stranded; audit mode leaves it")
		return reportAgain
	}
	fix, err := d.replace(ctx, pod, found, facts.Now)
	again := reportAgain
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return 0 // The pod has changed. The next pass judges it anew.
	case err != nil:
		log.Error("cannot delete a stranded pod", "error", err)
		fix, again = "nodewake could not delete it; see the syncer's log. Delete it, and its replacement will be routed anew", time.Minute
	case fix == "":
		log.Info("deleted a stranded pod")
		return reportAgain
	default:
		log.Warn("a pod is stranded", "fix", fix)
	}
	d.recorder.Eventf(pod.Pod, corev1.EventTypeWarning, ReasonStranded,
		"The pod is pinned to pool %q, but %s. %s.", pod.Pool, pod.Message, fix)
	return again
}

// replace deletes the pod if a better one will take its place. Otherwise it returns what the user should do.
func (d *Deleter) replace(ctx context.Context, pod Pod, found []Pod, now time.Time) (fix string, err error) {
	ctx, cancel := context.WithTimeout(ctx, Interval)
	defer cancel()
	repair := fmt.Sprintf("give the pool a node group that can run it, with the labels %s", labels.Set(pod.Pin))
	byHand := "Delete the pod and create it again, so that it is routed anew, or " + repair
	owner := replacingOwner(pod.Pod)
	if owner == nil {
		return byHand, nil
	}
	if b := d.batches[owner.UID]; b != nil && !b.pods.Has(pod.UID) {
		return "nodewake has already replaced pods of this " + owner.Kind + ". " + byHand, nil
	}
	template, err := templateOf(ctx, d.client, pod.Namespace, owner)
	switch {
	case err != nil || template == nil:
		return byHand, err
	case hasPartOf(template, pod.Pin):
		return fmt.Sprintf("Take the selector out of the template of %s %s, or %s", owner.Kind, owner.Name, repair), nil
	}

	// With these preconditions the API server refuses if the pod has got a node since it was read.
	unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}}
	d.startBatch(owner.UID, found, now)
	if err := d.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, unchanged); err != nil {
		return "", err
	}
	d.deleted.Inc()
	about := &corev1.ObjectReference{
		APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID,
	}
	d.recorder.Eventf(about, corev1.EventTypeNormal, ReasonDeleted,
		"Deleted pod %s so that its replacement is routed anew. It was pinned to pool %q, but %s.", pod.Name, pod.Pool, pod.Message)
	return "", nil
}

func (d *Deleter) startBatch(owner types.UID, found []Pod, now time.Time) {
	if d.batches[owner] != nil {
		return
	}
	b := &batch{pods: sets.New[types.UID](), lastSeen: now}
	for _, pod := range found {
		if other := replacingOwner(pod.Pod); other != nil && other.UID == owner {
			b.pods.Insert(pod.UID)
		}
	}
	d.batches[owner] = b
}
