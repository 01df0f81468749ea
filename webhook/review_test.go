package webhook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/sample"
)

// FuzzReadRequest compares the fast decoder with encoding/json. Both must accept the same bodies, and read the same pod.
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
		`{}`, `{"metadata":{"labels":{},"ownerReferences":[{},{}]}}`,
		`{"spec":{"containers":[{},{}],"initContainers":[{}],"tolerations":[{},{}],"volumes":[{},{}]}}`,
		`{"skipped":{"a":"}\\","b":["\"]",{}]},"spec":{"nodeName":"a"}}`,
		`{"skipped":[1,,2]}`, `{"skipped":{"a" 1}}`, `{"skipped":"\x"}`, `{"skipped":tru}`, `{"skipped":-}`, `{"spec":{},}`,
	} {
		f.Add([]byte(reviewOf(pod)))
	}
	f.Add([]byte(reviewOf(gpuPod) + "\x00{}"))

	f.Fuzz(func(t *testing.T, body []byte) {
		got, _ := readRequest(body)
		var want review[*podView]
		want.Request.Object = &podView{}
		if json.Unmarshal(body, &want) != nil || !want.valid() || !want.createsPod() || want.Request.Object == nil || checkItems(body) != nil {
			require.Nil(t, got.pod)
			return
		}
		require.Equal(t, want.Request.UID, got.uid)
		if pod := want.Request.Object.pod(want.Request.Namespace); !equality.Semantic.DeepEqual(pod, got.pod) {
			require.Equal(t, pod, got.pod)
		}
	})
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
			var response *httptest.ResponseRecorder
			request := httptest.NewRequest(http.MethodPost, registration.Path, nil)
			for b.Loop() {
				body := sample.Pick(source, bodies...)
				request.Body, request.ContentLength, response = io.NopCloser(bytes.NewReader(body)), int64(len(body)), httptest.NewRecorder()
				h.ServeHTTP(response, request)
			}
			require.NotContains(b, response.Body.String(), "warnings")
		})
	}
}
