package webhook

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/sample"
)

const gpuPod = `{"metadata":{},"spec":{"containers":[{"resources":{"limits":{"nvidia.com/gpu":"1"}}}]}}`

func newTestHandler(t testing.TB, cluster *routing.Cluster) *Handler {
	t.Helper()
	cfg, err := config.Parse([]byte(sample.Pools))
	require.NoError(t, err)
	return NewHandler(func() *config.Config { return cfg }, cluster, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
}

func reviewOf(pod string) string {
	return `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"the \"uid\"",` +
		`"kind":{"group":"","version":"v1","kind":"Pod"},"namespace":"ml","operation":"CREATE","object":` + pod + `,"oldObject":null}}`
}

// post sends a body of the given length, or in chunks if that is negative.
func post(h *Handler, body string, length int) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodPost, registration.Path, strings.NewReader(body)), httptest.NewRecorder()
	request.ContentLength = int64(length)
	h.ServeHTTP(response, request)
	return response
}

// admit posts a review that must be answered, and allowed.
func admit(t *testing.T, h *Handler, body string) *admissionv1.AdmissionResponse {
	t.Helper()
	response := post(h, body, len(body))
	require.Equal(t, http.StatusOK, response.Code, response.Body.String())
	var answer admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal(response.Body.Bytes(), &answer))
	require.Equal(t, "AdmissionReview", answer.Kind)
	require.EqualValues(t, `the "uid"`, answer.Response.UID)
	require.True(t, answer.Response.Allowed)
	require.Equal(t, answer.Response.Patch == nil, answer.Response.PatchType == nil)
	return answer.Response
}

func patched(t *testing.T, h *Handler, pod string) string {
	t.Helper()
	response := admit(t, h, reviewOf(pod))
	if response.Patch == nil {
		return pod
	}
	operations, err := jsonpatch.DecodePatch(response.Patch)
	require.NoError(t, err)
	result, err := operations.Apply([]byte(pod))
	require.NoError(t, err, "%s on %s", response.Patch, pod)
	return string(result)
}

// assertKeeps checks that every value of a JSON document is still in its place in another.
func assertKeeps(t *testing.T, before, after any, path string) {
	t.Helper()
	switch before := before.(type) {
	case map[string]any:
		for key, value := range before {
			assertKeeps(t, value, after.(map[string]any)[key], path+"/"+key)
		}
	case []any:
		require.GreaterOrEqual(t, len(after.([]any)), len(before), path)
		for i, value := range before {
			assertKeeps(t, value, after.([]any)[i], fmt.Sprint(path, "/", i))
		}
	default:
		assert.Equal(t, before, after, path)
	}
}

func unmarshal[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}

func TestAnyPatchAppliesOnlyAddsAndIsIdempotent(t *testing.T) {
	h, source, changed := newTestHandler(t, &routing.Cluster{}), sample.New(1), 0
	for range 1500 {
		pod := source.Pod("ml", "pod")
		if source.OneIn(4) {
			pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}}
		}
		encoded, err := json.Marshal(pod)
		require.NoError(t, err)
		// Fields from a Kubernetes newer than our types.
		before := strings.NewReplacer(`"spec":{`, `"spec":{"future":[1],`, `"affinity":{"`, `"affinity":{"future":{},"`).Replace(string(encoded))

		after := patched(t, h, before)
		assertKeeps(t, unmarshal[any](t, before), unmarshal[any](t, after), "")
		assert.Nil(t, admit(t, h, reviewOf(after)).Patch, "second review of %s", after)

		admitted, _ := routing.Admit(h.config(), pod, h.cluster, time.Now())
		require.True(t, equality.Semantic.DeepEqual(admitted, new(unmarshal[corev1.Pod](t, after))), after)
		if after != before {
			changed++
		}
	}
	assert.Greater(t, changed, 750)
}

func TestEmptyAndNullFieldsArePatched(t *testing.T) {
	h := newTestHandler(t, &routing.Cluster{})
	for _, fields := range []string{`"nodeSelector":null,"tolerations":null,`, `"nodeSelector":{},"tolerations":[],`} {
		annotations := strings.Replace(strings.Split(fields, ",")[0], "nodeSelector", "annotations", 1)
		pod := unmarshal[corev1.Pod](t, patched(t, h, strings.Replace(gpuPod, `},"spec":{`, annotations+`},"spec":{`+fields, 1)))
		assert.Equal(t, "gpu", pod.Annotations[routing.RoutedAnnotation])
		assert.Equal(t, map[string]string{"example.com/usage": "gpu"}, pod.Spec.NodeSelector)
		assert.Len(t, pod.Spec.Tolerations, 2)
	}
}

func TestOnlyPodCreationIsRouted(t *testing.T) {
	h := newTestHandler(t, &routing.Cluster{})
	for from, to := range map[string]string{
		`"CREATE"`: `"UPDATE"`, `"Pod"`: `"Job"`, `"group":""`: `"group":"x"`, `"oldObject":null`: `"subResource":"binding"`,
	} {
		response := admit(t, h, strings.Replace(reviewOf(gpuPod), from, to, 1))
		assert.Nil(t, response.Patch, to)
		assert.Empty(t, response.Warnings, to)
	}
}

func TestAFaultAdmitsThePodWithAWarning(t *testing.T) {
	h := newTestHandler(t, &routing.Cluster{Namespaces: func(_, _ string) *corev1.Namespace { panic("out of order") }})
	faults := map[string]string{
		`{"spec":{"containers":"many"}}`: "cannot read the pod",
		`"a pod"`:                        "cannot read the pod",
		`null`:                           "no object",
		strings.Replace(gpuPod, `"1"`, `"lots"`, 1):         "cannot read the pod",
		strings.Replace(gpuPod, `"1"`, `"1e-999999999"`, 1): "cannot read the pod",
		gpuPod: "out of order",
	}
	for pod, want := range faults {
		response := admit(t, h, reviewOf(pod))
		assert.Nil(t, response.Patch)
		require.Len(t, response.Warnings, 1, pod)
		assert.Contains(t, response.Warnings[0], want)
	}
	assert.Equal(t, float64(len(faults)), testutil.ToFloat64(h.metrics.reviews.WithLabelValues("", outcomeError)))
}

func TestWhatIsNoReviewIsRefused(t *testing.T) {
	h := newTestHandler(t, &routing.Cluster{})
	for name, c := range map[string]struct {
		body string
		want int
	}{
		"nothing":         {"", 400},
		"not JSON":        {"hello", 400},
		"a pod":           {gpuPod, 400},
		"no request":      {`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1"}`, 400},
		"another version": {strings.Replace(reviewOf(gpuPod), "k8s.io/v1", "k8s.io/v1beta1", 1), 400},
		"a huge UID":      {strings.Replace(reviewOf(gpuPod), `"uid":"`, `"uid":"`+strings.Repeat("x", maxUID), 1), 400},
		"a wrong type":    {strings.Replace(reviewOf(gpuPod), `"CREATE"`, `1`, 1), 400},
		"cut short":       {reviewOf(gpuPod)[:200], 400},
		"nested deeply":   {reviewOf(`{"x":` + strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20) + `}`), 400},
		"huge, not UTF-8": {reviewOf(`{"x":"` + fill("\xff") + `"}`), 400},
		"a byte too many": {padded(reviewOf(gpuPod), MaxBody+1), 413},
	} {
		assert.Equal(t, c.want, post(h, c.body, len(c.body)).Code, name)
		assert.Equal(t, c.want, post(h, c.body, -1).Code, "%s, in chunks", name)
	}
	assert.True(t, h.bodies.large.TryAcquire(largeBudget) && h.bodies.huge.TryAcquire(hugeBudget), "every refusal gives its memory back")
}

func TestAnAnswerIsSmallWhateverThePodSays(t *testing.T) {
	node := fit.Node{Labels: map[string]string{"example.com/usage": "gpu"}}
	inv := &inventory.Inventory{Time: time.Now(), Entries: []inventory.Entry{{Node: node}}}
	h, long := newTestHandler(t, &routing.Cluster{Inventory: func() *inventory.Inventory { return inv }}), strings.Repeat("é", 1<<19)
	hosts := repeated(`"ip-10-100-200-100.eu-west-1.compute.internal"`, 7000)
	terms := `[{"matchExpressions":[{"key":"kubernetes.io/hostname","operator":"In","values":[` + hosts + `]}]}]`
	affinity := `"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":` + terms + `}}},`
	for name, edit := range map[string][2]string{
		"a pool":     {`"metadata":{`, `"labels":{"nodewake.io/pool":"` + long + `"}`},
		"a selector": {`"spec":{`, `"nodeSelector":{"` + long + `":"` + long + `"},`},
		"a quantity": {`"spec":{`, `"overhead":{"cpu":"` + long + `"},`},
		"many hosts": {`"spec":{`, affinity},
	} {
		response := admit(t, h, reviewOf(strings.Replace(gpuPod, edit[0], edit[0]+edit[1], 1)))
		require.Len(t, response.Warnings, 1, name)
		assert.Less(t, len(response.Warnings[0])+len(response.Patch), 4<<10, name)
	}
}

func padded(body string, length int) string { return body + strings.Repeat(" ", length-len(body)) }

func TestBodiesUpToTheLimitAreRouted(t *testing.T) {
	h := newTestHandler(t, &routing.Cluster{})
	for _, length := range []int{smallBody - 1, smallBody, smallBody + 1, MaxBody} {
		for _, announced := range []int{length, -1} {
			answer := post(h, padded(reviewOf(gpuPod), length), announced).Body.String()
			assert.Contains(t, answer, `"patch"`, "%d bytes, %d announced", length, announced)
		}
	}
}
