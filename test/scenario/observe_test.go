package scenario_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/rig/clusterautoscaler"
	"github.com/nodewake/nodewake/test/scenario"
)

// speedup is for the model. The real autoscaler reads AWS once a minute whatever its flags, so it runs in real time.
func speedup(ofModel int) int {
	if (clusterautoscaler.Options{}).IsModel() {
		return ofModel
	}
	return 1
}

// pool is a case with one GPU pod and two healthy groups, of which it prefers the first.
func pool(name string) scenario.Scenario {
	return scenario.Scenario{
		Name: name, Pods: 1, Asks: rig.Resources{"cpu": "1", accelerator.NvidiaGPU: "1"}, Prefer: "[{groups: [" + name + "-first]}]",
		Groups: []scenario.Group{
			{Name: "first", InstanceType: "g5.8xlarge", Want: 1}, {Name: "second", InstanceType: "g5.16xlarge"},
		},
	}
}

// observed is a site whose every hold and stand-in is recorded.
type observed struct {
	*scenario.Site

	mu sync.Mutex
	// held has the pods that ever had a hold, and stoodIn those that ever had a stand-in.
	held, stoodIn map[types.UID]bool
}

func observe(t *testing.T, options scenario.Options, scenarios ...scenario.Scenario) *observed {
	t.Helper()
	s := &observed{Site: scenario.New(t, options, scenarios...), held: map[types.UID]bool{}, stoodIn: map[types.UID]bool{}}
	record := func(object any) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if pod := object.(*corev1.Pod); steering.IsStandIn(pod) {
			s.stoodIn[steering.StandsFor(pod)] = true
			assert.Empty(t, pod.Spec.NodeName, "a stand-in was scheduled")
		} else if scenario.HasHoldMarker(pod) {
			s.held[pod.UID] = true
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	factory := informers.NewSharedInformerFactory(s.Client, 0)
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(
		cache.ResourceEventHandlerFuncs{AddFunc: record, UpdateFunc: func(_, object any) { record(object) }})
	require.NoError(t, err)
	factory.Start(ctx.Done())
	t.Cleanup(func() {
		stop()
		factory.Shutdown()
	})
	factory.WaitForCacheSync(ctx.Done())
	return s
}

func (s *observed) everHad(pod *corev1.Pod) (hold, standIn bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[pod.UID], s.stoodIn[pod.UID]
}

func (s *observed) assertNoStandIn(t *testing.T, pods ...*corev1.Pod) {
	t.Helper()
	for _, pod := range pods {
		_, standIn := s.everHad(pod)
		assert.False(t, standIn, "pod %s had a stand-in", pod.Name)
	}
}

func (s *observed) create(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	stored, err := s.CreatePod(t.Context(), pod)
	require.NoError(t, err)
	return stored
}

func (s *observed) await(t *testing.T, pod *corev1.Pod, what string, holds func(*corev1.Pod) bool) {
	t.Helper()
	rig.Eventually(t, func(c *assert.CollectT) {
		stored, err := s.Client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.True(c, holds(stored), "pod %s/%s: %s", pod.Namespace, pod.Name, what)
	})
}

func isHeld(pod *corev1.Pod) bool { return steering.HoldOf(pod).Active(time.Now()) }

func (s *observed) awaitNode(t *testing.T, pods ...*corev1.Pod) {
	t.Helper()
	for _, pod := range pods {
		s.await(t, pod, "has a node", func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
	}
}

// awaitRenewal waits for a hold that the syncer has set, not the webhook.
func (s *observed) awaitRenewal(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	s.await(t, pod, "is held by the syncer", func(pod *corev1.Pod) bool {
		return steering.HoldOf(pod).Until.After(pod.CreationTimestamp.Add(steering.FirstHold))
	})
}

func (s *observed) awaitRelease(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	s.await(t, pod, "is not held", func(pod *corev1.Pod) bool { return !isHeld(pod) })
}

func (s *observed) awaitStandIn(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	s.await(t, pod, "has had a stand-in", func(pod *corev1.Pod) bool {
		_, standIn := s.everHad(pod)
		return standIn
	})
}

func (s *observed) standIns(ctx context.Context, t require.TestingT) []corev1.Pod {
	list, err := s.Client.CoreV1().Pods(scenario.Namespace).List(ctx, metav1.ListOptions{LabelSelector: steering.Selector})
	require.NoError(t, err)
	return list.Items
}

func (s *observed) awaitNoStandIns(t *testing.T) {
	t.Helper()
	rig.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.standIns(t.Context(), c), "stand-ins") })
}

// awaitEvent waits for an event from nodewake in the namespace, which must have happened only once.
func (s *observed) awaitEvent(t *testing.T, namespace, reason, part string) {
	t.Helper()
	rig.Eventually(t, func(c *assert.CollectT) {
		list, err := s.Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "source=nodewake,reason=" + reason})
		require.NoError(c, err)
		at := slices.IndexFunc(list.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, part) })
		require.GreaterOrEqual(c, at, 0, "no %s event has %q", reason, part)
		assert.EqualValues(c, 1, list.Items[at].Count)
	})
}

// launched counts the instances of each of a case's groups.
func (s *observed) launched(c scenario.Scenario) (counts []int) {
	for _, g := range c.Groups {
		counts = append(counts, len(s.AWS.Launched(c.GroupName(g))))
	}
	return counts
}
