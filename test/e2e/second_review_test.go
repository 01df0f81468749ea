package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/rig"
)

const (
	// laterPatchAnnotation holds the JSON Patch that the later webhook answers with.
	laterPatchAnnotation = "example.com/later-patch"

	addGPU   = `[{"op":"add","path":"/spec/containers/0/resources","value":{"limits":{"nvidia.com/gpu":"1"}}}]`
	raiseCPU = `[{"op":"add","path":"/spec/containers/0/resources","value":{"limits":{"cpu":"12"}}}]`

	secondReviewPools = `
pools:
  - name: gpu
    match: [{resources: ["nvidia.com/*"]}]
    nodeSelector: {usage: gpu}
    failurePolicy: Fail
  - name: small
    match: [{podSelector: {matchLabels: {size: small}}}]
    nodeSelector: {usage: small}
    tolerations: [{key: small, operator: Exists}, {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  - name: team
    match: [{namespaceSelector: {matchLabels: {team: data}}}]
    nodeSelector: {usage: small}
`
)

// addLaterWebhook registers a webhook that the API server calls after nodewake, since its name sorts later.
func addLaterWebhook(t *testing.T, cluster *rig.Cluster) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var pod corev1.Pod
		if !assert.NoError(t, json.NewDecoder(r.Body).Decode(&review)) || !assert.NoError(t, json.Unmarshal(review.Request.Object.Raw, &pod)) {
			return
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if patch := pod.Annotations[laterPatchAnnotation]; patch != "" {
			review.Response.Patch, review.Response.PatchType = []byte(patch), new(admissionv1.PatchTypeJSONPatch)
		}
		assert.NoError(t, json.NewEncoder(w).Encode(review))
	}))
	t.Cleanup(server.Close)
	bundle, err := cert.EncodeCertificates(server.Certificate())
	require.NoError(t, err)
	cluster.Webhook(t, rig.Webhook{URL: server.URL, CABundle: bundle})
}

type secondReviewCase struct {
	name, laterPatch string
	// edit changes the pod, which is otherwise one of the small pool.
	edit func(*corev1.Pod)
	// With nodewake, the pod is in this pool, has this value of the label "usage" in its selector, and the pin is or is not ours.
	pool, usage string
	ours        bool
}

func secondReviewCases(teamNamespace string) []secondReviewCase {
	inTeam := func(pod *corev1.Pod) { pod.Namespace, pod.Labels = teamNamespace, nil }
	forged := func(pod *corev1.Pod) {
		pod.Spec.NodeSelector = map[string]string{"usage": "large"}
		pod.Annotations[routing.RoutedAnnotation], pod.Annotations[routing.AddedAnnotation] = "small", `{"nodeSelector":{"usage":"large"}}`
	}
	full := func(pod *corev1.Pod) {
		pod.Annotations["a"] = strings.Repeat("x", validation.TotalAnnotationSizeLimitB-len("a"+laterPatchAnnotation+addGPU))
	}
	return []secondReviewCase{
		{name: "a GPU moves the pin", laterPatch: addGPU, pool: "gpu", usage: "gpu", ours: true},
		{name: "a raised request withdraws it", laterPatch: raiseCPU, pool: "small"},
		{name: "another change keeps it", laterPatch: `[{"op":"add","path":"/spec/hostname","value":"a"}]`,
			pool: "small", usage: "small", ours: true},
		{name: "the pod no longer matches", laterPatch: `[{"op":"remove","path":"/metadata/labels"}]`},
		{name: "the pod gets a node", laterPatch: `[{"op":"add","path":"/spec/nodeName","value":"node-large"}]`},
		{name: "the later selector stays", laterPatch: `[{"op":"add","path":"/spec/nodeSelector","value":{"usage":"large"}}]`, usage: "large"},
		{name: "routed by its namespace", laterPatch: addGPU, edit: inTeam, pool: "gpu", usage: "gpu", ours: true},
		{name: "routed by its label", laterPatch: raiseCPU, pool: "small", edit: func(pod *corev1.Pod) {
			pod.Labels = map[string]string{routing.PoolLabel: "small"}
		}},
		{name: "the user's selector stays", laterPatch: raiseCPU, usage: "large", edit: func(pod *corev1.Pod) {
			pod.Spec.NodeSelector = map[string]string{"usage": "large"}
		}},
		{name: "the user's selector for the pool stays", laterPatch: `[{"op":"remove","path":"/metadata/labels"}]`, usage: "small",
			edit: func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"usage": "small"} }},
		{name: "a forged record removes nothing", laterPatch: raiseCPU, edit: forged, usage: "large"},
		{name: "a forged label removes nothing", laterPatch: `[{"op":"add","path":"/metadata/labels/size","value":"any"}]`, usage: "small",
			edit: func(pod *corev1.Pod) {
				pod.Labels[routing.PinnedLabel], pod.Spec.NodeSelector = "small", map[string]string{"usage": "small"}
			}},
		{name: "a copied record does not stop a move", laterPatch: addGPU, pool: "gpu", usage: "gpu", ours: true, edit: func(pod *corev1.Pod) {
			forged(pod)
			pod.Spec.NodeSelector = nil
		}},
		{name: "full annotations do not stop a move", laterPatch: addGPU, edit: full, usage: "gpu"},
	}
}

func TestAPodThatALaterWebhookChangesRunsWithAndWithoutNodewake(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.ClusterOptions{Scheduler: true})
	gpuTaint := corev1.Taint{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}
	cluster.Node(t, rig.Node{Name: "node-small", Labels: map[string]string{"usage": "small"}})
	cluster.Node(t, rig.Node{Name: "node-large", Labels: map[string]string{"usage": "large"}, Capacity: rig.Resources{"cpu": "64"}})
	cluster.Node(t, rig.Node{
		Name: "node-gpu", Labels: map[string]string{"usage": "gpu"}, Taints: []corev1.Taint{gpuTaint}, Capacity: oneNvidiaGPU,
	})
	addLaterWebhook(t, cluster)
	s := newSelfRegistering(t, cluster, secondReviewPools)
	cases := secondReviewCases(cluster.Namespace(t, map[string]string{"team": "data"}))

	mustRun := func(t *testing.T, c secondReviewCase) *corev1.Pod {
		pod := rig.Pod("default", "pod", nil)
		pod.Labels, pod.Annotations = map[string]string{"size": "small"}, map[string]string{laterPatchAnnotation: c.laterPatch}
		if c.edit != nil {
			c.edit(pod)
		}
		stored := s.create(t, pod)
		defer func() {
			assert.NoError(t, cluster.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
		}()
		_, err := cluster.AwaitScheduled(t.Context(), stored)
		require.NoError(t, err)
		return stored
	}
	for _, c := range cases {
		t.Run("without nodewake/"+c.name, func(t *testing.T) { mustRun(t, c) })
	}

	site{aws: newAWS(t), cluster: cluster, config: secondReviewPools}.sync(t, "--namespace", s.namespace)
	s.install(t).start(t)
	for _, c := range cases {
		t.Run("with nodewake/"+c.name, func(t *testing.T) {
			stored := mustRun(t, c)
			added, _ := routing.Recorded(stored)
			assert.Equal(t, c.pool, stored.Annotations[routing.RoutedAnnotation])
			assert.Equal(t, c.usage, stored.Spec.NodeSelector["usage"], stored.Annotations[routing.NotPinnedAnnotation])
			assert.Equal(t, c.ours, len(added.NodeSelector) > 0)
			if len(stored.Annotations["a"]) == 0 {
				toleratesSmall := slices.ContainsFunc(stored.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "small" })
				assert.Equal(t, c.pool == "small", toleratesSmall, "the tolerations go with the pool")
			}
		})
	}

	t.Run("a restored pod keeps its selector, which is no longer ours", func(t *testing.T) {
		restored := s.preview(t, s.preview(t, rig.Pod("default", "train", oneNvidiaGPU)))
		assert.Equal(t, "gpu", restored.Spec.NodeSelector["usage"])
		assert.Equal(t, "{}", restored.Annotations[routing.AddedAnnotation])
	})
}
