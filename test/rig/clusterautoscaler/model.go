package clusterautoscaler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/test/rig"
)

const modelVersion = "v1.35.2"

// model follows the parts of Cluster Autoscaler that waking relies on.
//
// It leaves out balancing, limits on the whole cluster, unbound claims, pod affinity, events and the draining of nodes that have pods.
// Its templates always come from tags, never from a live node. It counts DRA devices, and does not tell one kind from another.
type model struct {
	flags
	timers    Timers
	client    kubernetes.Interface
	informers informers.SharedInformerFactory
	account   *rig.AWS
	reader    *cloud.Reader

	// groups is AWS as of the last refresh, with the model's own changes since.
	groups      map[string]*group
	refreshedAt time.Time
	scaledUpAt  time.Time
	// unneededSince is by node name.
	unneededSince map[string]time.Time

	loops atomic.Int64
	logMu sync.Mutex
	log   strings.Builder
}

// flags are those that the model reads. It ignores the others.
type flags struct {
	namespace                                                   string
	expanders, bypassedSchedulers, allowedSchedulers            []string
	startupTaints                                               []string
	scanInterval, newPodDelay, provisionTime                    time.Duration
	initialBackoff, maxBackoff, unneededTime, delayAfterScaleUp time.Duration
	frequentLoops, scaleDown, localDelay, writeStatus           bool
}

func parseFlags(args []string) (f flags, err error) {
	set := pflag.NewFlagSet("cluster-autoscaler", pflag.ContinueOnError)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.StringVar(&f.namespace, "namespace", "kube-system", "")
	expanders := set.String("expander", "least-waste", "")
	set.StringSliceVar(&f.bypassedSchedulers, "bypassed-scheduler-names", nil, "")
	set.StringSliceVar(&f.allowedSchedulers, "allowed-scheduler-names", nil, "")
	set.StringArrayVar(&f.startupTaints, "startup-taint", nil, "")
	set.DurationVar(&f.scanInterval, "scan-interval", 10*time.Second, "")
	set.DurationVar(&f.newPodDelay, "new-pod-scale-up-delay", 0, "")
	set.DurationVar(&f.provisionTime, "max-node-provision-time", 15*time.Minute, "")
	set.DurationVar(&f.initialBackoff, "initial-node-group-backoff-duration", 5*time.Minute, "")
	set.DurationVar(&f.maxBackoff, "max-node-group-backoff-duration", 30*time.Minute, "")
	set.DurationVar(&f.unneededTime, "scale-down-unneeded-time", 10*time.Minute, "")
	set.DurationVar(&f.delayAfterScaleUp, "scale-down-delay-after-add", 10*time.Minute, "")
	set.BoolVar(&f.frequentLoops, "frequent-loops-enabled", true, "")
	set.BoolVar(&f.scaleDown, "scale-down-enabled", true, "")
	set.BoolVar(&f.localDelay, "scale-down-delay-type-local", false, "")
	set.BoolVar(&f.writeStatus, "write-status-configmap", true, "")
	err = set.Parse(args)
	f.expanders = strings.Split(*expanders, ",")
	return f, err
}

func (a *Autoscaler) startModel(cluster *rig.Cluster, account *rig.AWS, args []string, timers Timers) error {
	parsed, err := parseFlags(args)
	if err != nil {
		return err
	}
	clients := &cloud.Clients{Region: rig.Region, EKS: account.EKS, AutoScaling: account.AutoScaling, EC2: account.EC2}
	m := &model{
		flags: parsed,
		timers: Timers{
			Refresh:    cmp.Or(timers.Refresh, time.Minute),
			NewPodWait: cmp.Or(timers.NewPodWait, 2*time.Second), NewGPUPodWait: cmp.Or(timers.NewGPUPodWait, 30*time.Second),
		},
		client: cluster.Client, informers: informers.NewSharedInformerFactory(cluster.Client, 0),
		account: account, reader: cloud.NewReader(clients, account.Cluster), groups: map[string]*group{},
	}
	m.logf("This is a model of Cluster Autoscaler %s. Set CLUSTER_AUTOSCALER to run the real one.", modelVersion)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { m.run(ctx) })
	a.Stop = func() {
		cancel()
		running.Wait()
	}
	a.Logs = func() string {
		m.logMu.Lock()
		defer m.logMu.Unlock()
		return m.log.String()
	}
	a.loops = func() (int, error) { return int(m.loops.Load()), nil }
	return nil
}

func (m *model) logf(format string, args ...any) {
	m.logMu.Lock()
	defer m.logMu.Unlock()
	fmt.Fprintln(&m.log, time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (m *model) run(ctx context.Context) {
	newPod := make(chan struct{}, 1)
	notice := func(object any) {
		// Any change to a pod that became unschedulable in the last 10 s starts a loop.
		if since, ok := unschedulableSince(object.(*corev1.Pod)); ok && m.frequentLoops && time.Since(since) < 10*time.Second {
			select {
			case newPod <- struct{}{}:
			default:
			}
		}
	}
	// This fails only on an informer that has stopped.
	_, _ = m.informers.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notice, UpdateFunc: func(_, object any) { notice(object) },
	})
	m.snapshot() // The first use of a lister registers its informer.
	m.informers.Start(ctx.Done())
	defer m.informers.Shutdown()
	m.informers.WaitForCacheSync(ctx.Done())

	for ctx.Err() == nil {
		now := time.Now()
		if err := m.loop(ctx, now); err != nil {
			m.logf("The loop failed: %v", err)
		}
		m.loops.Add(1)
		if m.frequentLoops && m.scaledUpAt.Equal(now) {
			continue
		}
		select {
		case <-ctx.Done():
		case <-newPod:
		case <-time.After(m.scanInterval):
		}
	}
}

func (m *model) loop(ctx context.Context, now time.Time) error {
	if now.Sub(m.refreshedAt) >= m.timers.Refresh {
		if err := m.refresh(ctx, now); err != nil {
			return err
		}
	}
	s := m.snapshot()
	m.backOffFailedGroups(s, now)
	waiting := m.oldEnough(s.placePending(), now)

	var err error
	if len(waiting) == 0 || len(m.bypassedSchedulers) > 0 || !m.allAreNew(waiting, now) {
		err = errors.Join(m.scaleUp(ctx, s, waiting, now), m.removeIdleNodes(ctx, s, now))
	}
	// The real one also counts a failed group's nodes as coming until its next loop.
	return errors.Join(err, m.resetFailedGroups(ctx, s), m.publishStatus(ctx, s, now))
}
