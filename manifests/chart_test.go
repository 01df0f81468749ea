package manifests

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/test/rig"
)

var update = flag.Bool("update", false, "write the generated files")

func TestMain(m *testing.M) {
	defer rig.Cleanup()
	m.Run()
}

func assertCurrent(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
	}
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, want, string(got), "%s is out of date: run `make manifests`", path)
}

// template is `helm template` with values as YAML, over a cluster and a region.
func template(t *testing.T, values string, args ...string) rig.Command {
	t.Helper()
	return rig.Command{Program: "helm", Stdin: values, Args: append([]string{
		"template", "nodewake", "chart", "--namespace=nodewake", "--kube-version=1.34.0",
		"--values", rig.WriteFile(t, "values.yaml", "{cluster: my-cluster, region: us-east-1}"), "--values=-",
	}, args...)}
}

// find decodes one object of the rendered chart.
func find[T any](t *testing.T, rendered, kind, name string) (object T) {
	t.Helper()
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var header metav1.PartialObjectMetadata
		require.NoError(t, yaml.Unmarshal([]byte(document), &header))
		if header.Kind == kind && header.Name == name {
			require.NoError(t, yaml.Unmarshal([]byte(document), &object))
			return object
		}
	}
	require.Failf(t, "object not rendered", "%s %s", kind, name)
	return object
}

const plainHeader = `# Rendered from the chart by ` + "`make manifests`" + `. Replace my-cluster, us-east-1
# and the image before you apply it.
apiVersion: v1
kind: Namespace
metadata:
  name: nodewake
  labels:
    pod-security.kubernetes.io/enforce: restricted
`

func TestPlainYAMLIsCurrent(t *testing.T) {
	// Helm's versions differ in the blank lines that they leave.
	noise := regexp.MustCompile(`(?m)^(# Source: .*)?\n`)
	assertCurrent(t, "nodewake.yaml", plainHeader+noise.ReplaceAllString(rig.Output(t, template(t, "")), ""))
}

func TestWrongValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		`cluster: ""`:                                          "cluster",
		`region: "us-east-1 --profile=x"`:                      "region",
		`mode: dry-run`:                                        "mode",
		`webhook: {replica: 3}`:                                "replica",
		`webhook: {issuer: {name: vault}}`:                     "webhook.certs=cert-manager",
		`sync: {roleArn: nodewake-sync}`:                       "roleArn",
		`config: {pools: [{name: a, selector: {}}]}`:           "selector",
		`config: {pools: [{nodeSelector: {gpu: yes}}]}`:        "nodeSelector",
		`{provision: {enabled: true}, sync: {enabled: false}}`: "needs sync.enabled",
		`config: {mode: audit}`:                                `config.mode is "audit"`,
		`config: {cluster: other}`:                             `config.cluster is "other"`,
	} {
		result := rig.Run(t, template(t, values))
		assert.NotZero(t, result.ExitCode, values)
		assert.Contains(t, result.Stderr, want, values)
	}
}

func TestConfigPassesThrough(t *testing.T) {
	t.Parallel()
	render := func(values string) *config.Config {
		file := find[corev1.ConfigMap](t, rig.Output(t, template(t, values)), "ConfigMap", "nodewake-config").Data["config.yaml"]
		parsed, err := config.Parse([]byte(file))
		require.NoError(t, err, file)
		return parsed
	}
	assert.Equal(t, config.Default().Pools, render("").Pools)
	assert.Empty(t, render("config: {pools: []}").Pools)
	assert.Equal(t, config.Audit, render("mode: audit").Mode)

	const file = `{apiVersion: nodewake.io/v1alpha1, kind: Config, cluster: my-cluster, sync: {learnLabels: [], exclude: ["*-legacy"]},
  pools: [{name: batch, verify: false, match: [{podSelector: {matchLabels: {a: "true", b: "1e3", c: "0o17", d: "2026-01-02"}}}],
    nodeSelector: {usage: batch}, tolerations: [{key: spot, operator: Exists, effect: NoExecute, tolerationSeconds: 31536000}],
    provision: {from: base, perZone: false, maxNodesPerGroup: 3, resources: {requests: {cpu: 2, memory: 8Gi}}}}]}`
	want, err := config.Parse([]byte(file))
	require.NoError(t, err)
	assert.Equal(t, want, render("config: "+file))
}

func TestOnlyANewRoleRestartsPods(t *testing.T) {
	t.Parallel()
	const role = "arn:aws:iam::123456789012:role/nodewake-sync"
	plain := rig.Output(t, template(t, ""))
	reconfigured := rig.Output(t, template(t, "{mode: audit, config: {pools: [{name: gpu, failurePolicy: Fail}]}}"))
	withRole := rig.Output(t, template(t, "sync: {roleArn: '"+role+"'}"))
	pod := func(rendered, name string) corev1.PodTemplateSpec {
		return find[appsv1.Deployment](t, rendered, "Deployment", name).Spec.Template
	}

	assert.Equal(t, pod(plain, "nodewake-webhook"), pod(reconfigured, "nodewake-webhook"))
	assert.Equal(t, pod(plain, "nodewake-sync"), pod(reconfigured, "nodewake-sync"))
	assert.NotEqual(t, pod(plain, "nodewake-sync"), pod(withRole, "nodewake-sync"))
	account := find[corev1.ServiceAccount](t, withRole, "ServiceAccount", "nodewake-sync")
	assert.Equal(t, role, account.Annotations["eks.amazonaws.com/role-arn"])
	assert.Empty(t, find[corev1.ServiceAccount](t, withRole, "ServiceAccount", "nodewake-webhook").Annotations)
}

func TestGoMemoryLimitLeavesHeadroom(t *testing.T) {
	t.Parallel()
	for limit, want := range map[string]string{
		"1000Mi": "786432000", "1.5G": "1125000000", "500000000": "375000000", `"1e9"`: "750000000", "null": "",
	} {
		rendered := rig.Output(t, template(t, "webhook: {resources: {limits: {memory: "+limit+"}}}"))
		var got string
		for _, variable := range find[appsv1.Deployment](t, rendered, "Deployment", "nodewake-webhook").Spec.Template.Spec.Containers[0].Env {
			if variable.Name == "GOMEMLIMIT" {
				got = variable.Value
			}
		}
		assert.Equal(t, want, got, limit)
	}
}

func TestAlerts(t *testing.T) {
	t.Parallel()
	rig.Output(t, rig.Command{Program: "promtool", Args: []string{"test", "rules", "testdata/alerts_test.yaml"}})

	type rule struct {
		Spec struct {
			Groups []map[string]any `json:"groups"`
		}
	}
	for values, groups := range map[string]int{"alerts: {enabled: true}": 3, "{alerts: {enabled: true}, sync: {enabled: false}}": 2} {
		spec := find[rule](t, rig.Output(t, template(t, values)), "PrometheusRule", "nodewake").Spec
		assert.Len(t, spec.Groups, groups)
		file, err := yaml.Marshal(spec)
		require.NoError(t, err)
		rig.Output(t, rig.Command{Program: "promtool", Args: []string{"check", "rules", rig.WriteFile(t, "rules.yaml", string(file))}})
	}
}

func TestServiceMonitorReachesEveryComponent(t *testing.T) {
	t.Parallel()
	rendered := rig.Output(t, template(t, "serviceMonitor: {enabled: true, labels: {release: prometheus}}"))
	service := find[corev1.Service](t, rendered, "Service", "nodewake-metrics")
	monitor := find[struct {
		Metadata metav1.ObjectMeta
		Spec     struct{ Selector metav1.LabelSelector }
	}](t, rendered, "ServiceMonitor", "nodewake")
	assert.Equal(t, "prometheus", monitor.Metadata.Labels["release"])
	assert.Equal(t, service.Labels, monitor.Spec.Selector.MatchLabels)

	for _, name := range []string{"nodewake-webhook", "nodewake-sync"} {
		pod := find[appsv1.Deployment](t, rendered, "Deployment", name).Spec.Template
		assert.Subset(t, pod.Labels, service.Spec.Selector, name)
		assert.Equal(t, service.Spec.Ports[0].TargetPort.StrVal, pod.Spec.Containers[0].Ports[0].Name, name)
	}
}
