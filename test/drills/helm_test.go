package drills

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

func TestHelmLifecycle(t *testing.T) {
	t.Parallel()
	gpu := pool("gpu", "verify: false", "failurePolicy: Fail")
	i := newInstall(t, rig.ClusterOptions{ControllerManager: true}, gpu)

	assert.Empty(t, i.registration(t).Webhooks, "an install blocks no pod before a replica runs")
	replicas := i.startWebhooks(t, 2)
	awaitInStep(t, replicas...)

	t.Run("an upgrade and a rollback keep the registration", func(t *testing.T) {
		// With no replica to repair it, what remains is what helm left.
		i.kill(replicas...)
		before := i.registration(t)
		i.helmUpgrade(t, "log: {level: debug}", gpu)
		_, err := i.Helm(t.Context(), "rollback", release, "--namespace", namespace)
		require.NoError(t, err)

		after := i.registration(t)
		assert.Equal(t, before.Webhooks, after.Webhooks)
		assert.Equal(t, before.Annotations, after.Annotations)
	})

	t.Run("an uninstall leaves nothing", func(t *testing.T) {
		// A replica that lingers must bring nothing back.
		lingering := i.startWebhooks(t, 1)[0]
		i.awaitRouting(t, "gpu")
		i.denialsExpected = true // Its roles go too.
		_, err := i.Helm(t.Context(), "uninstall", release, "--namespace", namespace)
		require.NoError(t, err)

		ctx := t.Context()
		rig.Eventually(t, func(t *assert.CollectT) {
			left, err := i.Kubectl(ctx, "get", "--namespace", namespace, "--output=name",
				"mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings,secrets")
			require.NoError(t, err)
			assert.Empty(t, left)
		})
		i.kill(lingering)
		pod, err := i.CreatePod(ctx, podFor("gpu"))
		require.NoError(t, err)
		assert.False(t, tolerates(pod, "gpu"))
		assert.Empty(t, pod.Annotations)
	})
}
