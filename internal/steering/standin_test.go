package steering

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
)

func parsePod(t *testing.T, text string) (pod *corev1.Pod) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &pod))
	return pod
}

var testOwner = NewOwner("nodewake", &schedulingv1.PriorityClass{})

func TestStandInCarriesOnlySchedulingNeeds(t *testing.T) {
	pod := parsePod(t, `
metadata: {name: train, namespace: ml, uid: "1", labels: {a: private}, annotations: {a: private}}
spec:
  serviceAccountName: private
  imagePullSecrets: [{name: private}]
  volumes: [{name: a, secret: {secretName: private}}]
  overhead: {cpu: 100m}
  initContainers: [{name: private, image: private, resources: {requests: {memory: 8Gi}}}]
  containers:
    - {name: a, image: private, command: [private], env: [{name: A, value: private}], resources: {requests: {cpu: 1, memory: 1Gi}}}
    - {name: b, image: private, args: [private], resources: {limits: {cpu: 2, hugepages-2Mi: 2Mi}}}
  nodeSelector: {usage: gpu}
  tolerations: [{key: usage, operator: Exists}]
`)
	devices := corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("2")}
	standIn, err := NewStandIn(Needs{Pod: pod, Devices: devices, Groups: []string{"a", "b"}}, testOwner)
	require.NoError(t, err)

	encoded, err := json.Marshal(standIn)
	require.NoError(t, err)
	assert.NotContains(t, string(encoded), "private")
	assert.True(t, equality.Semantic.DeepEqual(fit.RequestsOf(pod).AddTo(devices), corev1.ResourceList(fit.RequestsOf(standIn))))
	assert.Equal(t, pod.Spec.NodeSelector, standIn.Spec.NodeSelector)
	assert.Equal(t, pod.Spec.Tolerations, standIn.Spec.Tolerations)
	assert.Equal(t, []string{"a", "b"}, fit.RequiredAffinity(&standIn.Spec).NodeSelectorTerms[0].MatchExpressions[0].Values)
	assert.Equal(t, pod.UID, StandsFor(standIn))
	assert.True(t, IsStandIn(standIn))
	assert.False(t, IsStandIn(pod))
}

func TestStandInSuitsTheNodesOfItsGroupsThatSuitThePod(t *testing.T) {
	pod := parsePod(t, `spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
  {}, {matchExpressions: [{key: disk, operator: In, values: [nvme]}]},
  {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a, c]}]}]}}}}`)
	volumes := []fit.Volume{{Claim: "data", Affinity: fit.InZones("a", "b")}, {Claim: "shared"}}
	standIn, err := NewStandIn(Needs{Pod: pod, Volumes: volumes, Groups: []string{"chosen"}}, testOwner)
	require.NoError(t, err)

	for _, group := range []string{"chosen", "other"} {
		for _, zone := range []string{"a", "b", "c"} {
			for _, disk := range []string{"nvme", "ebs"} {
				node := &fit.Node{Labels: map[string]string{autoscaler.LabelNodegroup: group, corev1.LabelTopologyZone: zone, "disk": disk}}
				want := group == "chosen" && (zone == "a" || zone == "b" && disk == "nvme")
				assert.Equal(t, want, fit.NewPod(standIn).Suits(node), node.Labels)
			}
		}
	}

	twoTerms := &corev1.NodeSelector{NodeSelectorTerms: slices.Repeat(fit.InZones("a").NodeSelectorTerms, 2)}
	_, err = NewStandIn(Needs{Pod: pod, Volumes: slices.Repeat([]fit.Volume{{Affinity: twoTerms}}, 40), Groups: []string{"a"}}, testOwner)
	assert.ErrorIs(t, err, ErrAffinity)
}

func TestObstacles(t *testing.T) {
	for text, want := range map[string]Obstacle{
		`spec: {schedulerName: default-scheduler, containers: [{ports: [{containerPort: 80}]}]}`:      "",
		`spec: {topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway}]}`:                    "",
		`spec: {topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]}`:                     RequiredSpread,
		`spec: {schedulerName: volcano}`:                                                              OtherScheduler,
		`spec: {schedulingGates: [{name: queue}]}`:                                                    Gated,
		`spec: {hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]}`:                     HostPorts,
		`spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}}`: PodAffinity,
		`metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}`:                          BoundToNode,
		`metadata: {annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train}}`:         ProvisioningRequest,
	} {
		assert.Equal(t, want, ObstacleOf(parsePod(t, text)), text)
	}
}
