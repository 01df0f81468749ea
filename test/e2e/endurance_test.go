package e2e

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/bench/traffic"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

func TestGoodReviewsGoOnAmongBadClients(t *testing.T) {
	t.Parallel()
	small, large := sample.New(1).Review("ml", 0), sample.New(1).Review("ml", 131000)
	for _, hostile := range traffic.Hostiles(small, 700) {
		t.Run(hostile.Name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			bundle, err := rig.WriteServingPair(dir)
			require.NoError(t, err)
			daemon := rig.Start(t, site{config: pinningPools}.command(t, "webhook", "--cert-dir", dir))
			good := traffic.Steady{
				Server:   traffic.Server{Address: daemon.Address, CABundle: bundle},
				Requests: []traffic.Request{traffic.Post(small), traffic.Post(large)}, Clients: 2, Every: 50 * time.Millisecond,
			}

			meanwhile, stop := context.WithCancel(t.Context())
			var fate traffic.Fate
			go func() {
				defer stop()
				fate, err = hostile.Run(good.Server)
			}()
			tally := good.Run(meanwhile)

			assert.NoError(t, err, "every bad client is refused or hung up on")
			assert.NotContains(t, fate.Outcomes, "500")
			assert.NoError(t, tally.FirstFailure, "%d of %d good reviews failed", tally.Failed, len(tally.Latencies))
		})
	}
}

// The benchmarks stand on the sample's reviews being the real thing.
func TestSampleReviewsHoldThePodThatTheAPIServerSends(t *testing.T) {
	t.Parallel()
	cluster, dir := sharedCluster(t), t.TempDir()
	namespace := cluster.Namespace(t, nil)
	bundle, err := rig.WriteServingPair(dir)
	require.NoError(t, err)
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	require.NoError(t, err)
	sent := make(chan []byte, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		sent <- review.Request.Object.Raw
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		assert.NoError(t, json.NewEncoder(w).Encode(review))
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	defer server.Close()
	cluster.Webhook(t, rig.Webhook{URL: server.URL, CABundle: bundle, Namespace: namespace})

	timeless := func(pod []byte) string {
		return regexp.MustCompile(`"time":"[^"]*",`).ReplaceAllString(string(pod), "")
	}
	for _, size := range []int{2000, 12000, 131000} {
		options := metav1.CreateOptions{FieldManager: "kube-controller-manager", DryRun: []string{metav1.DryRunAll}}
		_, err := cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), sample.New(1).Job(namespace, size), options)
		require.NoError(t, err)
		var review admissionv1.AdmissionReview
		require.NoError(t, json.Unmarshal(sample.New(1).Review(namespace, size), &review))
		require.JSONEq(t, timeless(<-sent), timeless(review.Request.Object.Raw), fmt.Sprint(size, " bytes"))
	}
}
