package registrar

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.Cleanup()
	m.Run()
}

// apiServer shows which entries a real API server calls for a pod.
type apiServer struct {
	*rig.Cluster
	recorder *httptest.Server
	live     *admissionv1.MutatingWebhookConfiguration

	mu    sync.Mutex
	calls []string
}

func newAPIServer(t *testing.T) *apiServer {
	a := &apiServer{Cluster: rig.NewCluster(t, rig.ClusterOptions{})}
	a.recorder = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review reviewv1.AdmissionReview
		if !assert.NoError(t, json.NewDecoder(r.Body).Decode(&review)) {
			return
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		a.calls = append(a.calls, r.URL.Path)
		review.Request, review.Response = nil, &reviewv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		assert.NoError(t, json.NewEncoder(w).Encode(review))
	}))
	t.Cleanup(a.recorder.Close)

	ctx, create := t.Context(), metav1.CreateOptions{}
	for name, labels := range namespaceLabels {
		if name != metav1.NamespaceDefault && name != metav1.NamespaceSystem {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
			_, err := a.Client.CoreV1().Namespaces().Create(ctx, namespace, create)
			require.NoError(t, err)
		}
	}
	for _, class := range classes {
		named := metav1.ObjectMeta{Name: class}
		_, err := a.Client.SchedulingV1().PriorityClasses().Create(ctx, &schedulingv1.PriorityClass{ObjectMeta: named}, create)
		require.NoError(t, err)
		_, err = a.Client.NodeV1().RuntimeClasses().Create(ctx, &nodev1.RuntimeClass{ObjectMeta: named, Handler: "runc"}, create)
		require.NoError(t, err)
	}
	var err error
	a.live, err = a.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().
		Create(ctx, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "nodewake"}}, create)
	require.NoError(t, err)
	return a
}

// register loads a config's entries. Each gets a path of its own, and fails closed so that
// an error in a condition shows.
func (a *apiServer) register(t *testing.T, cfg *config.Config) entries {
	t.Helper()
	bundle, err := cert.EncodeCertificates(a.recorder.Certificate())
	require.NoError(t, err)
	round := fmt.Sprintf("/%d/", a.live.Generation)
	want := newIntent(cfg, &Options{Namespace: knownCluster.OwnNamespace, Log: quiet}).all
	sent := want.withBundle(bundle)
	for i := range sent {
		sent[i].ClientConfig.URL = new(a.recorder.URL + round + sent[i].Name)
		sent[i].FailurePolicy = new(admissionv1.Fail)
	}
	a.live.Webhooks = sent
	a.live, err = a.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Update(t.Context(), a.live, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.Equal(t, sent.digest(), entries(a.live.Webhooks).digest(), "the API server defaulted a field")

	require.NoError(t, rig.Until(t.Context(), func() error {
		a.takeCalls()
		err := registration.Probe(t.Context(), a.Client, knownCluster.OwnNamespace)
		require.ErrorIs(t, err, registration.ErrUnreached, "the recorder marks no pod")
		if calls := a.takeCalls(); len(calls) == 1 && strings.HasPrefix(calls[0], round) {
			return nil
		}
		return err
	}))
	return want
}

func (a *apiServer) takeCalls() (calls []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	calls, a.calls = a.calls, nil
	return calls
}

// submit returns the names of the entries that were called, by their real failure policy.
func (a *apiServer) submit(t *testing.T, pod *corev1.Pod) (open, closed []string) {
	t.Helper()
	_, err := a.Client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err)
	for _, path := range a.takeCalls() {
		if name := path[strings.LastIndexByte(path, '/')+1:]; strings.HasSuffix(name, registration.FailClosedSuffix) {
			closed = append(closed, name)
		} else {
			open = append(open, name)
		}
	}
	return open, closed
}
