package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/test/rig"
)

func TestAHealthyClusterGetsOnlyTheSystemPoolsAnswer(t *testing.T) {
	w := healthy(t)
	report := w.judge()
	require.Len(t, report, 1, report.Text())
	assert.Equal(t, Info, report[0].Severity)

	w.configure("pools: []")
	encoded, err := json.Marshal(w.judge())
	require.NoError(t, err)
	assert.JSONEq(t, "[]", string(encoded))
}

// fail makes a snapshot's field fail, if it is a read.
func fail(field reflect.Value, err error) {
	if strings.HasPrefix(field.Type().Name(), "Read[") {
		field.SetZero()
		field.FieldByName("Err").Set(reflect.ValueOf(err))
	}
}

func TestFailedReadsRaiseNoFalseAlarm(t *testing.T) {
	for seed := range uint64(300) {
		random, w := rand.New(rand.NewPCG(seed, 0)), healthy(t)
		w.route(w.addPod("ml", w.join(w.gpu, oneGPU), oneGPU))
		w.sync()
		for _, holder := range []reflect.Value{reflect.ValueOf(&w.Facts), reflect.ValueOf(&w.Details), reflect.ValueOf(&w.Webhook)} {
			for _, field := range holder.Elem().Fields() {
				if random.IntN(4) == 0 {
					fail(field, errors.New("no access"))
				}
			}
		}
		for _, f := range w.judge() {
			if f.Severity != Info {
				require.Equal(t, "Not fully checked: no access", f.Message, "seed %d: %+v", seed, f)
			}
		}
	}
}

func TestChoose(t *testing.T) {
	chosen, err := Choose([]string{"webhook", "launch", "tags-drift"}, []string{"launch"})
	require.NoError(t, err)
	require.Len(t, chosen, 2)
	assert.Equal(t, []string{"tags-drift", "webhook"}, []string{chosen[0].name, chosen[1].name})

	_, err = Choose(nil, []string{"webhooks"})
	assert.ErrorContains(t, err, `no check "webhooks"; the checks are tags-drift, stale-tag, `)
	_, err = Choose([]string{"launch"}, []string{"launch"})
	assert.ErrorContains(t, err, "no check to run")
}

func TestEveryCheckSaysWhatItLacksAndTheTableSaysItOnce(t *testing.T) {
	w := healthy(t)
	for _, field := range reflect.ValueOf(&w.Facts).Elem().Fields() {
		fail(field, errors.New("no access"))
	}
	w.Webhook = Webhook{}
	w.Webhook.Registration.Err = errors.New("no access")
	report := w.judge()
	require.Len(t, report, len(allChecks))
	for i, each := range allChecks {
		assert.Equal(t, each.name, report[i].Check)
	}
	assert.Equal(t, 1, strings.Count(report.Text(), "no access"), report.Text())
}

// large is a cluster of 300 groups, 5,000 nodes, 50,000 pods, 5,000 namespaces, 10,000 volumes and 100 pools
// at 100 percent. A tenth of its pods are pending, a third of its groups are empty, and its GPU nodes are idle.
func large(b *testing.B, percent int) *world {
	w, pools := healthy(b), healthyPools
	for i := range 98 {
		pools += fmt.Sprintf("  - {name: p%[1]d, match: [{namespaces: [team-%[1]d-*]}, {podSelector: {matchLabels: {pool: p%[1]d}}}], "+
			"nodeSelector: {pool: p%[1]d}}\n", i)
	}
	w.configure(pools)
	groups := []*cloud.Group{w.system}
	for i := range 3*percent - 2 {
		g := w.addGroup(fmt.Sprint("group-", i), []string{"m5.xlarge", "g5.xlarge"}[i%2], map[string]string{"pool": fmt.Sprint("p", i%98)})
		if i%5 == 0 {
			g.Zones = append(g.Zones, fit.Zone{Name: "us-east-1b"}, fit.Zone{Name: "us-east-1c"})
		}
		if i%3 != 0 {
			groups = append(groups, g)
		}
	}
	for i := range 50 * percent {
		w.join(groups[i%len(groups)], nil)
		name := fmt.Sprintf("team-%d-%d", i%120, i)
		meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": name}}
		w.Namespaces.Value = append(w.Namespaces.Value, &corev1.Namespace{ObjectMeta: meta})
	}
	for i := range 500 * percent {
		node := w.Nodes.Value[i/10]
		if i%10 == 0 {
			node = nil
		}
		namespace := w.Namespaces.Value[i%len(w.Namespaces.Value)].Name
		pod := w.addPod(namespace, node, rig.Resources{"cpu": fmt.Sprint(1+i%300, "m"), "memory": "100Mi"})
		pod.Spec.Containers[0].Resources.Requests, pod.Labels = pod.Spec.Containers[0].Resources.Limits, map[string]string{"app": pod.Name}
		if i%50 == 1 {
			pod.Namespace = metav1.NamespaceSystem
		}
		if i%7 != 0 {
			w.route(pod)
		}
		if i%5 == 0 {
			w.mount(pod, "us-east-1b")
		}
	}
	for i := range 20 {
		w.addDaemonSet(fmt.Sprint("agent-", i), "agent")
	}
	return w
}

func BenchmarkJudge(b *testing.B) {
	for _, percent := range []int{25, 50, 100} {
		b.Run(fmt.Sprint(percent, "%"), func(b *testing.B) {
			w := large(b, percent)
			for b.Loop() {
				w.judge().Text()
			}
		})
	}
}
