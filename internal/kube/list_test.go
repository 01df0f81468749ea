package kube

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// page encodes a list of pods as the API server does.
func page(t *testing.T, next string, names ...string) []byte {
	t.Helper()
	list := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: next}}
	for _, name := range names {
		meta := metav1.ObjectMeta{Name: name, Annotations: map[string]string{"bulk": "x"}}
		list.Items = append(list.Items, corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: "n"}})
	}
	encoded, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), list)
	require.NoError(t, err)
	return encoded
}

func clientOf(t *testing.T, handler http.HandlerFunc) kubernetes.Interface {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})
}

func TestACacheFillsByListsWhereTheAPIServerCannotStream(t *testing.T) {
	watchedFrom := make(chan string, 1)
	first, second := page(t, "more", "first"), page(t, "", "second")
	pods := Pods.Cache(clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusUnprocessableEntity)
		case query.Has("watch"):
			watchedFrom <- query.Get("resourceVersion")
			<-r.Context().Done()
		case query.Has("continue"):
			_, _ = w.Write(second)
		default:
			_, _ = w.Write(first)
		}
	}))
	go pods.RunWithContext(t.Context())

	assert.Equal(t, "7", <-watchedFrom)
	all, err := pods.Await(t.Context())
	require.NoError(t, err)
	assert.Len(t, all, 2)
	assert.Equal(t, "n", pods.Find("", "second").Spec.NodeName)
	assert.Empty(t, pods.Find("", "second").Annotations)
}

func TestAListIsOneCallToTheCacheAndComesInOrder(t *testing.T) {
	answer := page(t, "", "b", "c", "a")
	pods, err := UnscheduledPods.In("ml").List(t.Context(), clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/api/v1/namespaces/ml/pods?fieldSelector=spec.nodeName%3D%2Cstatus.phase%3DPending&resourceVersion=0", r.RequestURI)
		_, _ = w.Write(answer)
	}))
	require.NoError(t, err)
	require.Len(t, pods, 3)
	assert.Equal(t, "abc", pods[0].Name+pods[1].Name+pods[2].Name)
}

func TestAListThatIsCutShortIsNeverTakenForWhole(t *testing.T) {
	whole := page(t, "", "a", "b")
	for length := range len(whole) + 1 {
		items := 0
		_, err := readList(bytes.NewReader(whole[:length]), func([]byte) error {
			items++
			return nil
		})
		// The envelope ends in two empty fields of two bytes each.
		if spare := len(whole) - length; spare == 0 || spare == 2 || spare == 4 {
			assert.NoError(t, err)
			assert.Equal(t, 2, items)
		} else {
			assert.Error(t, err, "%d of %d bytes", length, len(whole))
		}
	}
}

func TestAnAnswerThatIsNoProtobufIsNamed(t *testing.T) {
	_, err := Nodes.List(t.Context(), clientOf(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>Sign in</html>")) }))
	assert.EqualError(t, err, "list nodes: the answer is not in Kubernetes' protobuf")
}
