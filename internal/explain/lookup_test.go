package explain

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodewake/nodewake/internal/kube"
)

func TestTheLimitRangesOfManyNamespacesAreListedOnce(t *testing.T) {
	const namespaces = 100
	for mayListAll, wantCalls := range map[bool]int{true: manyNamespaces + 1, false: namespaces + 1} {
		var calls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			all := !strings.Contains(r.URL.Path, "/namespaces/")
			if all && !mayListAll {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			list := corev1.LimitRangeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "LimitRangeList"}}
			for i := range namespaces {
				if name := fmt.Sprint("team-", i); all || strings.Contains(r.URL.Path, "/"+name+"/") {
					list.Items = append(list.Items, corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: name}})
				}
			}
			assert.NoError(t, json.NewEncoder(w).Encode(list))
		}))
		t.Cleanup(server.Close)
		config := &rest.Config{Host: server.URL, QPS: -1}
		client := &kube.Client{Interface: kubernetes.NewForConfigOrDie(config), Config: config}
		c, err := NewCluster(t.Context(), client, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		for i := range namespaces {
			ranges := c.limitRangesIn(fmt.Sprint("team-", i))
			require.Len(t, ranges, 1)
			assert.Equal(t, fmt.Sprint("team-", i), ranges[0].Namespace)
		}
		assert.EqualValues(t, wantCalls, calls.Load())
	}
}
