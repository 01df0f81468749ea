package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodewake/nodewake/test/rig"
)

// chartRelease is the chart as the release nodewake, in the namespace nodewake.
type chartRelease struct {
	*rig.Cluster
	account *rig.AWS
}

func TestChart(t *testing.T) {
	t.Parallel()
	release := chartRelease{
		Cluster: rig.NewCluster(t, rig.ClusterOptions{Scheduler: true, ControllerManager: true}),
		account: newAWS(t, rig.NodeGroup{Name: "gpu", InstanceTypes: []string{"g5.xlarge"}, Labels: map[string]string{"usage": "gpu"}}),
	}
	// The GPU node has no taint and the most room, so only the chart keeps pods off it.
	release.Node(t, rig.Node{
		Name: "gpu", Labels: map[string]string{"k8s.amazonaws.com/accelerator": "a10g"}, Capacity: rig.Resources{"cpu": "96"},
	})
	for _, zone := range []string{"a", "b"} {
		release.Node(t, rig.Node{
			Name: "system-" + zone, Labels: map[string]string{corev1.LabelTopologyZone: zone},
			Taints: []corev1.Taint{{Key: "CriticalAddonsOnly", Value: "true", Effect: corev1.TaintEffectNoSchedule}},
		})
	}
	require.NoError(t, release.Apply(t.Context(),
		`{apiVersion: v1, kind: Namespace, metadata: {name: nodewake, labels: {pod-security.kubernetes.io/enforce: restricted}}}`))
	release.upgrade(t, `{autoscaler: {enabled: true}, provision: {enabled: true}, config: {pools: [
  {name: gpu, match: [{resources: [nvidia.com/gpu]}], nodeSelector: {usage: gpu}},
  {name: batch, nodeSelector: {usage: batch}, provision: {from: gpu, instanceFamily: m5, maxNodesPerGroup: 2}}]}}`)

	t.Run("pods meet the restricted level and spread over the system nodes", release.testPlacement)
	t.Run("each identity has only its own rights", release.testRights)
	t.Run("the commands run as deployed and feed the alerts", release.testCommands)
	t.Run("cert-manager mode may write its own objects", release.testCertManagerRights)
	t.Run("the host's network is all that hostNetwork asks for", release.testHostNetwork)
	t.Run("failing closed lets the webhook create dry-run pods only", release.testDryRunOnly)
	t.Run("uninstalling leaves nothing that affects pods", release.testUninstall)
	t.Run("the plain YAML applies", func(t *testing.T) {
		release.kubectl(t, "apply", "--validate=strict", "--warnings-as-errors",
			"--filename", filepath.Join(rig.Root(), "manifests", "nodewake.yaml"))
	})
}

func (r chartRelease) upgrade(t *testing.T, values string) {
	t.Helper()
	_, err := r.Helm(t.Context(), "upgrade", "--install", "nodewake", filepath.Join(rig.Root(), "manifests", "chart"),
		"--namespace=nodewake", "--create-namespace",
		"--set", "cluster="+r.account.Cluster, "--set", "region="+rig.Region, "--values", rig.WriteFile(t, "values.yaml", values))
	rig.Check(t, err)
}

func (r chartRelease) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return rig.Output(t, rig.Command{Program: "kubectl", Args: append(args, "--namespace=nodewake"), Kubeconfig: r.Kubeconfig})
}

func (r chartRelease) podSpec(t *testing.T, component string) corev1.PodSpec {
	t.Helper()
	deployment, err := r.Client.AppsV1().Deployments("nodewake").Get(t.Context(), "nodewake-"+component, metav1.GetOptions{})
	require.NoError(t, err)
	return deployment.Spec.Template.Spec
}

// command is a component with its Deployment's arguments, config and identity.
func (r chartRelease) command(t *testing.T, component string, more ...string) rig.Command {
	t.Helper()
	spec := r.podSpec(t, component)
	kubeconfig, err := r.KubeconfigFor(t.Context(), "nodewake", spec.ServiceAccountName)
	require.NoError(t, err)
	config := rig.WriteFile(t, "config.yaml",
		r.kubectl(t, "get", "configmap", spec.Volumes[0].ConfigMap.Name, `--output=jsonpath={.data.config\.yaml}`))
	onThisHost := []string{"--config", config, "--metrics-listen", rig.FreeAddress()}
	return rig.Command{Args: slices.Concat(spec.Containers[0].Args, onThisHost, more), Kubeconfig: kubeconfig, AWS: r.account}
}

func (r chartRelease) testPlacement(t *testing.T) {
	ctx := t.Context()
	rig.Eventually(t, func(t *assert.CollectT) {
		pods, err := r.Client.CoreV1().Pods("nodewake").List(ctx, metav1.ListOptions{})
		require.NoError(t, err)
		require.Len(t, pods.Items, 5)
		var webhookNodes []string
		for _, pod := range pods.Items {
			assert.Contains(t, pod.Spec.NodeName, "system-", pod.Name)
			if pod.Labels["app.kubernetes.io/component"] == "webhook" {
				webhookNodes = append(webhookNodes, pod.Spec.NodeName)
			}
		}
		assert.ElementsMatch(t, []string{"system-a", "system-b"}, webhookNodes)
	})
}

func (r chartRelease) testRights(t *testing.T) {
	const registration = "admissionregistration.k8s.io"
	type access = authorizationv1.ResourceAttributes
	for _, tc := range []struct {
		who     []string
		attempt access
	}{
		{[]string{"webhook"}, access{Verb: "update", Group: registration, Resource: "mutatingwebhookconfigurations", Name: "nodewake"}},
		{nil, access{Verb: "update", Group: registration, Resource: "mutatingwebhookconfigurations", Name: "another"}},
		{nil, access{Verb: "create", Group: registration, Resource: "mutatingwebhookconfigurations"}},
		{[]string{"webhook"}, access{Verb: "watch", Resource: "secrets", Namespace: "nodewake", Name: "nodewake-tls"}},
		{nil, access{Verb: "list", Resource: "secrets", Namespace: "nodewake"}},
		{[]string{"webhook", "sync"}, access{Verb: "patch", Resource: "pods", Namespace: "default"}},
		{[]string{"sync"}, access{Verb: "create", Resource: "pods", Namespace: "nodewake"}},
		{nil, access{Verb: "create", Resource: "pods", Namespace: "default"}},
		{nil, access{Verb: "create", Resource: "pods", Subresource: "binding", Namespace: "nodewake"}},
		{nil, access{Verb: "patch", Resource: "pods", Subresource: "status", Namespace: "default"}},
		{nil, access{Verb: "patch", Group: "batch", Resource: "jobs", Namespace: "nodewake"}},
		{[]string{"sync"}, access{Verb: "delete", Resource: "pods", Namespace: "default"}},
		{[]string{"sync"}, access{Verb: "update", Resource: "configmaps", Namespace: "nodewake", Name: "nodewake-inventory"}},
		{nil, access{Verb: "update", Resource: "configmaps", Namespace: "nodewake", Name: "nodewake-config"}},
		{nil, access{Verb: "update", Resource: "configmaps", Namespace: "kube-system", Name: "aws-auth"}},
		{[]string{"provision"}, access{Verb: "update", Resource: "configmaps", Namespace: "nodewake", Name: "nodewake-provision"}},
		{[]string{"sync", "autoscaler"}, access{Verb: "create", Resource: "events", Namespace: "default"}},
		{[]string{"autoscaler"}, access{Verb: "update", Resource: "nodes"}},
		{[]string{"autoscaler"}, access{
			Verb: "update", Group: "coordination.k8s.io", Resource: "leases", Namespace: "kube-system", Name: "cluster-autoscaler",
		}},
	} {
		var allowed []string
		for _, component := range []string{"webhook", "sync", "provision", "autoscaler"} {
			review, err := r.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{
					User: "system:serviceaccount:nodewake:nodewake-" + component, ResourceAttributes: &tc.attempt,
				},
			}, metav1.CreateOptions{})
			require.NoError(t, err)
			if review.Status.Allowed {
				allowed = append(allowed, component)
			}
		}
		assert.Equal(t, tc.who, allowed, "%+v", tc.attempt)
	}
}

func (r chartRelease) testCommands(t *testing.T) {
	ctx, address := t.Context(), rig.FreeAddress()
	syncer, provisioner := rig.Start(t, r.command(t, "sync")), rig.Start(t, r.command(t, "provision"))
	webhook := rig.Start(t, r.command(t, "webhook", "--listen", address, "--url", "https://"+address+"/mutate"))
	gpuPod := rig.Pod("default", "train", rig.Resources{"nvidia.com/gpu": "1"})
	routedTo := func(t require.TestingT) string {
		stored, err := r.Client.CoreV1().Pods("default").Create(ctx, gpuPod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(t, err)
		return stored.Annotations["nodewake.io/routed-to"]
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, "gpu", routedTo(t))
		inventory, _ := webhook.Metric("nodewake_inventory_timestamp_seconds")
		assert.Positive(t, inventory)
		synced, _ := syncer.Metric("nodewake_sync_last_success_timestamp_seconds")
		assert.Positive(t, synced)
		healthy, _ := syncer.Metric("nodewake_wake_pool_healthy_groups")
		assert.Positive(t, healthy)
		provisioned, _ := provisioner.Metric("nodewake_provision_actions_total", `action="create"`)
		assert.Positive(t, provisioned)
	})

	var exposed string
	for _, daemon := range []*rig.Daemon{syncer, provisioner, webhook} {
		assert.NotContains(t, daemon.Logs(), "forbidden")
		metrics, err := daemon.Get("/metrics")
		require.NoError(t, err)
		exposed += metrics
	}
	alerts, err := os.ReadFile(filepath.Join(rig.Root(), "manifests", "chart", "files", "alerts.yaml"))
	require.NoError(t, err)
	// These have no series before their first event.
	unseen := []string{
		"nodewake_pods_caught_up_total", "nodewake_wake_failed_launches_total",
		"nodewake_wake_launch_seconds", "nodewake_wake_node_seconds_bucket",
	}
	for _, name := range regexp.MustCompile(`nodewake_\w+`).FindAllString(string(alerts), -1) {
		assert.True(t, strings.Contains(exposed, "\n"+name) || slices.Contains(unseen, name), "an alert reads %s, which nothing exposes", name)
	}

	webhook.Kill()
	assert.Empty(t, routedTo(t))
	metrics := r.kubectl(t, "get", "--raw=/metrics")
	watched := regexp.MustCompile(`(apiserver_\w+_fail_open_count)\{name=~"([^"]+)"`).FindStringSubmatch(string(alerts))
	assert.True(t, regexp.MustCompile(watched[1]+`\{name="`+watched[2]+`"`).MatchString(metrics),
		"the API server does not report %s", watched[0])
}

func (r chartRelease) testCertManagerRights(t *testing.T) {
	ctx := t.Context()
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager").Output()
	require.NoError(t, err)
	crds := filepath.Join(strings.TrimSpace(string(module)), "deploy", "crds")
	r.kubectl(t, "create", "--filename", crds)

	for _, tc := range []struct{ values, issuers string }{
		{"webhook: {certs: cert-manager}", "nodewake-ca nodewake-selfsigned"},
		{"webhook: {certs: cert-manager, issuer: {name: vault, kind: ClusterIssuer}}", "vault nodewake-selfsigned"},
	} {
		r.upgrade(t, tc.values)
		webhook := rig.LaunchDaemon(t, r.command(t, "webhook", "--listen", rig.FreeAddress(), "--url", "https://"+rig.FreeAddress()))
		rig.Eventually(t, func(t *assert.CollectT) {
			issuers, err := r.Kubectl(ctx, "get", "certificates", "--namespace=nodewake", "--output=jsonpath={.items[*].spec.issuerRef.name}")
			require.NoError(t, err)
			assert.Equal(t, tc.issuers, issuers)
		})
		webhook.Kill()
	}
}

func (r chartRelease) testHostNetwork(t *testing.T) {
	r.upgrade(t, "webhook: {hostNetwork: true, port: 10261, metricsPort: 10262}")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "webhook"}, Spec: r.podSpec(t, "webhook")}
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	_, err := r.Client.CoreV1().Pods("nodewake").Create(t.Context(), pod, dryRun)
	require.Error(t, err)
	assert.Regexp(t, `"restricted:latest": host namespaces \(hostNetwork=true\), hostPort \([^)]*10261, 10262\)$`, err.Error())
	_, err = r.Client.CoreV1().Pods("default").Create(t.Context(), pod, dryRun)
	assert.NoError(t, err)
}

func (r chartRelease) testDryRunOnly(t *testing.T) {
	r.upgrade(t, `config: {pools: [{name: gpu, match: [{resources: [nvidia.com/gpu]}], nodeSelector: {usage: gpu}, failurePolicy: Fail}]}`)
	asWebhook := *r.Config
	asWebhook.Impersonate.UserName = "system:serviceaccount:nodewake:nodewake-webhook"
	pods, ctx := kubernetes.NewForConfigOrDie(&asWebhook).CoreV1().Pods("nodewake"), t.Context()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "impostor-"}, Spec: r.podSpec(t, "sync")}
	rig.Eventually(t, func(t *assert.CollectT) {
		_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
		assert.ErrorContains(t, err, "only as a dry run")
	})
	_, err := pods.Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	assert.NoError(t, err)
}

func (r chartRelease) testUninstall(t *testing.T) {
	const kinds = "mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings," +
		"clusterroles,clusterrolebindings,roles,deployments,services,poddisruptionbudgets,secrets,priorityclasses"
	_, err := r.Helm(t.Context(), "uninstall", "nodewake", "--namespace=nodewake")
	require.NoError(t, err)
	ctx := t.Context()
	rig.Eventually(t, func(t *assert.CollectT) {
		left, err := r.Kubectl(ctx, "get", kinds, "--all-namespaces", "--output=name")
		require.NoError(t, err)
		assert.Empty(t, regexp.MustCompile(`.*nodewake.*`).FindAllString(left, -1))
	})
}
