package wake

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/daemon"
	"github.com/nodewake/nodewake/internal/steering"
)

const (
	// minPause and maxPause bound the rest after a decision, in which a burst of events adds up to one more decision.
	minPause, maxPause = 50 * time.Millisecond, time.Second
	// writeTimeout bounds the writes of one pass, because the next may have stand-ins to withdraw. It also does what is left over.
	writeTimeout = 5 * time.Second
	// stopTimeout is shorter than the time from losing the lease to another process taking it.
	stopTimeout = 4 * time.Second
)

// Options is what a Loop needs.
type Options struct {
	// Source must watch, and have both clients and nodewake's namespace.
	Source   *cluster.Source
	Config   func() *config.Config
	Recorder record.EventRecorder
	Log      *slog.Logger
	Metrics  prometheus.Registerer
	// Retag asks for a sync pass now.
	Retag func()
}

// Loop decides whenever a waiting pod, a node or a group changes, and applies the plan.
type Loop struct {
	options  Options
	trigger  daemon.Trigger
	follower *cluster.Follower
	writer   *writer
	signal   steering.Publisher
	metrics  *metrics

	// busy is set while a pod is held, and so a change of a node matters at once.
	busy   atomic.Bool
	memory Memory
	state  steering.State
	// hasSteered is set while holds or stand-ins of this process may exist.
	hasSteered, signalFails bool
}

// NewLoop registers the loop's metrics, and its handlers for the source's watches.
func NewLoop(o Options) *Loop {
	client, namespace := o.Source.Kube.Value, o.Source.OwnNamespace
	l := &Loop{
		options: o, trigger: daemon.NewTrigger(), writer: newWriter(client, namespace, o.Recorder, o.Log), metrics: newMetrics(o.Metrics),
		signal: steering.Publisher{Leases: client.CoordinationV1().Leases(namespace)},
	}
	l.follower = cluster.NewFollower(o.Source, l.trigger.Fire)
	o.Source.OnPodChange(func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == "" && autoscaler.Unschedulable(pod) != nil || steering.IsStandIn(pod)
	}, l.trigger.Fire)
	o.Source.OnNodeChange(func() {
		if l.busy.Load() {
			l.trigger.Fire()
		}
	})
	return l
}

// UseGroups gives the loop the groups of a sync pass.
func (l *Loop) UseGroups(pass *cluster.Snapshot) {
	l.follower.SetBase(pass)
	l.trigger.Fire()
}

// Run steers until ctx ends, and then lets go of every pod. It may be called again after that.
func (l *Loop) Run(ctx context.Context) {
	var polling sync.WaitGroup
	polling.Go(func() { l.follower.Run(ctx) })
	l.trigger.Run(ctx, l.pass)

	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	l.standDown(stopping, steering.State{Reason: steering.NoSyncer, Message: "the syncer has stopped"})
	l.metrics.steering.Reset()
	polling.Wait()
}

func (l *Loop) pass(ctx context.Context) (again time.Duration) {
	cfg := l.options.Config()
	if !cfg.Wake.IsEnabled() {
		l.standDown(ctx, steering.State{Reason: steering.Disabled, Message: "wake.enabled is false"})
		return againQuiet
	}
	start := time.Now()
	snapshot := l.follower.Snapshot(ctx, cfg)
	if snapshot == nil || ctx.Err() != nil {
		return againQuiet
	}
	state := stateOf(snapshot, l.follower.Err())
	if refusal := l.writer.refusal(snapshot.Now); state.Steers() && refusal != nil {
		state = steering.State{Reason: steering.StandInsRefused, Message: "Kubernetes refuses its stand-ins: " + refusal.Error()}
	}
	var plan Plan
	plan, l.memory = Decide(Input{Snapshot: snapshot, State: state, Unholdable: l.writer.unholdable(snapshot.Now)}, l.memory)
	cost := time.Since(start)

	l.follower.Follow(plan.Follow)
	l.busy.Store(plan.Again < againQuiet)
	l.hasSteered = l.hasSteered || state.Steers()
	if cfg.Mode == config.Audit {
		plan.Events, plan.Retag = nil, false
	}
	l.log(plan.Report, state)
	l.metrics.record(plan.Report)
	if plan.Retag {
		l.options.Retag()
	}

	writing, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if state.Steers() && plan.Flooded {
		state = flooded
	}
	l.publish(writing, state)
	if complete := l.writer.apply(writing, plan); !complete {
		plan.Again = min(plan.Again, againBusy)
	}
	// Resting for longer than the decision took keeps a very large cluster from using a whole core.
	time.Sleep(min(max(2*cost, minPause), maxPause))
	return plan.Again
}

// standDown stops following the cluster, and removes the holds and stand-ins that are left.
func (l *Loop) standDown(ctx context.Context, state steering.State) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	l.follower.Follow(nil)
	l.publish(ctx, state)
	if l.hasSteered {
		l.writer.letGo(ctx)
	}
	l.memory, l.hasSteered = Memory{}, false
	l.metrics.record(Report{})
}

// publish tells the webhook and the commands whether this syncer steers. It logs each new state once.
func (l *Loop) publish(ctx context.Context, state steering.State) {
	log := l.options.Log.With("reason", state.Reason, "cause", state.Message)
	switch {
	case state.Reason == l.state.Reason:
	case state.Steers():
		l.options.Log.Info("steering the autoscaler")
	case state.Reason == steering.Disabled || state.Reason == steering.AuditMode || state.Reason == steering.NoSyncer:
		log.Info("not steering the autoscaler")
	default:
		log.Warn("not steering the autoscaler; pods get their nodes at its own pace")
	}
	l.state = state
	l.metrics.setSteering(state.Steers())

	err := l.signal.Publish(ctx, state)
	if err != nil && !l.signalFails && state.Steers() {
		l.options.Log.Warn("cannot tell the webhook that this syncer steers", "error", err)
	}
	l.signalFails = err != nil
}

func (l *Loop) log(report Report, state steering.State) {
	for _, failure := range report.Failures {
		l.options.Log.Warn("a launch failed", "nodegroup", failure.Group, "reason", failure.Reason, "cause", failure.Message)
	}
	for _, change := range report.Changes {
		log := l.options.Log.With("pod", change.Pod, "pool", change.Pool, "step", change.Step, "nodegroups", change.Groups)
		switch audit := state.Reason == steering.AuditMode; {
		case audit && change.Step == Asking:
			log.Info("would hold a pod and send a stand-in")
		case audit && (change.Step == AwaitingLaunch || change.Step == AwaitingNode || change.Step == AwaitingTermination):
			log.Info("would hold a pod")
		case state.Steers() && change.Step == Asking:
			log.Info("asking the autoscaler for a node")
		case change.Abandoned:
			log.Info("leaving a pod to the autoscaler")
		default:
			log.Debug("a waiting pod has a new step")
		}
	}
}
