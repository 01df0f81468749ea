package drills

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodewake/nodewake/test/rig"
)

var resourceOf = map[string]corev1.ResourceName{"gpu": "nvidia.com/gpu", "neuron": "aws.amazon.com/neuron", "": "cpu"}

// pool spells a pool of the config. The API server itself tolerates a taint named after a
// resource, so the pool's taint is another.
func pool(name string, fields ...string) string {
	return "{" + strings.Join(append(fields,
		"name: "+name,
		fmt.Sprintf("match: [{resources: [%s]}]", resourceOf[name]),
		fmt.Sprintf("nodeSelector: {usage: %s}", name),
		fmt.Sprintf("tolerations: [{key: dedicated, value: %s, effect: NoSchedule}]", name),
	), ", ") + "}"
}

func taintOf(pool string) corev1.Taint {
	return corev1.Taint{Key: "dedicated", Value: pool, Effect: corev1.TaintEffectNoSchedule}
}

// podFor returns a pod that the pool matches, or with no name, that none does.
func podFor(pool string) *corev1.Pod {
	return rig.Pod(metav1.NamespaceDefault, "pod-"+rand.String(10), rig.Resources{resourceOf[pool]: "1"})
}

func tolerates(pod *corev1.Pod, pool string) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "dedicated" && t.Value == pool })
}

func routed(pod *corev1.Pod, pool string) bool {
	return pod.Spec.NodeSelector["usage"] == pool && tolerates(pod, pool)
}

func (i *install) dryRun(pod *corev1.Pod) (*corev1.Pod, error) {
	return i.Client.CoreV1().Pods(pod.Namespace).Create(context.Background(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func (i *install) awaitRouting(t *testing.T, pool string) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) {
		pod, err := i.dryRun(podFor(pool))
		require.NoError(t, err)
		assert.True(t, routed(pod, pool), "a pod for %s is routed", pool)
	})
}

// underStream runs drill while four clients each create five GPU pods a second, and fails
// if one of them is refused or comes back unrouted. The API server keeps its connections and
// would not notice a bad certificate, so a fifth client makes new ones all the while.
func (i *install) underStream(t *testing.T, drill func()) {
	var (
		clients  sync.WaitGroup
		mu       sync.Mutex
		created  int
		failures []string
	)
	create := func(context.Context) {
		pod, err := i.CreatePod(context.Background(), podFor("gpu"))
		mu.Lock()
		defer mu.Unlock()
		created++
		if err != nil || !routed(pod, "gpu") {
			failures = append(failures, fmt.Sprintf("%s: unrouted, error %v", time.Now().Format(time.StampMilli), err))
		}
	}
	handshake := func(context.Context) {
		if _, err := (&rig.Daemon{Address: i.service.address}).Served(loopback, i.bundle(t)); err != nil {
			t.Errorf("handshake: %v", err)
		}
	}
	awaitMore := func() {
		mu.Lock()
		goal := created + 20
		mu.Unlock()
		rig.Eventually(t, func(t *assert.CollectT) {
			mu.Lock()
			defer mu.Unlock()
			assert.GreaterOrEqual(t, created, goal)
		})
	}

	ctx, stop := context.WithCancel(t.Context())
	defer clients.Wait()
	defer stop()
	for range 4 {
		clients.Go(func() { wait.JitterUntilWithContext(ctx, create, 160*time.Millisecond, 0.5, false) })
	}
	clients.Go(func() { wait.UntilWithContext(ctx, handshake, 200*time.Millisecond) })
	awaitMore()
	drill()
	awaitMore()
	stop()
	clients.Wait()
	assert.Empty(t, failures)
	t.Logf("%d pods, %d refused or unrouted", created, len(failures))
}
