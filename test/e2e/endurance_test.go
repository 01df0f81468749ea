package e2e

import (
	"crypto/tls"
	"encoding/json"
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
	small := sample.New(1).Review("ml", 0)
	requests := []traffic.Request{traffic.Post(small), traffic.Post(sample.New(1).Review("ml", 131000))}
	review := func(t *testing.T, client *traffic.Client) {
		for _, request := range requests {
			answer, err := client.Do(request)
			require.NoError(t, err)
			require.NoError(t, traffic.Pinned(answer))
		}
	}
	connect := func(t *testing.T, server traffic.Server) *traffic.Client {
		client, err := server.Connect()
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		review(t, client)
		return client
	}
	for _, hostile := range traffic.Hostiles(small, 700) {
		t.Run(hostile.Name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			bundle, err := rig.WriteServingPair(dir)
			require.NoError(t, err)
			daemon := rig.Start(t, site{config: pinningPools}.command(t, "webhook", "--cert-dir", dir))
			server := traffic.Server{Address: daemon.Address, CABundle: bundle}
			busy, quiet := connect(t, server), connect(t, server)

			ended := make(chan error, 1)
			go func() {
				_, err := hostile.Run(server)
				ended <- err
			}()
			for pace := time.Tick(50 * time.Millisecond); len(ended) == 0; <-pace {
				review(t, busy)
			}

			assert.NoError(t, <-ended, "every bad client is refused or hung up on")
			review(t, quiet)
			connect(t, server)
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
		require.JSONEq(t, timeless(<-sent), timeless(review.Request.Object.Raw), "%d bytes", size)
	}
}
