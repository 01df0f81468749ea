package cluster

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/kube"
)

func TestManyClaimsAreListedOnce(t *testing.T) {
	const claims = 100
	claim := func(name string) corev1.PersistentVolumeClaim {
		return corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name}}
	}
	list := corev1.PersistentVolumeClaimList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaimList"}}
	for i := range claims {
		list.Items = append(list.Items, claim(strconv.Itoa(i)))
	}
	for mayList, wantCalls := range map[bool]int{true: listAfter, false: claims + 1} {
		var calls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			w.Header().Set("Content-Type", "application/json")
			switch name := path.Base(r.URL.Path); {
			case name != "persistentvolumeclaims":
				assert.NoError(t, json.NewEncoder(w).Encode(claim(name)))
			case mayList:
				assert.NoError(t, json.NewEncoder(w).Encode(list))
			default:
				w.WriteHeader(http.StatusForbidden)
			}
		}))
		t.Cleanup(server.Close)
		client, err := kubernetes.NewForConfig(&rest.Config{Host: server.URL, QPS: -1})
		require.NoError(t, err)
		source := NewSource(Read[*cloud.Reader]{Err: assert.AnError}, Read[*kube.Client]{Value: &kube.Client{Interface: client}}, "")
		snapshot := source.Gather(t.Context(), Request{Config: config.Default()})
		for i := range claims {
			assert.NotNil(t, snapshot.Routing.VolumeClaims("ml", strconv.Itoa(i)))
		}
		assert.EqualValues(t, wantCalls, calls.Load())
		assert.NoError(t, snapshot.KubernetesErr())
	}
}
