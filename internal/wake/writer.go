package wake

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"

	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/steering"
)

const (
	// After a burst of MaxPods, releases and events keep to these rates. A hold that is not released lapses.
	releasesPerSecond, eventsPerSecond = 30, 10
	// refusalPause is how long a refusal by a policy, a quota or RBAC is believed.
	refusalPause = time.Minute
)

// writer applies plans.
type writer struct {
	client    kubernetes.Interface
	namespace string
	owners    steering.Owners
	recorder  record.EventRecorder
	log       *slog.Logger

	releases, events *rate.Limiter
	lastWarning      rate.Sometimes

	refusedHolds map[types.UID]time.Time
	// refused is the last refusal of a stand-in or of its owner.
	refused   error
	refusedAt time.Time
}

func newWriter(client kubernetes.Interface, namespace string, recorder record.EventRecorder, log *slog.Logger) *writer {
	return &writer{
		client: client, namespace: namespace, owners: steering.Owners{Client: client, Namespace: namespace}, recorder: recorder, log: log,
		releases: rate.NewLimiter(releasesPerSecond, MaxPods), events: rate.NewLimiter(eventsPerSecond, MaxPods),
		lastWarning: rate.Sometimes{Interval: time.Minute}, refusedHolds: map[types.UID]time.Time{},
	}
}

// apply reports whether all of the plan was done. What was not is part of the next plan.
func (w *writer) apply(ctx context.Context, plan Plan) (complete bool) {
	releases := plan.Release[:min(len(plan.Release), int(w.releases.Tokens()))]
	err := each(ctx, plan.Withdraw, w.withdraw)
	if err != nil {
		// While an old stand-in exists, a new one or a released pod would ask for the same node again.
		plan.Send, releases = nil, nil
	}
	w.releases.AllowN(time.Now(), len(releases))
	var writes errgroup.Group
	writes.Go(func() error { return each(ctx, releases, w.release) })
	writes.Go(func() error {
		unheld, err := w.hold(ctx, plan.Hold)
		// A stand-in must not outlive its pod's hold.
		standIns := slices.DeleteFunc(slices.Clone(plan.Send), func(s StandIn) bool { return unheld.Has(s.Pod.UID) })
		return errors.Join(err, w.send(ctx, standIns))
	})
	err = errors.Join(err, writes.Wait())
	for _, event := range plan.Events {
		if w.events.Allow() {
			w.recorder.Event(event.Pod, event.Type, event.Reason, event.Message)
		}
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		w.lastWarning.Do(func() { w.log.Warn("cannot write a hold or a stand-in", "error", err) })
	}
	return err == nil && len(releases) == len(plan.Release)
}

// letGo removes all stand-ins and holds. It lists the pods, because the watches may have stopped.
func (w *writer) letGo(ctx context.Context) {
	pods, err := kube.UnscheduledPods.ListNewest(ctx, w.client)
	if err != nil {
		w.log.Warn("cannot let go of the waiting pods; holds and stand-ins will end by themselves", "error", err)
		return
	}
	var plan Plan
	for _, pod := range pods {
		if steering.IsStandIn(pod) && pod.Namespace == w.namespace {
			plan.Withdraw = append(plan.Withdraw, pod)
		} else if steering.HoldOf(pod).Active(time.Now()) {
			plan.Release = append(plan.Release, pod)
		}
	}
	w.apply(ctx, plan)
}

func (w *writer) withdraw(ctx context.Context, standIn *corev1.Pod) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(standIn.UID))}
	return ignoreRaces(w.client.CoreV1().Pods(standIn.Namespace).Delete(ctx, standIn.Name, options))
}

// hold returns the pods that have not been held without a break.
func (w *writer) hold(ctx context.Context, holds []Hold) (unheld sets.Set[types.UID], err error) {
	unheld = sets.New[types.UID]()
	var mu sync.Mutex
	err = each(ctx, holds, func(ctx context.Context, hold Hold) error {
		err := w.patch(ctx, hold.Pod, steering.HoldPatch(hold.Pod, hold.Until))
		mu.Lock()
		defer mu.Unlock()
		// If the last hold lapsed before this one was written, the autoscaler may have acted for the pod itself.
		if err != nil || !steering.HoldOf(hold.Pod).Active(time.Now()) {
			unheld.Insert(hold.Pod.UID)
		}
		err = ignoreRaces(err)
		if isRefusal(err) {
			w.refusedHolds[hold.Pod.UID] = time.Now()
		}
		return err
	})
	return unheld, err
}

func (w *writer) release(ctx context.Context, pod *corev1.Pod) error {
	return ignoreRaces(w.patch(ctx, pod, steering.ReleasePatch(pod)))
}

func (w *writer) patch(ctx context.Context, pod *corev1.Pod, patch []byte, subresources ...string) error {
	_, err := w.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, subresources...)
	return err
}

// send creates all the stand-ins before it marks any, because a mark starts a loop of the autoscaler.
func (w *writer) send(ctx context.Context, standIns []StandIn) (err error) {
	if len(standIns) == 0 {
		return nil
	}
	defer func() {
		if isRefusal(err) {
			w.refused, w.refusedAt = err, time.Now()
		}
	}()
	owner, err := w.owners.Current(ctx)
	if err != nil {
		return err
	}
	pods := make([]*corev1.Pod, len(standIns))
	for i, standIn := range standIns {
		if pods[i], err = steering.NewStandIn(standIn.Needs, owner); err != nil {
			return err
		}
		pods[i].Name = pods[i].GenerateName + standIn.Suffix
	}
	err = each(ctx, pods, func(ctx context.Context, pod *corev1.Pod) error {
		if _, err := w.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	return each(ctx, pods, func(ctx context.Context, pod *corev1.Pod) error {
		return ignoreRaces(w.patch(ctx, pod, steering.UnschedulablePatch(time.Now()), "status"))
	})
}

// refusal returns why stand-ins were refused, if that was lately.
func (w *writer) refusal(now time.Time) error {
	if now.Sub(w.refusedAt) < refusalPause {
		return w.refused
	}
	return nil
}

func (w *writer) unholdable(now time.Time) sets.Set[types.UID] {
	maps.DeleteFunc(w.refusedHolds, func(_ types.UID, at time.Time) bool { return now.Sub(at) > refusalPause })
	return sets.KeySet(w.refusedHolds)
}
