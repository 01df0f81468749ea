package drills

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/rig"
)

const (
	loopback = "127.0.0.1"
	year     = 365 * 24 * time.Hour
)

func TestRoutineEventsLoseNoPod(t *testing.T) {
	t.Parallel()
	gpu, neuron := pool("gpu", "verify: false"), pool("neuron", "verify: false")
	i := newInstall(t, rig.ClusterOptions{}, gpu)
	replicas := i.startWebhooks(t, 2)
	i.awaitRouting(t, "gpu")
	i.awaitServing(t, replicas)

	drill := func(name string, events func(t *testing.T)) {
		t.Run(name, func(t *testing.T) { i.underStream(t, func() { events(t) }) })
	}

	drill("leaf renewal", func(t *testing.T) {
		before := i.secret(t).Data
		ca := rig.Pair{Cert: before["ca.crt"], Key: before["ca.key"]}
		// Two thirds of its life are over five seconds from now.
		ageing := i.store(t, ca, rig.Certificate{Age: 2*time.Hour - 15*time.Second, Left: time.Hour})
		i.awaitReplaced(t, "tls.crt", ageing.Cert)
		i.awaitServing(t, replicas)
		assert.Equal(t, ca.Cert, i.bundle(t), "the CA stays")
	})

	drill("deleted Secret", func(t *testing.T) {
		before, start := i.secret(t), time.Now()
		require.NoError(t, i.Client.CoreV1().Secrets(namespace).Delete(t.Context(), before.Name, metav1.DeleteOptions{}))
		i.awaitReplaced(t, "ca.crt", before.Data["ca.crt"])
		report(t, "Secret back after", start)
		i.awaitServing(t, replicas)
		report(t, "new leaf served after", start)
		assert.Greater(t, time.Since(start), 30*time.Second)
		assert.Contains(t, string(i.bundle(t)), string(before.Data["ca.crt"]))
	})

	drill("config reload", func(t *testing.T) {
		generation := i.registration(t).Generation
		i.helmUpgrade(t, "", neuron, gpu)
		start := time.Now()
		i.mountConfig(t, replicas[0])
		rig.Eventually(t, func(t *assert.CollectT) {
			assert.Zero(t, metric(t, replicas[1], "nodewake_registration_in_step"), "the replica that lags knows it")
		})
		report(t, "registration changed after", start)
		assert.Never(t, func() bool { return i.registration(t).Generation > generation+1 }, 3*time.Second, 200*time.Millisecond,
			"replicas with different configs fight")
		i.mountConfig(t, replicas[1])
		awaitInStep(t, replicas...)
		i.awaitRouting(t, "neuron")
		assert.Equal(t, generation+1, i.registration(t).Generation)
	})

	drill("CA rotation", func(t *testing.T) {
		// A CA is due once two thirds of its life are over.
		ageing, err := rig.Certificate{Age: 7 * year, Left: 3 * year}.Issue()
		require.NoError(t, err)
		start := time.Now()
		i.store(t, ageing, rig.Certificate{Age: time.Hour, Left: year})
		i.awaitReplaced(t, "ca.crt", ageing.Cert)
		i.awaitServing(t, replicas)
		report(t, "new leaf served after", start)
	})

	t.Run("emptying the registration drops old CAs at once", func(t *testing.T) {
		_, err := i.Kubectl(t.Context(), "patch", "mutatingwebhookconfiguration", release, "--type=merge", `--patch={"webhooks": []}`)
		require.NoError(t, err)
		rig.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, string(i.secret(t).Data["ca.crt"]), string(i.bundle(t))) })
		i.awaitRouting(t, "gpu")
	})

	// Replicas must outlive the subtest that starts them, so this one comes last.
	drill("rolling restart", func(t *testing.T) {
		generation := i.registration(t).Generation
		for _, old := range replicas {
			i.startWebhooks(t, 1)
			// A Service learns of a pod's end a little after the pod does.
			time.AfterFunc(time.Second, func() { i.service.remove(old.Daemon) })
			result, err := old.Terminate()
			require.NoError(t, err)
			assert.Zero(t, result.ExitCode)
		}
		assert.Equal(t, generation, i.registration(t).Generation, "a restart writes nothing")
	})
}

func TestOldCAsLeaveTheBundle(t *testing.T) {
	t.Parallel()
	i := newInstall(t, rig.ClusterOptions{}, pool("gpu", "verify: false"))
	replicas := i.startWebhooks(t, 2)
	i.awaitRouting(t, "gpu")

	// This CA is past its first hour, which leaves only the two minutes of quiet to wait for.
	ca, err := rig.Certificate{Age: 2 * time.Hour, Left: 10 * year}.Issue()
	require.NoError(t, err)
	start := time.Now()
	i.store(t, ca, rig.Certificate{Age: time.Hour, Left: year})
	rig.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, string(ca.Cert), string(i.bundle(t))) })
	report(t, "old CA gone after", start)
	assert.Greater(t, time.Since(start), 2*time.Minute)
	i.awaitServing(t, replicas)
	i.awaitRouting(t, "gpu")
}

func (i *install) secret(t require.TestingT) *corev1.Secret {
	secret, err := i.Client.CoreV1().Secrets(namespace).Get(context.Background(), release+"-tls", metav1.GetOptions{})
	require.NoError(t, err)
	return secret
}

func (i *install) bundle(t require.TestingT) []byte {
	entries := i.registration(t).Webhooks
	require.NotEmpty(t, entries)
	return entries[0].ClientConfig.CABundle
}

// store puts a CA and a leaf under it in the Secret, as if time had passed.
func (i *install) store(t *testing.T, ca rig.Pair, leaf rig.Certificate) rig.Pair {
	leaf.Hosts, leaf.Issuer = []string{loopback}, &ca
	issued, err := leaf.Issue()
	require.NoError(t, err)
	secret := i.secret(t)
	secret.Data = map[string][]byte{"ca.crt": ca.Cert, "ca.key": ca.Key, "tls.crt": issued.Cert, "tls.key": issued.Key}
	_, err = i.Client.CoreV1().Secrets(namespace).Update(t.Context(), secret, metav1.UpdateOptions{})
	require.NoError(t, err)
	return issued
}

func (i *install) awaitReplaced(t *testing.T, key string, old []byte) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) { assert.NotEqual(t, old, i.secret(t).Data[key]) })
}

// awaitServing waits until every replica serves the Secret's leaf, and the bundle trusts it.
func (i *install) awaitServing(t *testing.T, replicas []replica) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) {
		want, bundle := i.secret(t).Data["tls.crt"], i.bundle(t)
		for _, r := range replicas {
			served, err := r.Served(loopback, bundle)
			require.NoError(t, err)
			assert.Equal(t, string(want), string(served))
		}
	})
}
