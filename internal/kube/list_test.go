package kube

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	list := &corev1.PodList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: next},
	}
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
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		handler(w, r)
	}))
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
	all, err := pods.List(t.Context())
	require.NoError(t, err)
	assert.Len(t, all, 2)
	assert.Equal(t, "n", pods.Find("", "second").Spec.NodeName)
	assert.Empty(t, pods.Find("", "second").Annotations)
}

func TestAListIsReadInPagesAndComesInOrder(t *testing.T) {
	pages := map[string][]byte{"": page(t, "more", "b", "c"), "more": page(t, "", "a")}
	pods, err := UnscheduledPods.In("ml").List(t.Context(), clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/api/v1/namespaces/ml/pods", r.URL.Path)
		assert.Equal(t, "spec.nodeName=,status.phase=Pending", r.URL.Query().Get("fieldSelector"))
		_, _ = w.Write(pages[r.URL.Query().Get("continue")])
	}))
	require.NoError(t, err)
	require.Len(t, pods, 3)
	assert.Equal(t, "abc", pods[0].Name+pods[1].Name+pods[2].Name)
	assert.Empty(t, pods[0].Annotations)
}

func TestAListThatBreaksOffIsAnError(t *testing.T) {
	first := page(t, "more", "a")
	pods, err := Pods.List(t.Context(), clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("continue") {
			w.WriteHeader(http.StatusInternalServerError)
		} else {
			_, _ = w.Write(first)
		}
	}))
	assert.ErrorContains(t, err, "list pods")
	assert.Nil(t, pods)
}

func TestOnlyTheFirstPageNamesAVersion(t *testing.T) {
	pages := map[string][]byte{"": page(t, "more", "a"), "more": page(t, "", "b")}
	var queries []string
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		queries = append(queries, query.Get("limit")+" "+query.Get("resourceVersionMatch")+" "+query.Get("resourceVersion"))
		_, _ = w.Write(pages[query.Get("continue")])
	})
	for version, want := range map[string]string{"": "1000  ", "0": "1000 NotOlderThan 1", "42": "1000 NotOlderThan 42"} {
		queries = nil
		_, err := Pods.listSince(t.Context(), client, version)
		require.NoError(t, err)
		assert.Equal(t, []string{want, "1000  "}, queries, "since version %q", version)
	}
}

func TestAListStartsAgainIfItsNextPageHasExpired(t *testing.T) {
	first, all := page(t, "more", "a"), page(t, "", "a", "b")
	expired := apierrors.NewResourceExpired("compacted").Status()
	expired.APIVersion, expired.Kind = "v1", "Status"
	pods, err := Pods.List(t.Context(), clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Has("continue"):
			w.WriteHeader(http.StatusGone)
			assert.NoError(t, protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(&expired, w))
		case query.Has("resourceVersion"):
			_, _ = w.Write(first)
		default:
			_, _ = w.Write(all)
		}
	}))
	require.NoError(t, err)
	assert.Len(t, pods, 2)
}
