// Package kubelet plays the kubelets of a rig's instances. Each instance becomes a Node, in the steps that a real one takes.
// Pods that are bound to such a node run, and the node goes when its instance is terminated.
package kubelet

import (
	"context"
	"errors"
	"log"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"

	"github.com/nodewake/nodewake/test/rig"
)

// Never is a delay that does not end.
const Never = 100 * 365 * 24 * time.Hour

// Boot says how a group's instances become nodes. With the zero value a node is complete at once.
type Boot struct {
	// Each delay counts from the step before it: the launch, the Node object, the Ready condition, the devices.
	JoinAfter, ReadyAfter, DevicesAfter, ShedAfter time.Duration

	// Labels and Taints are added to the node group's, as user data would add them.
	Labels map[string]string
	Taints []corev1.Taint
	// StartupTaints are on the node until ShedAfter has passed, whether or not the node group declares them too.
	StartupTaints []corev1.Taint

	// Devices replaces what the device plugin offers, which by default is the accelerators of the instance type.
	Devices rig.Resources
	// DRADriver, if set, publishes the accelerators in a ResourceSlice of that driver, and not as a resource.
	DRADriver string

	// PodsStopAfter is how long a deleted pod stays terminating, at most for its grace period.
	PodsStopAfter time.Duration
}

// Fleet is the kubelets of one account and cluster.
type Fleet struct {
	cluster *rig.Cluster
	account *rig.AWS
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu          sync.Mutex
	defaultBoot Boot
	boots       map[string]Boot
}

// Start makes nodes of the account's instances, present and future, until [Fleet.Stop]. boot is the default for every group.
func Start(cluster *rig.Cluster, account *rig.AWS, boot Boot) *Fleet {
	ctx, cancel := context.WithCancel(context.Background())
	f := &Fleet{cluster: cluster, account: account, cancel: cancel, defaultBoot: boot, boots: map[string]Boot{}}
	f.running.Go(func() { f.run(ctx) })
	return f
}

// New is [Start] for the length of a test.
func New(t testing.TB, cluster *rig.Cluster, account *rig.AWS, boot Boot) *Fleet {
	f := Start(cluster, account, boot)
	t.Cleanup(f.Stop)
	return f
}

// Stop leaves the nodes as they are.
func (f *Fleet) Stop() {
	f.cancel()
	f.running.Wait()
}

// SetBoot changes how a group's next instances boot.
func (f *Fleet) SetBoot(group string, boot Boot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.boots[group] = boot
}

func (f *Fleet) bootOf(group string) Boot {
	f.mu.Lock()
	defer f.mu.Unlock()
	if boot, ok := f.boots[group]; ok {
		return boot
	}
	return f.defaultBoot
}

// NodeName returns the name of an instance's node.
func NodeName(instance rig.Instance) string { return instance.ID + ".ec2.internal" }

func (f *Fleet) run(ctx context.Context) {
	factory := informers.NewSharedInformerFactoryWithOptions(f.cluster.Client, 0,
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.FieldSelector = "spec.nodeName!=" }))
	boundPods := factory.Core().V1().Pods().Lister()
	factory.Start(ctx.Done())
	defer factory.Shutdown()

	machines := map[string]*machine{}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, instance := range f.account.Launched() {
			name := NodeName(instance.Instance)
			if machines[name] == nil {
				machines[name] = f.startMachine(ctx, instance)
			}
			if !instance.TerminatedAt.IsZero() {
				machines[name].terminate(errTerminated)
			}
		}
		pods, _ := boundPods.List(labels.Everything()) // A lister does not fail.
		for _, pod := range pods {
			if m := machines[pod.Spec.NodeName]; m != nil {
				m.syncPod(ctx, pod)
			}
		}
	}, 100*time.Millisecond)
}

var errTerminated = errors.New("the instance is terminated")

func (f *Fleet) startMachine(ctx context.Context, instance rig.LaunchedInstance) *machine {
	m := &machine{client: f.cluster.Client, instance: instance, boot: f.bootOf(instance.Group), name: NodeName(instance.Instance)}
	alive, terminate := context.WithCancelCause(ctx)
	m.terminate = terminate
	f.running.Go(func() {
		if err := m.start(alive, f.account); err != nil && alive.Err() == nil {
			log.Printf("node %s did not boot: %v", m.name, err)
		}
		<-alive.Done()
		if errors.Is(context.Cause(alive), errTerminated) {
			m.remove(ctx)
		}
	})
	return m
}
