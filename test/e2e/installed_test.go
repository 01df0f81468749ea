package e2e

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/rig"
)

func TestTheInstalledConfigGuardsEveryCommand(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, rig.NodeGroup{Name: "a"}), cluster: rig.NewCluster(t, rig.ClusterOptions{})}
	install := func(t *testing.T, config string) {
		t.Helper()
		s.install(t, "default", config)
		t.Cleanup(func() {
			_, err := s.cluster.Kubectl(context.Background(), "delete", "configmap", "nodewake-config", "--namespace=default")
			assert.NoError(t, err)
		})
	}
	refused := func(t *testing.T, args string, causes ...string) {
		t.Helper()
		withConfig := s
		withConfig.config = pinningPools
		s.aws.ResetCalls()
		result := rig.Run(t, withConfig.command(t, strings.Fields(args)...))
		assert.Equal(t, 2, result.ExitCode, "%s: %s", args, result.Stderr)
		for _, cause := range causes {
			assert.Contains(t, result.Stderr, cause, args)
		}
		assert.Empty(t, s.aws.Calls("*"), args)
	}
	commands := []string{
		"sync --once", "sync --once --namespace elsewhere", "sync --remove", "sync --forget a", "sync --namespace default",
		"provision --once --namespace default", "provision --namespace default", "doctor",
	}

	t.Run("a kube context of another cluster is refused", func(t *testing.T) {
		install(t, "cluster: staging")
		for _, args := range commands {
			refused(t, args, `"staging"`, `"`+s.aws.Cluster+`"`)
		}
	})

	t.Run("a malformed config is refused", func(t *testing.T) {
		install(t, "sync: {learnLables: [rack]}")
		for _, args := range commands {
			refused(t, args, "default/nodewake-config", "learnLables")
		}
	})

	t.Run("a pass that may have another config keeps what was learned", func(t *testing.T) {
		install(t, "sync: {learnLabels: [rack]}")
		node := s.join(t, "a", rig.Node{Labels: map[string]string{"rack": "7"}})
		s.sync(t)
		s.empty(t, "a", node)

		otherConfig := s
		otherConfig.config = pinningPools
		otherConfig.sync(t)
		assert.Contains(t, s.templateTags(t, "a"), "label/rack", "after a pass with another config")

		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "nobody"}}
		_, err := s.cluster.Client.CoreV1().ServiceAccounts("default").Create(t.Context(), account, metav1.CreateOptions{})
		require.NoError(t, err)
		for _, pass := range []string{"--once", "--remove"} {
			forbidden := s.command(t, "sync", pass)
			forbidden.Kubeconfig, err = s.cluster.KubeconfigFor(t.Context(), "default", account.Name)
			require.NoError(t, err)
			assert.Contains(t, rig.Run(t, forbidden).Stderr, "cannot check the kube context", pass)
			assert.Contains(t, s.templateTags(t, "a"), "label/rack", "after %s with no right to read the config", pass)
		}

		rig.Output(t, s.command(t, "sync", "--remove"))
		assert.Empty(t, s.templateTags(t, "a"))
	})
}
