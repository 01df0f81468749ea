package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestACacheFillsByPagesWhereTheAPIServerCannotStream(t *testing.T) {
	watchedFrom := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		const page = `{"apiVersion": "v1", "kind": "PodList", "metadata": {"resourceVersion": "7", "continue": %q},
			"items": [{"metadata": {"name": %q, "annotations": {"bulk": "x"}}, "spec": {"nodeName": "n"}}]}`
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusUnprocessableEntity)
		case query.Has("watch"):
			watchedFrom <- query.Get("resourceVersion")
			<-r.Context().Done()
		case query.Has("continue"):
			fmt.Fprintf(w, page, "", "second")
		default:
			assert.NotEmpty(t, query.Get("limit"))
			assert.Empty(t, query.Get("resourceVersion"), "at version 0 the API server ignores the limit")
			fmt.Fprintf(w, page, "more", "first")
		}
	}))
	t.Cleanup(server.Close)

	pods := Pods.Cache(kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}))
	go pods.RunWithContext(t.Context())

	assert.Equal(t, "7", <-watchedFrom)
	all, err := pods.Await(t.Context())
	require.NoError(t, err)
	assert.Len(t, all, 2)
	assert.Equal(t, "n", pods.Find("", "second").Spec.NodeName)
	assert.Empty(t, pods.Find("", "second").Annotations)
}
