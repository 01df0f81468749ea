package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/status"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/internal/text"
	"github.com/nodewake/nodewake/internal/verdict"
	"github.com/nodewake/nodewake/test/rig"
)

const dryGroup = "gpu-inference-spot-g6-xlarge-us-east-1b-20260101120000000000001"

// statusSite has a group with a busy, a kept and an unneeded node, a group that finds no capacity, and one that is asleep.
type statusSite struct {
	site

	// viewer is a kubeconfig with the rights that the manual lists.
	viewer, own    string
	kept, unneeded *corev1.Node
	markedAt       time.Time
}

func TestStatus(t *testing.T) {
	t.Parallel()
	s := newStatusSite(t)
	t.Run("says what is awake and why", s.testAwake)
	t.Run("adds up the history", s.testHistory)
	t.Run("gives what AWS alone knows", s.testOnlyAWS)
	t.Run("gives what Kubernetes alone knows", s.testOnlyKubernetes)
	t.Run("names a right that it lacks", s.testDenied)
	t.Run("refuses a wrong call", s.testWrongCalls)
}

func newStatusSite(t *testing.T) *statusSite {
	ctx, dry := t.Context(), gpuNodeGroup(dryGroup, "g6.xlarge")
	dry.CapacityType, dry.Zones = "SPOT", []string{"us-east-1b"}
	s := &statusSite{markedAt: time.Now().Truncate(time.Second), site: site{
		aws:     newAWS(t, gpuNodeGroup("gpu-a", "g5.xlarge"), dry, rig.NodeGroup{Name: "batch"}),
		cluster: rig.NewCluster(t, rig.ClusterOptions{}),
	}}
	s.own = s.cluster.Namespace(t, nil)
	s.install(t, s.own, "cluster: "+s.aws.Cluster+pinningPools)
	require.NoError(t, s.aws.CreateSelfManagedGroup(ctx, rig.SelfManagedGroup{Name: "legacy"}))
	require.NoError(t, s.cluster.Apply(ctx, `
apiVersion: apps/v1
kind: Deployment
metadata: {name: cluster-autoscaler, namespace: kube-system}
spec:
  selector: {matchLabels: {app: cluster-autoscaler}}
  template:
    metadata: {labels: {app: cluster-autoscaler}}
    spec:
      containers:
        - name: cluster-autoscaler
          image: example.invalid/cluster-autoscaler:v1.35.2
          args: ["--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled", --scale-down-unneeded-time=45m]`))

	oneGPU := rig.Resources{"nvidia.com/gpu": "1"}
	node := rig.Node{Labels: map[string]string{"usage": "gpu", autoscaler.LabelNodegroup: "gpu-a"}, Capacity: oneGPU}
	train, shell := rig.Pod("default", "train", oneGPU), rig.Pod("default", "shell", nil)
	train.Spec.NodeName, s.kept = s.join(t, "gpu-a", node).Name, s.join(t, "gpu-a", node)
	shell.Spec.NodeName = s.kept.Name
	node.Taints = []corev1.Taint{{
		Key: "DeletionCandidateOfClusterAutoscaler", Value: strconv.FormatInt(s.markedAt.Unix(), 10), Effect: corev1.TaintEffectPreferNoSchedule,
	}}
	s.unneeded = s.join(t, "gpu-a", node)
	for _, pod := range []*corev1.Pod{train, shell, rig.Pod("default", "huge", rig.Resources{"nvidia.com/gpu": "8"})} {
		s.create(t, pod)
	}
	s.sync(t, "--namespace", s.own, "--config", rig.WriteFile(t, "pools.yaml", pinningPools))
	timeoutTag := autoscaler.TemplatePrefix + "autoscaling-options/scaledownunneededtime"
	require.NoError(t, s.aws.PutTags(ctx, "gpu-a", map[string]string{timeoutTag: "30m"}))
	require.NoError(t, s.aws.RecordActivity(dryGroup, rig.Activity{Failure: rig.NoSpotCapacity}))

	manual, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "status.md"))
	require.NoError(t, err)
	require.NoError(t, s.cluster.Apply(ctx, string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(manual)[1])))
	for _, command := range []string{
		"create serviceaccount viewer", "create clusterrolebinding viewer --clusterrole=nodewake-status --serviceaccount=default:viewer",
	} {
		_, err := s.cluster.Kubectl(ctx, strings.Fields(command+" -n default")...)
		require.NoError(t, err)
	}
	s.viewer, err = s.cluster.KubeconfigFor(ctx, "default", "viewer")
	require.NoError(t, err)
	return s
}

// status names no cluster or config: the install says which they are.
func (s *statusSite) status(args ...string) rig.Command {
	return rig.Command{Args: append([]string{"status"}, args...), AWS: s.aws, Kubeconfig: s.viewer}
}

func statusOf(t *testing.T, command rig.Command) (report status.Report, groups map[string]*status.Group) {
	t.Helper()
	command.Args = append(command.Args, "-o", "json")
	require.NoError(t, json.Unmarshal([]byte(rig.Output(t, command)), &report))
	groups = map[string]*status.Group{}
	for _, g := range report.Groups {
		groups[g.Name] = g
	}
	return report, groups
}

func (s *statusSite) testAwake(t *testing.T) {
	s.aws.ResetCalls()
	signal := steering.NewSignal(steering.State{Reason: steering.Steering}, time.Now().Add(15*time.Second))
	_, err := s.cluster.Client.CoordinationV1().Leases(s.own).Create(t.Context(), signal, metav1.CreateOptions{})
	require.NoError(t, err)
	report, groups := statusOf(t, s.status())
	assert.Empty(t, report.Unread)
	assert.True(t, report.Steering.Steers())
	assert.Equal(t, status.Totals{
		Groups: 3, Awake: 1, Unhealthy: 1, Nodes: 3, IdleNodes: 2, Devices: []status.Devices{{Resource: "nvidia.com/gpu", InUse: 1, Total: 3}},
	}, report.Total)
	assert.Equal(t, []string{"gpu-a", dryGroup}, report.Pools[0].Groups)
	assert.Equal(t, health.NoCapacity, groups[dryGroup].Health.Problems[0].Reason)
	for _, idle := range groups["gpu-a"].Idle {
		if idle.Node == s.kept.Name {
			assert.Equal(t, []string{"default/shell"}, idle.KeptBy[0].Pods)
		} else {
			assert.Equal(t, s.markedAt.Add(30*time.Minute).UTC(), idle.GoesAt)
		}
	}
	require.Len(t, report.Waiting, 1)
	assert.Equal(t, verdict.Blocked, report.Waiting[0].Verdict.State)
	require.Len(t, report.LeftOut, 1)
	assert.Equal(t, cluster.SelfManaged, report.LeftOut[0].Kind)

	screen := rig.Output(t, s.status("--since", "7d"))
	for line := range strings.SplitSeq(screen, "\n") {
		assert.LessOrEqual(t, len(line), text.Width, line)
	}
	for _, words := range []string{dryGroup + " g6.xlarge spot us-east-1b 0/", "used by: Pod default/train (1 device)", "legacy"} {
		assert.Contains(t, text.Clause(screen), words)
	}
	var limited status.Report
	require.NoError(t, yaml.UnmarshalStrict([]byte(rig.Output(t, s.status("--pool", "gpu", "-o", "yaml"))), &limited))
	assert.Len(t, limited.Groups, 2)
	assert.Empty(t, s.aws.Writes())
	assertPolicyAllowsCalls(t, printedPolicy(t, s.aws, "doctor"), s.aws)
}

func (s *statusSite) testHistory(t *testing.T) {
	// For 20 days, a node has run for one hour in every two, and one launch a day has failed.
	for hour := 2; hour <= 20*24; hour += 2 {
		start, id := time.Now().Add(-time.Duration(hour)*time.Hour+30*time.Minute).Truncate(time.Second), fmt.Sprintf("i-%017x", hour)
		activities := []rig.Activity{{Start: start, InstanceID: id}, {Start: start.Add(time.Hour), InstanceID: id, Termination: true}}
		if hour%24 == 0 {
			activities = append(activities, rig.Activity{Start: start.Add(-time.Minute), Failure: rig.VCPUQuota})
		}
		require.NoError(t, s.aws.RecordActivity("batch", activities...))
	}
	s.aws.ResetCalls()
	report, groups := statusOf(t, s.status("--since", "7d"))
	assert.Equal(t, &status.History{
		From: report.Time.Add(-7 * 24 * time.Hour), NodeHours: 84, HoursAtZero: 84, PercentAtZero: 50,
		Launches: 84, FailedLaunches: 7, Failures: map[health.Reason]int{health.QuotaExceeded: 7},
	}, groups["batch"].History)
	assert.Len(t, s.aws.Calls("autoscaling:DescribeScalingActivities"), 4, "two of the five pages, and one for each other group")

	report, groups = statusOf(t, s.status("--since", "90d"))
	assert.True(t, report.Period.Shortened)
	assert.InDelta(t, 240, groups["batch"].History.NodeHours, 0.01)
}

func (s *statusSite) testOnlyAWS(t *testing.T) {
	report, groups := statusOf(t, site{aws: s.aws, config: pinningPools}.command(t, "status"))
	assert.Equal(t, 3, *groups["gpu-a"].Nodes)
	assert.Empty(t, groups["gpu-a"].Idle, "no pod was read")
	assert.Equal(t, steering.Unknown, report.Steering.Reason)
	require.Len(t, report.Unread, 1)
	assert.Equal(t, status.Kubernetes, report.Unread[0].Subject)
}

func (s *statusSite) testOnlyKubernetes(t *testing.T) {
	defer s.aws.Inject(rig.Fault{Failure: rig.Denied})()
	report, groups := statusOf(t, s.status("--since", "7d"))
	require.Len(t, groups, 3, "the inventory has the groups at zero")
	assert.Equal(t, []string{"g6.xlarge"}, groups[dryGroup].InstanceTypes)
	assert.Equal(t, []string{"gpu"}, groups["gpu-a"].Pools)
	assert.Equal(t, []int{3, 2}, []int{report.Total.Nodes, report.Total.IdleNodes})
	assert.Equal(t, status.HealthUnknown, groups["batch"].Health.State)
	assert.Nil(t, groups["batch"].History)
	assert.Equal(t, verdict.Blocked, report.Waiting[0].Verdict.State)
	require.Len(t, report.Unread, 1)
	assert.Contains(t, report.Unread[0].Error, "eks:ListNodegroups")

	neither := rig.Run(t, site{aws: s.aws}.command(t, "status"))
	assert.Equal(t, 1, neither.ExitCode)
	assert.Contains(t, neither.Stderr, "neither the node groups nor the nodes")
}

func (s *statusSite) testDenied(t *testing.T) {
	defer s.aws.Inject(rig.Fault{Action: "autoscaling:DescribeScalingActivities", Failure: rig.Denied})()
	report, groups := statusOf(t, s.status("--since", "7d"))
	assert.Equal(t, status.HealthUnknown, groups[dryGroup].Health.State)
	assert.Nil(t, groups[dryGroup].History)
	require.Len(t, report.Unread, 1)
	assert.Len(t, report.Unread[0].Groups, 3)
	assert.Contains(t, report.Unread[0].Error, "autoscaling:DescribeScalingActivities")
}

func (s *statusSite) testWrongCalls(t *testing.T) {
	for args, want := range map[string]string{"--since week": "such as", "--pool gpus": `no pool "gpus"`, "--cluster other": "kube context"} {
		result := rig.Run(t, s.status(strings.Fields(args)...))
		assert.Equal(t, 2, result.ExitCode, args)
		assert.Contains(t, result.Stderr, want, args)
		assert.Empty(t, result.Stdout, args)
	}
}
