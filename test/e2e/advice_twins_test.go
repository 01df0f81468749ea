package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/doctor"
	"github.com/nodewake/nodewake/test/rig"
)

// A pod that the real scheduler places must be placed as well after the user follows what init and doctor say.
func TestFollowingAdviceLeavesNoPodWorseOff(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.ClusterOptions{Scheduler: true})
	require.NoError(t, cluster.Apply(t.Context(), `
apiVersion: apps/v1
kind: Deployment
metadata: {name: cluster-autoscaler, namespace: kube-system}
spec:
  selector: {matchLabels: {app: cluster-autoscaler}}
  template:
    metadata: {labels: {app: cluster-autoscaler}}
    spec:
      containers: [{name: autoscaler, image: example.invalid/cluster-autoscaler, args: [--startup-taint=example.com/warming]}]`))
	for name, test := range map[string]func(*testing.T, site){
		"the system group is replaced under a new name": testSystemGroupReplaced,
		"a node still has its start-up taints":          testStartupTaintsNotTolerated,
		"feature discovery tolerates one value":         testAdvisedTaintAdmitsDaemonSets,
		"a MIG pod waits":                               testNoAcceleratorLabelForMIG,
	} {
		t.Run(name, func(t *testing.T) { test(t, site{cluster: cluster}) })
	}
}

func (s site) suggestedPool(t *testing.T, name string) *config.Pool {
	t.Helper()
	cfg, err := config.Parse([]byte(rig.Output(t, s.command(t, "init"))))
	require.NoError(t, err)
	require.NotNil(t, cfg.Pool(name))
	return cfg.Pool(name)
}

// nodeOf creates a pod with this selector and these tolerations, and returns the node that it gets.
func (s site) nodeOf(t *testing.T, selector map[string]string, tolerations []corev1.Toleration) string {
	t.Helper()
	pod := rig.Pod(s.cluster.Namespace(t, nil), "twin", nil)
	pod.Spec.NodeSelector, pod.Spec.Tolerations = selector, tolerations
	node, err := s.cluster.AwaitScheduled(t.Context(), s.create(t, pod))
	require.NoError(t, err)
	return node
}

func testSystemGroupReplaced(t *testing.T, s site) {
	s.aws = newAWS(t, rig.NodeGroup{Name: "system-20260102"}, rig.NodeGroup{Name: "web"})
	pool := s.suggestedPool(t, "system")
	successor := s.cluster.Node(t, rig.Node{Labels: map[string]string{autoscaler.LabelNodegroup: "system-20260309"}})

	assert.Equal(t, successor.Name, s.nodeOf(t, nil, nil), "without nodewake")
	assert.Equal(t, successor.Name, s.nodeOf(t, pool.NodeSelector, pool.Tolerations), "in init's pool")
}

func testStartupTaintsNotTolerated(t *testing.T, s site) {
	startup := []corev1.Taint{
		{Key: "cni.istio.io/not-ready", Effect: corev1.TaintEffectNoSchedule},
		{Key: "example.com/warming", Value: "true", Effect: corev1.TaintEffectNoSchedule},
	}
	group := gpuNodeGroup("gpu", "g5.xlarge")
	group.Taints = append(group.Taints, startup...)
	s.aws = newAWS(t, group)
	own := []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpEqual, Value: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	pool := s.suggestedPool(t, "gpu")
	assert.Equal(t, own, pool.Tolerations)

	// The starting nodes have more room, so the scheduler would prefer them.
	for _, taint := range startup {
		s.cluster.Node(t, rig.Node{Labels: group.Labels, Taints: []corev1.Taint{dedicatedToGPUs, taint}, Capacity: rig.Resources{"cpu": "96"}})
	}
	started := s.cluster.Node(t, rig.Node{Labels: group.Labels, Taints: []corev1.Taint{dedicatedToGPUs}, Capacity: rig.Resources{"cpu": "1"}})
	assert.Equal(t, started.Name, s.nodeOf(t, group.Labels, own), "without nodewake")
	assert.Equal(t, started.Name, s.nodeOf(t, pool.NodeSelector, pool.Tolerations), "in init's pool")

	s.config = pinningPools
	findings, _ := diagnose(t, s.command(t, "doctor"))
	for _, finding := range findingsOf(findings, "pool-without-group") {
		assert.NotEqual(t, "gpu", finding.Subject, finding.Fix)
	}

	s.cluster, s.config = nil, ""
	assert.NotContains(t, rig.Output(t, s.command(t, "init")), "istio", "with no cluster access, the name still counts")
}

func (s site) addDaemonSet(t *testing.T, name, toleration string) {
	t.Helper()
	require.NoError(t, s.cluster.Apply(t.Context(), `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: `+name+`, namespace: default},
  spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}},
    spec: {tolerations: [`+toleration+`], containers: [{name: main, image: example.invalid/agent}]}}}}`))
}

// gpuAdvice returns all the fixes that doctor gives for accelerator groups.
func (s site) gpuAdvice(t *testing.T) string {
	t.Helper()
	findings, _ := diagnose(t, s.command(t, "doctor"))
	var fixes []string
	for _, finding := range findingsOf(findings, "gpu-group") {
		fixes = append(fixes, finding.Fix)
	}
	return strings.Join(fixes, "\n")
}

func testAdvisedTaintAdmitsDaemonSets(t *testing.T, s site) {
	s.aws = newAWS(t, rig.NodeGroup{Name: "gpu", InstanceTypes: []string{"g5.xlarge"}})
	s.addDaemonSet(t, "node-feature-discovery-worker", "{key: nvidia.com/gpu, value: present, effect: NoSchedule}")
	worker := []corev1.Toleration{{Key: "nvidia.com/gpu", Value: "present", Effect: corev1.TaintEffectNoSchedule}}
	advised := regexp.MustCompile(`key=([^,]+),value=([^,]+),effect=NO_SCHEDULE`).FindStringSubmatch(s.gpuAdvice(t))
	require.NotNil(t, advised)

	for twin, taints := range map[string][]corev1.Taint{
		"untainted": nil, "advised": {{Key: advised[1], Value: advised[2], Effect: corev1.TaintEffectNoSchedule}},
	} {
		labels := map[string]string{"twin": twin}
		node := s.cluster.Node(t, rig.Node{Labels: labels, Taints: taints})
		assert.Equal(t, node.Name, s.nodeOf(t, labels, worker), twin)
	}
}

func testNoAcceleratorLabelForMIG(t *testing.T, s site) {
	s.aws = newAWS(t, rig.NodeGroup{Name: "a100", InstanceTypes: []string{"p4d.24xlarge"}})
	s.addDaemonSet(t, "nvidia-device-plugin", "{operator: Exists}")
	assert.Contains(t, s.gpuAdvice(t), autoscaler.LabelAccelerator)

	s.create(t, rig.Pod(s.cluster.Namespace(t, nil), "slice", rig.Resources{"nvidia.com/mig-1g.5gb": "1"}))
	rig.Eventually(t, func(c *assert.CollectT) {
		advice := s.gpuAdvice(t)
		assert.Contains(c, advice, "set-desired-capacity")
		assert.NotContains(c, advice, autoscaler.LabelAccelerator)
	})
}

func TestDoctorGivesTheFixThatSuitsADenial(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, rig.NodeGroup{Name: "a"}, rig.NodeGroup{Name: "b"})}
	s.aws.Inject(rig.Fault{Action: "eks:DescribeNodegroup", Failure: rig.DeniedBySCP})
	findings, _ := diagnose(t, s.command(t, "doctor"))
	var denied doctor.Report
	for _, finding := range findingsOf(findings, "pool-without-group") {
		if strings.Contains(finding.Message, "service control policy") {
			denied = append(denied, finding)
		}
	}
	require.Len(t, denied, 1, "one finding for both groups")
	assert.Contains(t, denied[0].Fix, "organization")
	assert.NotContains(t, denied[0].Fix, "iam-policy")
}
