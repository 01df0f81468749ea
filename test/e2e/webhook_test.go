package e2e

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

var oneNvidiaGPU = rig.Resources{"nvidia.com/gpu": "1"}

func TestRoutedPodsLandOnTheirPools(t *testing.T) {
	t.Parallel()
	s := site{cluster: rig.NewCluster(t, rig.ClusterOptions{Scheduler: true}), config: pinningPools}
	s.cluster.Node(t, rig.Node{Name: "general", Capacity: oneNvidiaGPU})
	s.cluster.Node(t, rig.Node{
		Name: "gpu", Labels: map[string]string{"usage": "gpu"}, Taints: []corev1.Taint{dedicatedToGPUs}, Capacity: oneNvidiaGPU,
	})
	s.cluster.Node(t, rig.Node{Name: "system", Labels: map[string]string{"usage": "system"}, Taints: []corev1.Taint{onlyForAddons}})
	optedOut := s.cluster.Namespace(t, map[string]string{routing.PoolLabel: "none"})
	addons := s.cluster.Namespace(t, map[string]string{routing.PoolLabel: "system"})
	webhook := s.serve(t, "")

	for _, c := range []struct {
		pod        *corev1.Pod
		pool, node string
	}{
		{rig.Pod("default", "train", oneNvidiaGPU), "gpu", "gpu"},
		{rig.Pod("kube-system", "dns", nil), "system", "system"},
		{rig.Pod(addons, "by-namespace-label", nil), "system", "system"},
		{rig.Pod("default", "web", nil), "", "general"},
		{rig.Pod(optedOut, "opted-out", oneNvidiaGPU), "", "general"},
	} {
		stored := s.create(t, c.pod)
		assert.Equal(t, c.pool, stored.Annotations[routing.RoutedAnnotation], stored.Name)
		assert.Equal(t, c.pool, stored.Spec.NodeSelector["usage"], stored.Name)
		node, err := s.cluster.AwaitScheduled(t.Context(), stored)
		require.NoError(t, err)
		assert.Equal(t, c.node, node, stored.Name)
	}
	pinned, err := webhook.Metric("nodewake_reviews_total", `pool="system"`, `outcome="pinned"`)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, pinned, 2.0)
}

func TestWithNoConfigNothingIsPinned(t *testing.T) {
	t.Parallel()
	s := site{cluster: sharedCluster(t)}
	namespace := s.cluster.Namespace(t, nil)
	s.serve(t, namespace)
	stored := s.preview(t, rig.Pod(namespace, "train", oneNvidiaGPU))
	assert.Empty(t, stored.Spec.NodeSelector)
	assert.Len(t, stored.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution, 1)
	assert.Equal(t, "gpu", stored.Annotations[routing.RoutedAnnotation])
}

func TestTheAPIServerAcceptsEveryPatchedPod(t *testing.T) {
	t.Parallel()
	s := site{cluster: sharedCluster(t), config: sample.Pools}
	namespace := s.cluster.Namespace(t, nil)
	s.serve(t, namespace)
	source, routed := sample.New(2), 0
	for range 300 {
		pod := source.Pod(namespace, "pod")
		if source.OneIn(4) {
			pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}}
		}
		stored := s.preview(t, pod)
		assert.Equal(t, stored.Spec, s.preview(t, stored.DeepCopy()).Spec, "a copy of a routed pod gains nothing more")
		if stored.Annotations[routing.RoutedAnnotation] != "" {
			routed++
		}
	}
	assert.Greater(t, routed, 150)
}

func TestAPodWithNoRoomForAnAnnotationIsRoutedWithoutIt(t *testing.T) {
	t.Parallel()
	s := site{cluster: sharedCluster(t), config: pinningPools}
	namespace := s.cluster.Namespace(t, nil)
	s.serve(t, namespace)
	needed := len(routing.RoutedAnnotation + "gpu")
	for room, want := range map[int]string{0: "", needed - 1: "", needed: "gpu"} {
		pod := rig.Pod(namespace, "train", oneNvidiaGPU)
		// JSON spells each of these characters in more bytes than the limit counts.
		escaped := strings.Repeat("<\"\n\u2028", 1000)
		filler := strings.Repeat("x", validation.TotalAnnotationSizeLimitB-len("a"+escaped+"b")-room)
		pod.Annotations = map[string]string{"a": escaped, "b": filler}
		stored := s.preview(t, pod)
		assert.Equal(t, "gpu", stored.Spec.NodeSelector["usage"], "room for %d bytes", room)
		assert.Equal(t, want, stored.Annotations[routing.RoutedAnnotation], "room for %d bytes", room)
	}
}

func TestDRAClaimsAreRoutedByDeviceClass(t *testing.T) {
	t.Parallel()
	const pools = `pools: [{name: dra, match: [{deviceClasses: [gpu.nvidia.com]}], nodeSelector: {usage: dra}}]`
	s := site{cluster: sharedCluster(t), config: pools}
	namespace := s.cluster.Namespace(t, nil)
	for name, class := range map[string]string{"gpu": "gpu.nvidia.com", "nic": "nic.example.com"} {
		require.NoError(t, s.cluster.Apply(t.Context(), fmt.Sprintf(`
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: %s, namespace: %s}
spec: {spec: {devices: {requests: [{name: device, exactly: {deviceClassName: %s}}]}}}`, name, namespace, class)))
	}
	s.serve(t, namespace)
	for template, want := range map[string]string{"gpu": "dra", "nic": ""} {
		pod := rig.Pod(namespace, template, nil)
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimTemplateName: &template}}
		assert.Equal(t, want, s.preview(t, pod).Spec.NodeSelector["usage"])
	}
}

func dialWebhook(address string, bundle []byte) (*tls.Conn, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	return tls.Dial("tcp", address, &tls.Config{RootCAs: roots})
}

func TestTheWebhookWithoutACluster(t *testing.T) {
	t.Parallel()
	dir, config := t.TempDir(), rig.WriteFile(t, "nodewake.yaml", pinningPools)
	_, err := rig.WriteServingPair(dir)
	require.NoError(t, err)
	webhook := rig.Start(t, rig.Command{Args: []string{"webhook", "--cert-dir", dir, "--config", config}})

	// A new pair is served without a restart.
	bundle, err := rig.WriteServingPair(dir)
	require.NoError(t, err)
	var conn *tls.Conn
	rig.Eventually(t, func(t *assert.CollectT) {
		conn, err = dialWebhook(webhook.Address, bundle)
		require.NoError(t, err)
	})
	require.NoError(t, conn.Close())

	// A config that needs a cluster is not taken up.
	require.NoError(t, os.WriteFile(config, []byte(`pools: [{name: a, match: [{namespaceSelector: {}}]}]`), 0o600))
	rig.Eventually(t, func(t *assert.CollectT) { assert.Contains(t, webhook.Logs(), "namespaceSelector needs cluster access") })

	// A review under way at SIGTERM is answered.
	conn, err = dialWebhook(webhook.Address, bundle)
	require.NoError(t, err)
	defer conn.Close()
	review, answers := sample.New(1).Review("ml", 0), bufio.NewReader(conn)
	_, err = fmt.Fprintf(conn, "POST /mutate HTTP/1.1\r\nHost: nodewake\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(review))
	require.NoError(t, err)
	answer := func() (int, string) {
		response, err := http.ReadResponse(answers, nil)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(body)
	}
	status, _ := answer()
	require.Equal(t, http.StatusContinue, status)

	require.NoError(t, syscall.Kill(webhook.PID(), syscall.SIGTERM))
	rig.Eventually(t, func(t *assert.CollectT) {
		probe, err := net.Dial("tcp", webhook.Address)
		if !assert.Error(t, err) {
			_ = probe.Close()
		}
	})
	_, err = conn.Write(review)
	require.NoError(t, err)
	_, body := answer()
	assert.Contains(t, body, `"patchType":"JSONPatch"`)
	result, err := webhook.Wait(t.Context())
	require.NoError(t, err)
	assert.Zero(t, result.ExitCode)
}
