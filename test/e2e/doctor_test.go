package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/doctor"
	"github.com/nodewake/nodewake/test/rig"
)

func diagnose(t *testing.T, command rig.Command) (findings doctor.Report, result rig.Result) {
	t.Helper()
	command.Args = append(slices.Clip(command.Args), "-o", "json")
	result = rig.Run(t, command)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &findings), result.Stderr)
	return findings, result
}

func findingsOf(findings doctor.Report, check string) doctor.Report {
	return slices.DeleteFunc(slices.Clone(findings), func(f doctor.Finding) bool { return f.Check != check })
}

// alarms lists the errors and warnings as "severity check subject".
func alarms(findings doctor.Report) []string {
	var found []string
	for _, f := range findings {
		if f.Severity != doctor.Info {
			found = append(found, string(f.Severity)+" "+f.Check+" "+f.Subject)
		}
	}
	return found
}

// doctorSite is a healthy cluster with the chart, and a user who has the rights that the manual lists.
type doctorSite struct {
	site

	release    chartRelease
	webhook    *rig.Daemon
	kubeconfig string
	system     []*corev1.Node
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	gpu, system := gpuNodeGroup("gpu", "g5.xlarge"), map[string]string{"usage": "system"}
	gpu.Labels["k8s.amazonaws.com/accelerator"] = "a10g"
	d := &doctorSite{site: site{
		aws:     newAWS(t, gpu, rig.NodeGroup{Name: "system", Labels: system, Taints: []corev1.Taint{onlyForAddons}}),
		cluster: rig.NewCluster(t, rig.ClusterOptions{}),
	}}
	for range 2 {
		d.system = append(d.system, d.join(t, "system", rig.Node{
			Labels: system, Taints: []corev1.Taint{onlyForAddons}, Capacity: rig.Resources{"cpu": "1930m", "memory": "7Gi", "pods": "29"},
		}))
	}
	require.NoError(t, d.cluster.Apply(t.Context(), `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nvidia-device-plugin, namespace: kube-system}
spec:
  selector: {matchLabels: {app: plugin}}
  template:
    metadata: {labels: {app: plugin}}
    spec:
      tolerations: [{operator: Exists}]
      containers: [{name: plugin, image: example.invalid/plugin}]`))
	d.release = chartRelease{d.cluster, d.aws}
	d.release.upgrade(t, "autoscaler: {enabled: true}\nconfig:"+strings.ReplaceAll(pinningPools, "\n", "\n  "))
	d.grantDocumentedRights(t)

	findings, result := diagnose(t, d.doctor())
	assert.Equal(t, 1, result.ExitCode)
	assert.Equal(t, []string{"error webhook nodewake", "warning tags-drift gpu", "warning tags-drift system"}, alarms(findings),
		"nothing runs yet")

	address := rig.FreeAddress()
	rig.Output(t, d.release.command(t, "sync", "--once"))
	d.webhook = rig.Start(t, d.release.command(t, "webhook", "--listen", address, "--url", "https://"+address+"/mutate"))
	rig.Eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, "gpu", d.preview(t, rig.Pod("default", "train", rig.Resources{"nvidia.com/gpu": "1"})).Spec.NodeSelector["usage"])
	})

	t.Run("a healthy install raises no alarm", d.testHealthy)
	t.Run("a check that lacks a right says so", d.testMissingRights)
	t.Run("faults are found", d.testFaults)
	t.Run("a hand-made registration is found", d.testHandMade)
}

func (d *doctorSite) grantDocumentedRights(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "doctor.md"))
	require.NoError(t, err)
	require.NoError(t, d.cluster.Apply(t.Context(), string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(manual)[1])))
	d.release.kubectl(t, "create", "serviceaccount", "doctor")
	d.release.kubectl(t, "create", "clusterrolebinding", "doctor", "--clusterrole=nodewake-doctor", "--serviceaccount=nodewake:doctor")
	d.release.kubectl(t, "create", "rolebinding", "doctor", "--role=nodewake-doctor", "--serviceaccount=nodewake:doctor")
	d.kubeconfig, err = d.cluster.KubeconfigFor(t.Context(), "nodewake", "doctor")
	require.NoError(t, err)
}

// doctor names no cluster, config or registration: the install says which they are.
func (d *doctorSite) doctor(args ...string) rig.Command {
	return rig.Command{Args: append([]string{"doctor"}, args...), AWS: d.aws, Kubeconfig: d.kubeconfig}
}

func (d *doctorSite) testHealthy(t *testing.T) {
	d.aws.ResetCalls()
	findings, result := diagnose(t, d.doctor())
	assert.Zero(t, result.ExitCode)
	require.Len(t, findings, 1, result.Stdout)
	assert.Contains(t, findings[0].Message, "With one of 2 m5.large nodes lost, the system pods still fit")
	assert.Empty(t, d.aws.Writes())
	pods, err := d.cluster.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, pods.Items)

	noPools := rig.WriteFile(t, "none.yaml", "pools: []")
	assert.JSONEq(t, "[]", rig.Output(t, d.doctor("-o", "json", "--cluster", d.aws.Cluster, "--config", noPools)))
}

func (d *doctorSite) testMissingRights(t *testing.T) {
	for action, check := range map[string]string{
		"autoscaling:DescribeScalingActivities": "launch", "eks:DescribeCluster": "autoscaler",
		"ec2:DescribeInstanceTypes": "mixed-instance-types", "eks:DescribeNodegroup": "pool-without-group", "eks:ListNodegroups": "tags-drift",
	} {
		allow := d.aws.Inject(rig.Fault{Action: action, Failure: rig.Denied})
		findings, result := diagnose(t, d.doctor())
		allow()
		assert.Zero(t, result.ExitCode, result.Stdout)
		if lacking := findingsOf(findings, check); assert.Len(t, lacking, 1, action) {
			assert.Contains(t, lacking[0].Message, action)
			assert.Contains(t, lacking[0].Fix, "nodewake iam-policy --for doctor")
		}
		assert.Len(t, findingsOf(findings, "system-pool"), 1, "the rest go on")
	}

	nobody := d.doctor("--cluster", d.aws.Cluster)
	d.release.kubectl(t, "create", "serviceaccount", "nobody")
	var err error
	nobody.Kubeconfig, err = d.cluster.KubeconfigFor(t.Context(), "nodewake", "nobody")
	require.NoError(t, err)
	findings, result := diagnose(t, nobody)
	assert.Zero(t, result.ExitCode, result.Stdout)
	assert.Contains(t, findingsOf(findings, "autoscaler")[0].Message, `cannot list resource "deployments"`)
	assert.Contains(t, findingsOf(findings, "webhook")[0].Message, `cannot list resource "mutatingwebhookconfigurations"`)

	silence := d.aws.Inject(rig.Fault{Latency: rig.Patience})
	defer silence()
	findings, _ = diagnose(t, d.doctor("--timeout", "5s"))
	assert.Contains(t, findingsOf(findings, "tags-drift")[0].Message, "Not fully checked")
}

func (d *doctorSite) testFaults(t *testing.T) {
	ctx := t.Context()
	require.NoError(t, d.aws.CreateNodeGroup(ctx, rig.NodeGroup{
		Name: "mixed", InstanceTypes: []string{"m5.large", "m5.2xlarge"}, Zones: []string{"us-east-1a", "us-east-1b"},
	}))
	require.NoError(t, d.aws.SetStatus("mixed", ekstypes.NodegroupStatusDegraded,
		ekstypes.Issue{Code: "Ec2SubnetNotFound", Message: new("The subnet is gone.")}))
	require.NoError(t, d.aws.PutTags(ctx, "gpu", map[string]string{autoscaler.TemplatePrefix + "labels/team": "ml"}))
	require.NoError(t, d.aws.DeleteTags(ctx, "system", "k8s.io/cluster-autoscaler/enabled"))
	d.release.upgrade(t, "autoscaler: {enabled: true, image: {tag: v1.33.0}}\nconfig:"+strings.ReplaceAll(pinningPools+`
  - {name: batch, nodeSelector: {usage: batch}}`, "\n", "\n  "))
	for _, node := range d.system {
		pod := rig.Pod("kube-system", "dns-"+node.Name, rig.Resources{"cpu": "1200m"})
		pod.Spec.NodeName = node.Name
		d.create(t, pod)
	}
	stray := rig.Pod("default", "shell", nil)
	migOnly := rig.Node{Taints: []corev1.Taint{dedicatedToGPUs}, Capacity: rig.Resources{"nvidia.com/mig-1g.10gb": "7"}}
	stray.Spec.NodeName = d.join(t, "gpu", migOnly).Name
	d.create(t, stray)
	require.NoError(t, d.aws.RecordLaunch("gpu", "You have requested more vCPU capacity than your limit of 0 allows."))
	d.webhook.Kill()
	d.create(t, rig.Pod("default", "train", rig.Resources{"nvidia.com/gpu": "1"}))

	findings, result := diagnose(t, d.doctor())
	assert.Equal(t, 1, result.ExitCode)
	assert.Equal(t, []string{
		"error not-discoverable system", "error launch gpu", "error launch mixed",
		"error pool-without-group batch", "error gpu-group gpu", "error webhook nodewake",
		"warning tags-drift gpu", "warning tags-drift mixed", "warning stale-tag gpu", "warning mixed-instance-types mixed",
		"warning system-pool system", "warning scale-down-blocked gpu", "warning autoscaler nodewake-autoscaler", "warning webhook gpu",
	}, alarms(findings))
	assert.Contains(t, findingsOf(findings, "system-pool")[0].Fix, "2 m5.xlarge")
	assert.Len(t, findingsOf(findings, "multi-zone-group"), 1)

	// Each check reads less when it runs alone, and must still find the same. Messages hold ages, so they may differ.
	for _, name := range doctor.Names() {
		alone, _ := diagnose(t, d.doctor("--check", name))
		assert.Equal(t, alarms(findingsOf(findings, name)), alarms(alone), name)
		assert.Len(t, alone, len(findingsOf(findings, name)), name)
	}

	table := rig.Run(t, d.doctor()).Stdout
	assert.Contains(t, table, "6 errors, 8 warnings, 1 info.")
	assert.NotRegexp(t, `(?m)^.{81}`, table)
}

func (d *doctorSite) testHandMade(t *testing.T) {
	d.release.kubectl(t, "delete", "mutatingwebhookconfiguration", "nodewake")
	admin := d.site
	admin.config = pinningPools
	webhookFindings := func(args ...string) doctor.Report {
		findings, _ := diagnose(t, admin.command(t, append([]string{"doctor"}, args...)...))
		return findingsOf(findings, "webhook")
	}
	assert.Equal(t, []string{"warning webhook nodewake"}, alarms(webhookFindings()))

	server := admin.serve(t, d.cluster.Namespace(t, nil))
	assert.Empty(t, webhookFindings())
	assert.Equal(t, []string{"error webhook other"}, alarms(webhookFindings("--webhook-configuration", "other")))
	server.Kill()
	if down := webhookFindings(); assert.Len(t, down, 1) {
		assert.Equal(t, doctor.Error, down[0].Severity)
	}
}

func TestDoctorKeepsToItsPolicy(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, rig.NodeGroup{Name: "system", Labels: map[string]string{"usage": "system"}}), config: "sync: {selfManaged: true}"}
	require.NoError(t, s.aws.CreateSelfManagedGroup(t.Context(), rig.SelfManagedGroup{Name: "templated"}))
	require.NoError(t, s.aws.CreateSelfManagedGroup(t.Context(), rig.SelfManagedGroup{Name: "classic", LaunchConfiguration: true}))

	findings, result := diagnose(t, s.command(t, "doctor"))
	assert.Zero(t, result.ExitCode, result.Stdout)
	assert.Contains(t, findingsOf(findings, "autoscaler")[0].Message, "no Kubernetes cluster is configured")
	rig.Output(t, s.command(t, "init"))
	policy := printedPolicy(t, s.aws, "doctor", "--config", rig.WriteFile(t, "config.yaml", s.config))
	assert.ElementsMatch(t, []string{"ec2:DescribeSecurityGroups", "ec2:DescribeSubnets"}, assertPolicyAllowsCalls(t, policy, s.aws),
		"only an unreachable webhook and pools that provision need more")
}

func TestDoctorFailsWhenItCanCheckNothing(t *testing.T) {
	t.Parallel()
	account := newAWS(t)
	account.Inject(rig.Fault{Action: "eks:ListNodegroups", Failure: rig.Denied})
	for _, tc := range []struct {
		args string
		code int
		says string
	}{
		{"", 2, "--cluster"},
		{"--cluster " + account.Cluster + " --timeout 0", 2, "--timeout"},
		{"--cluster " + account.Cluster + " --kubeconfig missing", 2, "kubeconfig"},
		{"--cluster " + account.Cluster + " --skip gpu", 2, `no check "gpu"; the checks are tags-drift, `},
		{"--cluster typo", 1, `no EKS cluster "typo"`},
		{"--cluster " + account.Cluster, 1, "neither the node groups nor the nodes"},
	} {
		result := rig.Run(t, rig.Command{Args: strings.Fields("doctor " + tc.args), AWS: account})
		assert.Equal(t, tc.code, result.ExitCode, tc.args)
		assert.Contains(t, result.Stderr, tc.says, tc.args)
	}
}

func TestDoctorFindsAPoolThatCannotBeProvisioned(t *testing.T) {
	t.Parallel()
	s := site{
		aws:    newAWS(t, rig.NodeGroup{Name: "base", LaunchTemplate: &rig.LaunchTemplate{InstanceType: "m5.large"}}),
		config: "pools: [{name: p, nodeSelector: {a: b}, provision: {from: base, maxNodesPerGroup: 1}}]",
	}
	result := rig.Run(t, s.command(t, "doctor", "-o", "json"))
	assert.Equal(t, 1, result.ExitCode)
	assert.Contains(t, result.Stdout, "its launch template fixes the instance type")
}
