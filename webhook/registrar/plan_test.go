package registrar

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// world is a configuration that replicas take turns at, once a second.
type world struct {
	live      admissionv1.MutatingWebhookConfiguration
	replicas  []*replica
	now       time.Time
	reachable bool
	writes    int
}

type replica struct {
	planner
	want intent
}

func (w *world) start(want intent) *replica {
	r := &replica{want: want}
	w.replicas = append(w.replicas, r)
	return r
}

func (w *world) run(d time.Duration) {
	for range d / time.Second {
		for _, r := range w.replicas {
			seen := observe(&w.live)
			next := r.next(r.want, seen, w.now, func() bool { return w.reachable })
			if seen.author == "" || next.stamp != seen.stamp {
				w.live.Webhooks = next.entries.withBundle(nil)
				metav1.SetMetaDataAnnotation(&w.live.ObjectMeta, stampAnnotation, next.stamp)
				r.saw(r.want, observe(&w.live))
				w.writes++
			}
		}
		w.now = w.now.Add(time.Second)
	}
}

func (w *world) entries() entries { return w.live.Webhooks }

func TestPlanner(t *testing.T) {
	const gpu, failing = `{name: gpu, match: [{resources: [nvidia.com/gpu]}], nodeSelector: {usage: gpu}`, `, failurePolicy: Fail`
	here, there := &Options{Endpoint: AtService("nodewake", "nodewake")}, &Options{Endpoint: AtService("nodewake", "other")}
	first := newIntent(configOf(t, gpu+`}`), here)
	second := newIntent(configOf(t, gpu+`}`, `{name: ci, match: [{namespaces: [ci]}], nodeSelector: {usage: ci}}`), here)
	closed := newIntent(configOf(t, gpu+failing+`}`), here)
	moved := newIntent(configOf(t, gpu+failing+`}`), there)
	require.NotEqual(t, closed.open, closed.all)

	for name, test := range map[string]func(t *testing.T, w *world){
		"replicas that agree write once": func(t *testing.T, w *world) {
			w.start(first)
			w.start(first)
			w.run(10 * time.Minute)
			assert.Equal(t, first.all, w.entries())
			assert.Equal(t, 1, w.writes)
		},
		"the replica that lags gives way": func(t *testing.T, w *world) {
			a, b := w.start(first), w.start(first)
			w.run(time.Minute)
			a.want = second
			w.run(90 * time.Second)
			assert.Equal(t, second.all, w.entries())
			b.want = second
			w.run(10 * time.Minute)
			assert.Equal(t, 2, w.writes)
		},
		"replicas that start with different configs write once each": func(t *testing.T, w *world) {
			w.start(first)
			w.start(second)
			w.run(time.Minute)
			assert.Equal(t, 2, w.writes)
		},
		"the entries of a replica that has gone are replaced": func(t *testing.T, w *world) {
			w.start(first)
			w.start(second)
			w.run(time.Second)
			w.replicas = w.replicas[:1]
			w.run(configLag + time.Second)
			assert.Equal(t, first.all, w.entries())
		},
		"an edit is undone at once": func(t *testing.T, w *world) {
			w.start(first)
			w.run(time.Second)
			w.live.Webhooks[0].FailurePolicy = new(admissionv1.Fail)
			w.run(time.Second)
			assert.Equal(t, first.all, w.entries())
		},
		"Fail waits for proof": func(t *testing.T, w *world) {
			w.start(closed)
			w.run(10 * time.Minute)
			assert.Equal(t, closed.open, w.entries())
			w.reachable = true
			w.run(time.Second)
			assert.Equal(t, closed.all, w.entries())
		},
		"Fail outlasts a restart and an edit during an outage": func(t *testing.T, w *world) {
			w.reachable = true
			w.start(closed)
			w.run(time.Minute)
			w.replicas, w.reachable = nil, false
			w.live.Webhooks[0].TimeoutSeconds = new(int32(1))
			w.start(closed)
			w.run(time.Minute)
			assert.Equal(t, closed.all, w.entries())
		},
		"proof of one endpoint says nothing of the next": func(t *testing.T, w *world) {
			w.reachable = true
			r := w.start(closed)
			w.run(time.Minute)
			r.want = moved
			w.run(time.Second)
			assert.Equal(t, moved.open, w.entries())
		},
		"the replica that lags does not bring Fail back": func(t *testing.T, w *world) {
			w.reachable = true
			a := w.start(closed)
			w.start(closed)
			w.run(time.Minute)
			a.want, w.writes = first, 0
			w.run(90 * time.Second)
			assert.Equal(t, first.all, w.entries())
			assert.Equal(t, 1, w.writes)
		},
	} {
		t.Run(name, func(t *testing.T) { test(t, &world{}) })
	}
}
