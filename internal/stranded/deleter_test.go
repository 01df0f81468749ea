package stranded

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
)

const teamPool = `pools: [{name: team, match: [{namespaces: ["*"]}], nodeSelector: {usage: team}}]`

// world has a ReplicaSet, and a pool whose groups are gone.
type world struct {
	Facts

	t       *testing.T
	client  *fake.Clientset
	events  *record.FakeRecorder
	deleter *Deleter
	owner   *appsv1.ReplicaSet
	made    int
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, client: fake.NewClientset(), events: record.NewFakeRecorder(1000)}
	w.Now, w.Inventory = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC), &inventory.Inventory{}
	w.Inventory.Time = w.Now
	w.owner = &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "web"}}
	w.deleter = NewDeleter(w.client, w.events, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	w.configure(teamPool)
	return w
}

func (w *world) configure(text string) {
	var err error
	w.Config, err = config.Parse([]byte(text))
	require.NoError(w.t, err)
}

func (w *world) addPod() *corev1.Pod {
	w.made++
	name := fmt.Sprint("web-", w.made)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, UID: types.UID(name), ResourceVersion: "7", CreationTimestamp: metav1.NewTime(w.Now),
			Annotations:     map[string]string{routing.RoutedAnnotation: "team", routing.AddedAnnotation: `{"nodeSelector":{"usage":"team"}}`},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(w.owner, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))},
		},
		Spec: corev1.PodSpec{NodeSelector: map[string]string{"usage": "team"}},
	}
	w.Pods = append(w.Pods, pod)
	return pod
}

func (w *world) addGroup(entry inventory.Entry) {
	entry.Node = fit.Node{Labels: map[string]string{"usage": "team"}, Allocatable: corev1.ResourceList(fit.RequestsOf(&corev1.Pod{}))}
	w.Inventory.Entries = append(w.Inventory.Entries, entry)
}

// passes makes some passes, and returns how many pods they deleted.
func (w *world) passes(count int) (deleted int) {
	_ = w.client.Tracker().Add(w.owner)
	for _, pod := range w.Pods {
		_ = w.client.Tracker().Add(pod)
	}
	for range count {
		w.deleter.Pass(w.t.Context(), w.Facts)
		left, err := w.client.CoreV1().Pods("shop").List(w.t.Context(), metav1.ListOptions{})
		require.NoError(w.t, err)
		deleted += len(w.Pods) - len(left.Items)
		w.Pods, w.Now = nil, w.Now.Add(Interval)
		for i := range left.Items {
			w.Pods = append(w.Pods, &left.Items[i])
		}
	}
	return deleted
}

func TestWhichPodsAreDeleted(t *testing.T) {
	const deleted, byHand = "Normal DeletedStrandedPod", "Delete the pod and create it again"
	needsOwnNode := func(w *world, pod *corev1.Pod) {
		pod.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{HostPort: 80}}}}
		w.addGroup(inventory.Entry{Ready: true, Stuck: inventory.AtMaximum, MaxNodes: 3, Starting: true})
	}
	for name, c := range map[string]struct {
		change func(*world, *corev1.Pod)
		event  string
	}{
		"its groups are gone":       {func(*world, *corev1.Pod) {}, deleted},
		"its group is undiscovered": {func(w *world, _ *corev1.Pod) { w.addGroup(inventory.Entry{Stuck: inventory.NotDiscovered}) }, deleted},
		"its pool is gone":          {func(w *world, _ *corev1.Pod) { w.configure("pools: []") }, deleted},
		"an earlier release's pin":  {func(_ *world, p *corev1.Pod) { delete(p.Annotations, routing.AddedAnnotation) }, deleted},
		"its pool is only full": {
			func(w *world, _ *corev1.Pod) { w.addGroup(inventory.Entry{Ready: true, Stuck: inventory.AtMaximum}) }, "",
		},
		"its node is on the way":      {needsOwnNode, ""},
		"its node never came":         {func(w *world, p *corev1.Pod) { needsOwnNode(w, p); w.Now = w.Now.Add(startTimeout) }, deleted},
		"the selector is the user's":  {func(_ *world, p *corev1.Pod) { p.Annotations[routing.AddedAnnotation] = "{}" }, ""},
		"it was not routed":           {func(_ *world, p *corev1.Pod) { p.Annotations = nil }, ""},
		"it has a node":               {func(_ *world, p *corev1.Pod) { p.Spec.NodeName = "a" }, ""},
		"it is preempting":            {func(_ *world, p *corev1.Pod) { p.Status.NominatedNodeName = "a" }, ""},
		"the inventory is old":        {func(w *world, _ *corev1.Pod) { w.Now = w.Now.Add(inventory.MaxAge) }, ""},
		"audit mode":                  {func(w *world, _ *corev1.Pod) { w.Config.Mode = config.Audit }, ""},
		"its pool does not verify":    {func(w *world, _ *corev1.Pod) { w.Config.Pools[0].Verify = new(false) }, ""},
		"it has no owner":             {func(_ *world, p *corev1.Pod) { p.OwnerReferences = nil }, byHand},
		"a Job owns it":               {func(_ *world, p *corev1.Pod) { p.OwnerReferences[0].Kind = "Job" }, byHand},
		"another API's StatefulSet":   {func(_ *world, p *corev1.Pod) { p.OwnerReferences[0].APIVersion = "example.com/v1" }, byHand},
		"its owner is gone":           {func(w *world, _ *corev1.Pod) { w.owner.Name = "other" }, byHand},
		"its owner was made again":    {func(w *world, _ *corev1.Pod) { w.owner.UID = "other" }, byHand},
		"its owner is being deleted":  {func(w *world, _ *corev1.Pod) { w.owner.DeletionTimestamp = new(metav1.Now()) }, byHand},
		"the template has a selector": {func(w *world, p *corev1.Pod) { w.owner.Spec.Template.Spec = p.Spec }, "out of the template"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.change(w, w.addPod())
			assert.Equal(t, c.event == deleted, w.passes(5) == 1)
			if c.event != "" {
				require.NotEmpty(t, w.events.Events)
				assert.Contains(t, <-w.events.Events, c.event)
			}
			assert.Empty(t, w.events.Events)
		})
	}
}

func TestDeletionsAreBoundedAndHavePreconditions(t *testing.T) {
	w := newWorld(t)
	for range maxPerPass + 5 {
		w.addPod()
	}
	assert.Zero(t, w.passes(1), "the webhook may not have read the inventory yet")
	assert.Equal(t, maxPerPass, w.passes(1))
	assert.Equal(t, 5, w.passes(1))
	for _, action := range w.client.Actions() {
		if deletion, ok := action.(clienttesting.DeleteAction); ok {
			want := &metav1.Preconditions{UID: new(types.UID(deletion.GetName())), ResourceVersion: new("7")}
			assert.Equal(t, want, deletion.GetDeleteOptions().Preconditions)
		}
	}
}

func TestAStrandedReplacementStartsNoLoop(t *testing.T) {
	w := newWorld(t)
	w.addPod()
	require.Equal(t, 1, w.passes(2))

	w.addPod()
	for range 5 {
		w.Now = w.Now.Add(ownerPause / 2)
		w.Inventory.Time = w.Now
		assert.Zero(t, w.passes(2))
	}

	w.addGroup(inventory.Entry{})
	w.Now = w.Now.Add(ownerPause)
	w.Inventory.Time = w.Now
	require.Zero(t, w.passes(1))
	w.Inventory.Entries = nil
	assert.Equal(t, 1, w.passes(2), "after a quiet hour, this is a new fault")
}
