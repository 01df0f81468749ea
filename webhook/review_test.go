package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/sample"
)

const podWithEverything = `{"metadata":{"name":"a","labels":{"a":"b"},"annotations":{"nodewake.io/routed-to":"a"},"ownerReferences":[{"kind":"Job"},{"kind":"DaemonSet"}]},
"spec":{"containers":[{"image":"a","resources":{"limits":{"cpu":"1"}}},{"image":"b","resources":{"requests":{"cpu":"2"}}}],
"initContainers":[{"image":"c","restartPolicy":"Always"}],"resources":{"limits":{"cpu":"4"}},"overhead":{"cpu":"1"},"resourceClaims":[{"name":"a"}],
"nodeName":"a","nodeSelector":{"a":"b"},"affinity":{"nodeAffinity":{}},"topologySpreadConstraints":[{"topologyKey":"a"}],"schedulingGates":[{"name":"a"}],
"tolerations":[{"key":"a","value":"b","effect":"NoExecute","tolerationSeconds":1},{"operator":"Exists"}],"schedulerName":"a","priorityClassName":"a",
"runtimeClassName":"a","volumes":[{"persistentVolumeClaim":{"claimName":"a","readOnly":true}},{"persistentVolumeClaim":{"claimName":"b"}}]}}`

// FuzzReadRequest holds the fast decoder to encoding/json: of whatever that takes for
// the review of a pod, both must read the same pod, and of nothing else may one come.
func FuzzReadRequest(f *testing.F) {
	source := sample.New(1)
	f.Add(source.Review("ml", 3000))
	for range 10 {
		pod, err := json.Marshal(source.Pod("ml", "pod"))
		require.NoError(f, err)
		f.Add([]byte(reviewOf(string(pod))))
	}
	// Where fast decoders are known to part from the standard one.
	for _, pod := range []string{
		`{"metadata":{"labels":{"a\u002fb":"\ud83d\ude00 \"\\ \ud800","n":null},"annotations":null}}`,
		`{"metadata":{"labels":{"` + "\xff" + `":"` + "\xc3\x28" + `"}}}`,
		`{"metadata":{"name":"` + "a\x00\n" + `"}}`,
		`{"metadata":{"annotations":{"nodewake.io\/routed-to":"a","kubernetes.io/config.mirror":null,"other":1}}}`,
		`{"sp\u0065c":{"NODENAME":"a","ſchedulerName":"b","nodeNameX":"c","nodeNam":"d"}}`,
		`{"spec":{"nodeSelector":{"a":"1"},"containers":[{"image":"a"},{}]},"spec":{"nodeSelector":{"b":"2"},"containers":[{}]}}`,
		`{"spec":{"nodeName":"a","nodeName":null,"affinity":{},"affinity":null}}`,
		`{"spec":{"volumes":[{"persistentVolumeClaim":{"claimName":"a"}},null],"overhead":{"a":null,"b":1.5,"c":" 1 "}}}`,
		`{"spec":{"tolerations":[{"tolerationSeconds":1e2}]}}`,
		`{"spec":{"tolerations":[{"tolerationSeconds":9223372036854775808}]}}`,
		`{"spec":{"tolerations":[{"tolerationSeconds":-0},{"tolerationSeconds":01}]}}`,
		`{}`, `{"metadata":{"labels":{},"ownerReferences":[{},{}]},"spec":{"containers":[{},{}],"initContainers":[{}],"tolerations":[{},{}],"volumes":[{},{}]}}`,
		`{"skipped":{"a":"}\\","b":["\"]",{}]},"spec":{"nodeName":"a"}}`,
		`{"skipped":[1,,2]}`, `{"skipped":{"a" 1}}`, `{"skipped":"\x"}`, `{"skipped":tru}`, `{"skipped":-}`, `{"spec":{},}`,
	} {
		f.Add([]byte(reviewOf(pod)))
	}
	f.Add([]byte(reviewOf(gpuPod) + "\x00{}"))

	f.Fuzz(func(t *testing.T, body []byte) {
		// Nothing of the pod before may show through.
		var reader reviewReader
		before, err := reader.read([]byte(reviewOf(podWithEverything)))
		require.NoError(t, errors.Join(err, before.unreadable))
		got, _ := reader.read(bytes.Clone(body))

		var want review[*podView]
		want.Request.Object = &podView{}
		if json.Unmarshal(body, &want) != nil || !want.valid() || !want.createsPod() || want.Request.Object == nil || checkItems(body) != nil {
			require.Nil(t, got.pod)
			return
		}
		require.Equal(t, want.Request.UID, got.uid)
		pod := &corev1.Pod{}
		if want.Request.Object.copyTo(pod, want.Request.Namespace); !equality.Semantic.DeepEqual(pod, got.pod) {
			require.Equal(t, pod, got.pod)
		}
	})
}

func TestParsedResourcesStayWithinTheirBound(t *testing.T) {
	for cpu := range int64(2 * maxParsedSets) {
		for range 2 {
			var r requirements
			require.NoError(t, r.UnmarshalJSON(fmt.Appendf(nil, `{"requests":{"cpu":"%d"}}`, cpu)))
			require.Equal(t, cpu, r.Requests.Cpu().Value())
		}
	}
	require.LessOrEqual(t, len(parsed.byText), maxParsedSets)
}

// BenchmarkNewResources times what a set of resources adds to a review the first time that it is seen.
func BenchmarkNewResources(b *testing.B) {
	const asks = `{"cpu":"2","memory":"8Gi","nvidia.com/gpu":"1"}`
	for data := []byte(`{"limits":` + asks + `,"requests":` + asks + `}`); b.Loop(); clear(parsed.byText) {
		require.NoError(b, new(requirements).UnmarshalJSON(data))
	}
}

// BenchmarkReview times the handler alone, with the group that fits last of thirty.
func BenchmarkReview(b *testing.B) {
	inv := &inventory.Inventory{Time: time.Now()}
	for i := range 30 {
		inv.Entries = append(inv.Entries, inventory.Entry{Node: fit.Node{
			Labels: map[string]string{"example.com/usage": []string{"web", "gpu"}[i%2]},
			Taints: []corev1.Taint{{Key: "dedicated", Value: "gpu", Effect: corev1.TaintEffectNoSchedule}},
			Allocatable: corev1.ResourceList{
				"cpu": resource.MustParse("16"), "memory": resource.MustParse("60Gi"), "pods": resource.MustParse("110"),
				"nvidia.com/gpu": *resource.NewQuantity(int64(i/29), resource.DecimalSI),
			},
		}})
	}
	h := newTestHandler(b, &routing.Cluster{Inventory: func() *inventory.Inventory { return inv }})
	for _, size := range []int{2000, 12000, 131000} {
		source, bodies := sample.New(2), make([][]byte, 32)
		for i := range bodies {
			bodies[i] = source.Review("ml", size)
		}
		b.Run(fmt.Sprint(size/1000, "KB"), func(b *testing.B) {
			b.ReportAllocs()
			reader, exchange := &bytes.Reader{}, &fasthttp.RequestCtx{}
			for b.Loop() {
				reader.Reset(sample.Pick(source, bodies...))
				exchange.Request.SetBodyStream(reader, reader.Len())
				exchange.Response.ResetBody()
				h.Review(exchange)
			}
			require.NotContains(b, exchange.Response.String(), "warnings")
		})
	}
}
