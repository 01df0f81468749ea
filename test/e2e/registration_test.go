package e2e

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/test/rig"
)

const (
	unverifiedGPUPool = `
pools:
  - name: gpu
    match: [{resources: ["nvidia.com/*"]}]
    nodeSelector: {usage: gpu}
    tolerations: [{key: dedicated, value: gpu, effect: NoSchedule}]
    verify: false
`
	gpuPoolFailingClosed = unverifiedGPUPool + "    failurePolicy: Fail\n"
)

// selfRegistering is a webhook that fills a configuration of its own. Its entries cover the
// whole cluster, so a cluster takes one at a time.
type selfRegistering struct {
	site
	name, namespace     string
	address, configFile string
}

func newSelfRegistering(t *testing.T, cluster *rig.Cluster, config string) selfRegistering {
	return selfRegistering{
		site: site{cluster: cluster},
		name: "nodewake-" + strings.ToLower(rand.Text()), address: rig.FreeAddress(), configFile: rig.WriteFile(t, "nodewake.yaml", config),
		namespace: cluster.Namespace(t, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}),
	}
}

// install creates the empty configuration, as the chart does.
func (s selfRegistering) install(t *testing.T) selfRegistering {
	configurations := s.cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	empty := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: s.name}}
	_, err := configurations.Create(t.Context(), empty, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, configurations.Delete(context.Background(), s.name, metav1.DeleteOptions{})) })
	return s
}

// replica is a self-signed replica. The API server calls the one that listens at s.address.
func (s selfRegistering) replica(more ...string) rig.Command {
	return rig.Command{Kubeconfig: s.cluster.Kubeconfig, Args: append([]string{
		"webhook", "--config", s.configFile, "--namespace", s.namespace, "--webhook-configuration", s.name,
		"--certs", "self-signed", "--url", "https://" + s.address + "/mutate",
	}, more...)}
}

func (s selfRegistering) start(t *testing.T) *rig.Daemon {
	daemon := rig.Start(t, s.replica("--listen", s.address))
	awaitRegistered(t, daemon)
	s.awaitReachable(t)
	return daemon
}

func (s selfRegistering) awaitReachable(t *testing.T) {
	t.Helper()
	require.NoError(t, rig.Until(t.Context(), func() error { return registration.Probe(t.Context(), s.cluster.Client, s.namespace) }))
}

func (s selfRegistering) live(t require.TestingT) *admissionv1.MutatingWebhookConfiguration {
	live, err := s.cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().
		Get(context.Background(), s.name, metav1.GetOptions{})
	require.NoError(t, err)
	return live
}

func (s selfRegistering) failsClosed(t require.TestingT) bool {
	for _, entry := range s.live(t).Webhooks {
		if *entry.FailurePolicy == admissionv1.Fail {
			return true
		}
	}
	return false
}

func (s selfRegistering) reconfigure(t *testing.T, config string) {
	require.NoError(t, os.WriteFile(s.configFile, []byte(config), 0o600))
}

func awaitRegistered(t *testing.T, replicas ...*rig.Daemon) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) {
		assert.EqualValues(t, len(replicas), total(t, "nodewake_registration_in_step", replicas...))
	})
}

func total(t require.TestingT, metric string, replicas ...*rig.Daemon) (sum float64) {
	for _, replica := range replicas {
		value, err := replica.Metric(metric)
		require.NoError(t, err)
		sum += value
	}
	return sum
}

func TestRegistration(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.ClusterOptions{})
	gpuPod := rig.Pod("default", "train", rig.Resources{"nvidia.com/gpu": "1"})

	t.Run("waits for the configuration and never creates it", func(t *testing.T) {
		s := newSelfRegistering(t, cluster, unverifiedGPUPool)
		daemon := rig.Start(t, s.replica("--listen", s.address))
		rig.Eventually(t, func(t *assert.CollectT) { assert.Contains(t, daemon.Logs(), "install the chart") })
		_, err := cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), s.name, metav1.GetOptions{})
		assert.True(t, apierrors.IsNotFound(err), err)
		assert.ErrorIs(t, registration.Probe(t.Context(), cluster.Client, s.namespace), registration.ErrUnreached)

		s.install(t).awaitReachable(t)
		assert.Equal(t, "gpu", s.preview(t, gpuPod).Spec.NodeSelector["usage"])
	})

	t.Run("repairs edits and otherwise makes no call", func(t *testing.T) {
		s := newSelfRegistering(t, cluster, unverifiedGPUPool).install(t)
		replicas := []*rig.Daemon{s.start(t), rig.Start(t, s.replica())}
		want := s.live(t).Webhooks
		for name, edit := range map[string]func(*admissionv1.MutatingWebhookConfiguration){
			"emptied":      func(c *admissionv1.MutatingWebhookConfiguration) { c.Webhooks = nil },
			"fails closed": func(c *admissionv1.MutatingWebhookConfiguration) { c.Webhooks[1].FailurePolicy = new(admissionv1.Fail) },
			"no condition": func(c *admissionv1.MutatingWebhookConfiguration) { c.Webhooks[1].MatchConditions = nil },
			"garbled CA":   func(c *admissionv1.MutatingWebhookConfiguration) { c.Webhooks[2].ClientConfig.CABundle = []byte("x") },
		} {
			require.NoError(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
				edited := s.live(t)
				edit(edited)
				metav1.SetMetaDataLabel(&edited.ObjectMeta, "owner", "someone")
				_, err := cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Update(t.Context(), edited, metav1.UpdateOptions{})
				return err
			}))
			rig.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, s.live(t).Webhooks, name) })
		}
		assert.Equal(t, "someone", s.live(t).Labels["owner"])

		awaitRegistered(t, replicas...)
		updates := func() float64 {
			count, err := cluster.Metric(context.Background(), "apiserver_request_total",
				`resource="mutatingwebhookconfigurations"`, `verb="PUT"`, `code="200"`)
			assert.NoError(t, err)
			return count
		}
		before := updates()
		awaitRegistered(t, rig.Start(t, s.replica()))
		time.Sleep(2 * time.Second) // Several passes of every replica.
		assert.Equal(t, before, updates())
	})

	t.Run("follows the config and spares unrelated pods", func(t *testing.T) {
		s := newSelfRegistering(t, cluster, "pools: []").install(t)
		daemon := s.start(t)
		s.reconfigure(t, gpuPoolFailingClosed)
		rig.Eventually(t, func(t *assert.CollectT) {
			assert.True(t, s.failsClosed(t))
			assert.Equal(t, "gpu", s.preview(t, gpuPod).Spec.NodeSelector["usage"])
		})

		before := total(t, "nodewake_reviews_total", daemon)
		s.preview(t, rig.Pod("default", "web", rig.Resources{"cpu": "1", "nvidia.com/gpu": "0"}))
		assert.Equal(t, before, total(t, "nodewake_reviews_total", daemon))
		s.preview(t, gpuPod)
		assert.Equal(t, before+1, total(t, "nodewake_reviews_total", daemon), "one review, though two entries match")

		s.reconfigure(t, "mode: audit"+gpuPoolFailingClosed)
		rig.Eventually(t, func(t *assert.CollectT) { assert.False(t, s.failsClosed(t), "audit mode refuses no pod") })
	})

	t.Run("fails closed only once the path is proved", func(t *testing.T) {
		s := newSelfRegistering(t, cluster, gpuPoolFailingClosed).install(t)
		unreachable := rig.Start(t, s.replica())
		rig.Eventually(t, func(t *assert.CollectT) { assert.Contains(t, unreachable.Logs(), "came back unreviewed") })
		assert.False(t, s.failsClosed(t))
		assert.Zero(t, total(t, "nodewake_registration_in_step", unreachable))
		assert.Empty(t, s.preview(t, gpuPod).Spec.NodeSelector)

		awaitRegistered(t, s.start(t), unreachable)
		assert.True(t, s.failsClosed(t))
	})

	t.Run("names its Service without --url", func(t *testing.T) {
		s := newSelfRegistering(t, cluster, unverifiedGPUPool).install(t)
		daemon := rig.Start(t, s.replica("--url=", "--service", "hooks"))
		awaitRegistered(t, daemon)
		client := s.live(t).Webhooks[0].ClientConfig
		service := &admissionv1.ServiceReference{Namespace: s.namespace, Name: "hooks", Path: new("/mutate"), Port: new(int32(443))}
		assert.Equal(t, service, client.Service)
		_, err := daemon.Served("hooks."+s.namespace+".svc", client.CABundle)
		assert.NoError(t, err)
	})
}

func TestWrongRegistrationFlags(t *testing.T) {
	t.Parallel()
	const named = " -n ns --webhook-configuration nodewake"
	for args, want := range map[string]string{
		"": "either --cert-dir or --certs",
		"--cert-dir . --certs self-signed" + named: "either --cert-dir or --certs",
		"--certs acme" + named:                     `"acme"`,
		"--certs self-signed -n ns":                "--webhook-configuration",
		"--certs self-signed --issuer ca" + named:  "--issuer needs --certs cert-manager",
		"--cert-dir . --url https://hooks":         "need --webhook-configuration",
		"--cert-dir . --url http://hooks" + named:  "https://HOST",
		"--cert-dir . --service a.b" + named:       "not the name of a Service",
		"--cert-dir . --webhook-configuration a":   "needs --url",
		"--cert-dir . --webhook-configuration a,b": "not the name of an object",
	} {
		result := rig.Run(t, rig.Command{Args: strings.Fields("webhook " + args)})
		assert.Equal(t, 2, result.ExitCode, args)
		assert.Contains(t, result.Stderr, want, args)
	}
}
