package drills

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/rig"
)

const (
	release   = "nodewake"
	namespace = "nodewake"
)

// install is a cluster with the chart in it. With no kubelet, it plays that part itself.
type install struct {
	*rig.Cluster
	service *service
	aws     *rig.AWS
	// denialsExpected is set once a denial no longer says anything about the chart's roles.
	denialsExpected bool
}

// replica is a running pod of the chart.
type replica struct {
	*rig.Daemon
	configFile string
}

func newInstall(t *testing.T, options rig.ClusterOptions, pools ...string) *install {
	i := &install{Cluster: rig.NewCluster(t, options), service: newService(t)}
	_, err := i.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	i.helmUpgrade(t, "", pools...)
	return i
}

// helmUpgrade installs or upgrades the release, with further values in YAML.
func (i *install) helmUpgrade(t *testing.T, values string, pools ...string) {
	t.Helper()
	values += "\nconfig: {pools: [" + strings.Join(pools, ", ") + "]}"
	_, err := i.Helm(t.Context(), "upgrade", "--install", release, filepath.Join(rig.Root(), "manifests", "chart"),
		"--namespace", namespace, "--set", "cluster=drills", "--set", "region="+rig.Region,
		"--values", rig.WriteFile(t, "values.yaml", values))
	rig.Check(t, err)
}

// launch runs a component with the arguments and the identity that its Deployment gives
// it. Only the config's path and the addresses differ.
func (i *install) launch(t *testing.T, component string, extraArgs ...string) replica {
	t.Helper()
	deployment, err := i.Client.AppsV1().Deployments(namespace).Get(t.Context(), release+"-"+component, metav1.GetOptions{})
	require.NoError(t, err)
	pod := deployment.Spec.Template.Spec
	kubeconfig, err := i.KubeconfigFor(t.Context(), namespace, pod.ServiceAccountName)
	require.NoError(t, err)

	r := replica{configFile: filepath.Join(t.TempDir(), "config.yaml")}
	i.mountConfig(t, r)
	args := slices.DeleteFunc(pod.Containers[0].Args, func(arg string) bool {
		flag, _, _ := strings.Cut(arg, "=")
		return slices.Contains([]string{"--config", "--listen", "--metrics-listen"}, flag)
	})
	args = slices.Concat(args, []string{"--config=" + r.configFile}, extraArgs)
	r.Daemon = rig.LaunchDaemon(t, rig.Command{Args: args, Kubeconfig: kubeconfig, AWS: i.aws})
	t.Cleanup(func() {
		if !i.denialsExpected {
			assertNotDenied(t, r)
		}
	})
	return r
}

func assertNotDenied(t *testing.T, replicas ...replica) {
	t.Helper()
	for _, r := range replicas {
		assert.NotContains(t, r.Logs(), "is forbidden: User", "the chart grants too little")
	}
}

// mountConfig hands a replica the ConfigMap as it is now.
func (i *install) mountConfig(t *testing.T, r replica) {
	t.Helper()
	configMap, err := i.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), release+"-config", metav1.GetOptions{})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(r.configFile+".new", []byte(configMap.Data["config.yaml"]), 0o600))
	require.NoError(t, os.Rename(r.configFile+".new", r.configFile))
}

// startWebhooks starts replicas together, and puts each behind the Service once it is ready.
func (i *install) startWebhooks(t *testing.T, count int) []replica {
	t.Helper()
	replicas := make([]replica, count)
	for n := range replicas {
		replicas[n] = i.launch(t, "webhook", "--url="+i.service.url())
	}
	for _, r := range replicas {
		require.NoError(t, r.AwaitReady(t.Context()))
		i.service.add(r.Daemon)
	}
	return replicas
}

// kill ends replicas with no warning.
func (i *install) kill(replicas ...replica) {
	for _, r := range replicas {
		r.Kill()
		i.service.remove(r.Daemon)
	}
}

func (i *install) registration(t require.TestingT) *admissionv1.MutatingWebhookConfiguration {
	live, err := i.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(context.Background(), release, metav1.GetOptions{})
	require.NoError(t, err)
	return live
}

func awaitInStep(t *testing.T, replicas ...replica) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) {
		for _, r := range replicas {
			assert.Equal(t, 1.0, metric(t, r, "nodewake_registration_in_step"))
		}
	})
}

func metric(t require.TestingT, r replica, name string, labels ...string) float64 {
	value, err := r.Metric(name, labels...)
	require.NoError(t, err)
	return value
}

// report prints a figure. No drill fails on one, since the machine may be loaded.
func report(t *testing.T, what string, since time.Time) {
	t.Helper()
	t.Logf("%s: %s", what, time.Since(since).Round(100*time.Millisecond))
}
