package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/doctor"
	"github.com/nodewake/nodewake/test/rig"
)

var commandInFix = regexp.MustCompile(`: ((kubectl|aws) .*)$`)

// runFix gives a finding's command to a shell, as a user would.
func (s site) runFix(t *testing.T, finding doctor.Finding) {
	t.Helper()
	match := commandInFix.FindStringSubmatch(finding.Fix)
	require.NotNil(t, match, finding.Fix)
	program, err := rig.Tool(match[2])
	rig.Check(t, err)
	env := []string{"PATH=" + filepath.Dir(program) + ":" + os.Getenv("PATH")}
	rig.Output(t, rig.Command{Program: "sh", Args: []string{"-c", match[1]}, Env: env, AWS: s.aws, Kubeconfig: s.cluster.Kubeconfig})
}

func daemonSetYAML(name, podSpec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %[1]s, namespace: kube-system},
  spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}},
  spec: {containers: [{name: main, image: example.invalid/%[1]s}], %[2]s}}}}`, name, podSpec)
}

func TestDoctorsFixesClearTheirFindings(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	gpu, bare := gpuNodeGroup("gpu", "g5.xlarge"), gpuNodeGroup("bare", "g5.xlarge")
	gpu.Labels[autoscaler.LabelAccelerator], bare.Taints = "a10g", nil
	s := site{aws: newAWS(t, gpu), cluster: rig.NewCluster(t, rig.ClusterOptions{}), config: "pools: []"}
	require.NoError(t, s.cluster.Apply(ctx, daemonSetYAML("nvidia-device-plugin",
		`tolerations: [{operator: Exists}], nodeSelector: {feature.node.kubernetes.io/pci-10de.present: "true"}`)))
	// The syncer would run all the time.
	syncAndDiagnose := func(t *testing.T) doctor.Report {
		rig.Output(t, s.command(t, "sync", "--once"))
		findings, _ := diagnose(t, s.command(t, "doctor", "--skip", "autoscaler"))
		return findings
	}
	fixAll := func(t *testing.T, want ...string) {
		findings := syncAndDiagnose(t)
		require.Equal(t, want, alarms(findings), findings)
		for _, finding := range findings[:len(want)] {
			s.runFix(t, finding)
		}
		assert.Empty(t, alarms(syncAndDiagnose(t)))
	}

	t.Run("with kubectl", func(t *testing.T) {
		require.NoError(t, s.cluster.Apply(ctx, daemonSetYAML("nfd-worker", "tolerations: [{key: nvidia.com/gpu, value: present}]")))
		require.NoError(t, s.cluster.Apply(ctx, daemonSetYAML("ebs-csi-node", "")))
		fixAll(t, "error gpu-group gpu", "warning node-agents gpu")

		node := s.join(t, "gpu", rig.Node{Labels: gpu.Labels, Taints: gpu.Taints, Capacity: rig.Resources{"nvidia.com/gpu": "1"}})
		_, err := s.cluster.AddNode(ctx, rig.Node{Name: "general"})
		require.NoError(t, err)
		rig.Output(t, rig.Command{
			Program: "kubectl", Args: []string{"annotate", "node", node.Name, autoscaler.ScaleDownDisabled + "=true"},
			Kubeconfig: s.cluster.Kubeconfig,
		})
		shell := rig.Pod("default", "shell", nil)
		shell.Spec.NodeName = node.Name
		s.create(t, shell)
		fixAll(t, "warning scale-down-blocked gpu", "warning scale-down-blocked gpu")
	})

	t.Run("with the AWS CLI", func(t *testing.T) {
		require.NoError(t, s.aws.CreateNodeGroup(ctx, bare))
		require.NoError(t, s.aws.DeleteTags(ctx, "bare", "k8s.io/cluster-autoscaler/enabled"))
		require.NoError(t, s.aws.PutTags(ctx, "bare", map[string]string{autoscaler.TemplatePrefix + "labels/team": "ml"}))
		require.NoError(t, s.cluster.Apply(ctx, daemonSetYAML("ebs-csi-node", "tolerations: [{operator: Exists}]")))
		_, err := s.aws.AutoScaling.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{
			AutoScalingGroupName: new(s.aws.ASGName("bare")), ScalingProcesses: []string{"Launch"},
		})
		require.NoError(t, err)
		fixAll(t, "error not-discoverable bare", "error launch bare",
			"warning stale-tag bare", "warning gpu-group bare", "warning gpu-group bare")
	})
}

func TestDoctorFindsLaunchesThatWouldFail(t *testing.T) {
	t.Parallel()
	misplaced := gpuNodeGroup("misplaced", "p4d.24xlarge")
	misplaced.Zones = []string{"us-east-1e"}
	s := site{aws: newAWS(t, gpuNodeGroup("gpu", "g5.xlarge"), misplaced)}
	s.aws.SetVCPUQuota("L-DB2E81BA", 2)

	findings, result := diagnose(t, s.command(t, "doctor", "--check", "launch"))
	assert.Equal(t, 1, result.ExitCode)
	require.Equal(t, []string{"error launch gpu", "error launch misplaced"}, alarms(findings))
	assert.Contains(t, findings[0].Message, "on-demand G and VT instances is 2 vCPUs, and one g5.xlarge has 4")
	assert.Contains(t, findings[1].Message, "does not offer p4d.24xlarge in us-east-1e")

	s.aws.Inject(rig.Fault{Action: "servicequotas:*", Failure: rig.Denied})
	findings, _ = diagnose(t, s.command(t, "doctor", "--check", "launch"))
	require.Equal(t, []string{"error launch misplaced"}, alarms(findings))
	assert.Contains(t, findings[1].Message, "servicequotas:GetServiceQuota")

	s.aws.ResetCalls()
	assert.JSONEq(t, "[]", rig.Output(t, s.command(t, "doctor", "-o", "json", "--check", "mixed-instance-types")))
	assert.Empty(t, append(s.aws.Calls("servicequotas:*"), s.aws.Calls("autoscaling:DescribeScalingActivities")...))
}

// The Service is headless, so the API server fails its call without dialling any address.
const unreachableWebhook = `
apiVersion: v1
kind: Service
metadata: {name: nodewake, namespace: default}
spec: {clusterIP: None, selector: {app: webhook}, ports: [{name: https, port: 443, targetPort: 9443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: nodewake}
webhooks:
  - name: pods.example.com
    clientConfig: {service: {namespace: default, name: nodewake, path: /mutate}}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
    failurePolicy: Ignore
    sideEffects: None
    admissionReviewVersions: [v1]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all, namespace: default}
spec: {podSelector: {}}`

func TestDoctorFindsWhyTheWebhookIsUnreachable(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := site{aws: newAWS(t), cluster: rig.NewCluster(t, rig.ClusterOptions{})}
	securityGroup := func(name string) string {
		made, err := s.aws.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{GroupName: &name, Description: &name})
		require.NoError(t, err)
		return *made.GroupId
	}
	s.aws.SetClusterSecurityGroup(securityGroup("cluster"))
	template := &rig.LaunchTemplate{SecurityGroupIds: []string{securityGroup("nodes")}}
	require.NoError(t, s.aws.CreateNodeGroup(ctx, rig.NodeGroup{Name: "system", LaunchTemplate: template}))
	node := s.join(t, "system", rig.Node{Taints: []corev1.Taint{onlyForAddons}})
	require.NoError(t, s.cluster.Apply(ctx, unreachableWebhook))
	causes := func(want ...string) doctor.Report {
		findings, _ := diagnose(t, s.command(t, "doctor", "--check", "webhook"))
		require.Len(t, findings, len(want), findings)
		for i := range want {
			assert.Contains(t, findings[i].Message, want[i])
		}
		return findings
	}

	s.aws.ResetCalls()
	causes("has no ready endpoint")
	assert.Empty(t, s.aws.Calls("*"), "nothing needs AWS yet")

	require.NoError(t, s.cluster.Apply(ctx, `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
  metadata: {name: nodewake, namespace: default, labels: {kubernetes.io/service-name: nodewake}},
  ports: [{name: https, port: 9443}], endpoints: [{addresses: [192.0.2.1], nodeName: `+node.Name+`}]}`))
	findings := causes("NetworkPolicy default/deny-all isolates", "No security group of node "+node.Name)

	_, policy, _ := strings.Cut(strings.TrimSuffix(findings[0].Fix, "."), ": ")
	require.NoError(t, s.cluster.Apply(ctx, policy))
	s.runFix(t, causes("lets the control plane reach port 9443")[0])
	causes("The cause was not found")
}
