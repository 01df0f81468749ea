package e2e

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cmv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/nodewake/nodewake/test/rig"
)

func (s selfRegistering) secret(t require.TestingT) *corev1.Secret {
	secret, err := s.cluster.Client.CoreV1().Secrets(s.namespace).Get(context.Background(), s.name+"-tls", metav1.GetOptions{})
	require.NoError(t, err)
	return secret
}

// awaitServing waits until the replicas serve the Secret's leaf, and the live bundle trusts it.
func (s selfRegistering) awaitServing(t *testing.T, host string, replicas ...*rig.Daemon) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) {
		want, entries := s.secret(t).Data["tls.crt"], s.live(t).Webhooks
		require.NotEmpty(t, entries)
		for _, replica := range replicas {
			served, err := replica.Served(host, entries[0].ClientConfig.CABundle)
			require.NoError(t, err)
			assert.Equal(t, string(want), string(served))
		}
	})
}

func TestOwnCertificates(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.ClusterOptions{})

	t.Run("replicas that start together agree on one pair", func(t *testing.T) {
		s := newSelfRegistering(t, cluster, unverifiedGPUPool).install(t)
		replicas := []*rig.Daemon{rig.LaunchDaemon(t, s.replica("--listen", s.address))}
		for range 3 {
			replicas = append(replicas, rig.LaunchDaemon(t, s.replica()))
		}
		s.awaitServing(t, "127.0.0.1", replicas...)
		s.awaitReachable(t)

		secret := s.secret(t)
		assert.Equal(t, corev1.SecretTypeTLS, secret.Type)
		assert.Equal(t, string(secret.Data["ca.crt"]), string(s.live(t).Webhooks[0].ClientConfig.CABundle))
		leaves, err := cert.ParseCertsPEM(secret.Data["tls.crt"])
		require.NoError(t, err)
		assert.EqualValues(t, leaves[0].NotAfter.Unix(), total(t, "nodewake_certificate_expiry_timestamp_seconds", replicas[1]))
	})

	t.Run("a garbled Secret is repaired while the last good pair is served", func(t *testing.T) {
		s := newSelfRegistering(t, cluster, unverifiedGPUPool).install(t)
		daemon := s.start(t)
		garble := func(keys ...string) {
			secret := s.secret(t)
			for _, key := range keys {
				secret.Data[key] = []byte("garbage")
			}
			_, err := cluster.Client.CoreV1().Secrets(s.namespace).Update(t.Context(), secret, metav1.UpdateOptions{})
			require.NoError(t, err)
			rig.Eventually(t, func(t *assert.CollectT) { assert.Contains(t, string(s.secret(t).Data[keys[0]]), "BEGIN") })
		}
		ca := s.secret(t).Data["ca.crt"]
		garble("tls.key", "note")
		s.awaitServing(t, "127.0.0.1", daemon)
		assert.Equal(t, ca, s.secret(t).Data["ca.crt"])
		assert.Contains(t, s.secret(t).Data, "note", "what others wrote stays")

		garble("tls.crt", "tls.key", "ca.crt", "ca.key")
		_, err := daemon.Served("127.0.0.1", ca)
		assert.NoError(t, err)
		// A replica with no pair serves the new one at once, and is ready only when that is trusted.
		_, err = rig.Start(t, s.replica()).Served("127.0.0.1", s.live(t).Webhooks[0].ClientConfig.CABundle)
		assert.NoError(t, err)
	})

	t.Run("the leaf names the host of --url", func(t *testing.T) {
		s := newSelfRegistering(t, cluster, unverifiedGPUPool).install(t)
		first := s.start(t)
		second := rig.Start(t, s.replica("--url", "https://localhost:"+strings.Split(s.address, ":")[1]+"/mutate"))
		s.awaitServing(t, "localhost", first, second)
		s.awaitServing(t, "127.0.0.1", first, second)
	})

	t.Run("files are registered with their ca.crt", func(t *testing.T) {
		s := newSelfRegistering(t, cluster, unverifiedGPUPool).install(t)
		ca := issueCertificate(t, rig.Certificate{})
		leaf, dir := issueCertificate(t, rig.Certificate{Hosts: []string{"127.0.0.1"}, Issuer: &ca}), t.TempDir()
		for name, content := range map[string][]byte{"tls.crt": leaf.Cert, "tls.key": leaf.Key, "ca.crt": ca.Cert} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
		rig.Start(t, s.replica("--listen", s.address, "--certs=", "--cert-dir", dir))
		s.awaitReachable(t)
		assert.Equal(t, ca.Cert, s.live(t).Webhooks[0].ClientConfig.CABundle)
	})
}

func issueCertificate(t *testing.T, wanted rig.Certificate) rig.Pair {
	wanted.Age, wanted.Left = time.Minute, 24*time.Hour
	pair, err := wanted.Issue()
	require.NoError(t, err)
	return pair
}

// TestCertManager runs under the chart's roles, against cert-manager's own CRDs.
func TestCertManager(t *testing.T) {
	t.Parallel()
	release := chartRelease{Cluster: rig.NewCluster(t, rig.ClusterOptions{}), account: &rig.AWS{Cluster: "prod"}}
	s := selfRegistering{site: site{cluster: release.Cluster}, name: "nodewake", namespace: "nodewake", address: rig.FreeAddress()}
	launch := func() *rig.Daemon {
		return rig.LaunchDaemon(t, release.command(t, "webhook", "--listen", s.address, "--url", "https://"+s.address+"/mutate"))
	}
	standIn := certManagerStandIn{release}

	release.upgrade(t, "webhook: {certs: cert-manager}")
	daemon := launch()
	rig.Eventually(t, func(t *assert.CollectT) { assert.Contains(t, daemon.Logs(), "install cert-manager") })
	_, err := daemon.Get("/readyz")
	assert.ErrorContains(t, err, "no serving certificate")
	assert.Empty(t, s.live(t).Webhooks, "nothing is registered that cannot be served")

	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager").Output()
	require.NoError(t, err)
	release.kubectl(t, "create", "--filename", filepath.Join(strings.TrimSpace(string(module)), "deploy", "crds"))
	standIn.issue(t, "nodewake-ca")
	standIn.issue(t, "nodewake")
	s.awaitServing(t, "127.0.0.1", daemon)
	s.awaitReachable(t)

	// A renewal under the private CA changes no bundle.
	generation := s.live(t).Generation
	standIn.issue(t, "nodewake")
	s.awaitServing(t, "127.0.0.1", daemon)
	assert.Equal(t, generation, s.live(t).Generation)
	assert.NotContains(t, daemon.Logs(), "forbidden")

	// A restart with the same flags rewrites nothing, which would have the leaf issued again.
	daemon.Kill()
	daemon = launch()
	require.NoError(t, daemon.AwaitReady(t.Context()))
	assert.NotContains(t, daemon.Logs(), "wrote a cert-manager object")

	daemon.Kill()
	release.upgrade(t, "webhook: {certs: cert-manager, issuer: {name: corporate, kind: ClusterIssuer}}")
	daemon = launch()
	rig.Eventually(t, func(t *assert.CollectT) {
		var certificate cmv1.Certificate
		require.NoError(t, standIn.read("certificates", "nodewake", &certificate))
		assert.Equal(t, "corporate ClusterIssuer", certificate.Spec.IssuerRef.Name+" "+certificate.Spec.IssuerRef.Kind)
	})
	s.awaitServing(t, "127.0.0.1", daemon)
	assert.NotContains(t, daemon.Logs(), "forbidden")
}

// certManagerStandIn does for self-signed and CA Issuers what cert-manager's controller would.
type certManagerStandIn struct{ chartRelease }

func (c certManagerStandIn) read(resource, name string, into metav1.Object) error {
	body, err := c.Client.RESTClient().Get().AbsPath("/apis/cert-manager.io/v1/namespaces/nodewake", resource, name).
		DoRaw(context.Background())
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// issue waits for a Certificate and its Issuer, and fills the Secret as they say.
func (c certManagerStandIn) issue(t *testing.T, name string) {
	var certificate cmv1.Certificate
	var issuer cmv1.Issuer
	require.NoError(t, rig.Until(t.Context(), func() error { return c.read("certificates", name, &certificate) }))
	spec, secrets := certificate.Spec, c.Client.CoreV1().Secrets("nodewake")
	require.NoError(t, c.read("issuers", spec.IssuerRef.Name, &issuer))

	wanted := rig.Certificate{Hosts: append(spec.DNSNames, spec.IPAddresses...)}
	require.Equal(t, spec.IsCA, len(wanted.Hosts) == 0, "a Certificate is either a CA or for a host")
	if issuer.Spec.SelfSigned == nil {
		ca, err := secrets.Get(t.Context(), issuer.Spec.CA.SecretName, metav1.GetOptions{})
		require.NoError(t, err)
		wanted.Issuer = &rig.Pair{Cert: ca.Data["tls.crt"], Key: ca.Data["tls.key"]}
	}
	pair := issueCertificate(t, wanted)
	data := map[string][]byte{"tls.crt": pair.Cert, "tls.key": pair.Key, "ca.crt": pair.Cert}
	if wanted.Issuer != nil {
		data["ca.crt"] = wanted.Issuer.Cert
	}
	_, err := secrets.Apply(t.Context(), applycorev1.Secret(spec.SecretName, "nodewake").WithType(corev1.SecretTypeTLS).WithData(data),
		metav1.ApplyOptions{FieldManager: "cert-manager"})
	require.NoError(t, err)
}
