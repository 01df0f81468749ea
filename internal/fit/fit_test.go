package fit

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/test/sample"
)

func read[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

func TestRequestsAreCountedAsTheSchedulerDoes(t *testing.T) {
	const one, two = `{resources: {requests: {cpu: 1}}}`, `{resources: {requests: {cpu: 2}}}`
	const sidecar = `{restartPolicy: Always, resources: {requests: {cpu: 1}}}`
	for spec, want := range map[string]string{
		`containers: [` + one + `,` + two + `]`:                                    "3",
		`containers: [{resources: {limits: {cpu: 4}}}]`:                            "4",
		`containers: [{resources: {limits: {cpu: 4}, requests: {cpu: 0}}}]`:        "0",
		`containers: [` + one + `], initContainers: [` + two + `]`:                 "2",
		`containers: [` + one + `], initContainers: [` + sidecar + `,` + two + `]`: "3",
		`containers: [` + one + `], initContainers: [` + two + `,` + sidecar + `]`: "2",
		`containers: [` + one + `], overhead: {cpu: 250m}`:                         "1250m",
		`containers: [` + one + `], resources: {requests: {cpu: 3}}`:               "3",
		`containers: [` + one + `], resources: {limits: {cpu: 3}}`:                 "1",
		`containers: [{}], resources: {limits: {cpu: 3}}, overhead: {cpu: 1}`:      "4",
	} {
		pod := corev1.Pod{Spec: read[corev1.PodSpec](t, "{"+spec+"}")}
		before := pod.DeepCopy()
		requests := RequestsOf(&pod).AddTo(nil)
		assert.Equal(t, want, requests.Cpu().String(), spec)
		assert.Equal(t, "1", requests.Pods().String())
		assert.Equal(t, before, &pod)
	}
}

func TestMisfitsGiveReasonsWithNumbers(t *testing.T) {
	node := read[Node](t, `
labels: {node.kubernetes.io/instance-type: g5.xlarge, usage: gpu, kubernetes.io/hostname: New_Node}
taints: [{key: soft, effect: PreferNoSchedule}]
allocatable: {cpu: 4, memory: 15391Mi, pods: 9, nvidia.com/gpu: 1}
daemons: {cpu: 300m}
zones: [{name: a, id: az1}, {name: b, id: az2}]
`)
	asks := func(limits string) string { return `containers: [{resources: {limits: {` + limits + `}}}]` }
	affinity := func(term string) string {
		return `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [` + term + `]}}}`
	}
	outside := func(zoneIDs string) string {
		return affinity(`{matchExpressions: [{key: topology.k8s.aws/zone-id, operator: NotIn, values: [` + zoneIDs + `]}]}`)
	}
	spread := func(key string) string {
		return `topologySpreadConstraints: [{topologyKey: ` + key + `, whenUnsatisfiable: DoNotSchedule}]`
	}
	for spec, want := range map[string]string{
		asks("cpu: 3700m, nvidia.com/gpu: 1"): "",
		asks("nvidia.com/gpu: 4"):             "asks for 4 nvidia.com/gpu, g5.xlarge has 1",
		asks("cpu: 3701m"):                    "asks for 3701m cpu, g5.xlarge has 3700m beside its DaemonSets",
		asks("memory: 16Gi, amd.com/gpu: 1"):  "asks for 1 amd.com/gpu, g5.xlarge has none; asks for 16Gi memory, g5.xlarge has 15Gi",
		asks("memory: 15400Mi"):               "asks for 15400Mi memory, g5.xlarge has 15391Mi",

		`nodeSelector: {usage: cpu}`:                     `needs label usage=cpu, the node has "gpu"`,
		`nodeSelector: {disk: ""}`:                       "needs label disk=, the node has no such label",
		`nodeSelector: {topology.kubernetes.io/zone: b}`: "",
		`nodeSelector: {topology.kubernetes.io/zone: c}`: "needs label topology.kubernetes.io/zone=c, the node has a or b",

		outside("az1"):      "",
		outside("az1, az2"): "has node affinity for topology.k8s.aws/zone-id NotIn az1,az2, the node has az1 or az2",

		affinity(`{matchFields: [{key: metadata.name, operator: In, values: [node-1]}]}`): "has node affinity for another node or zone",

		spread(corev1.LabelTopologyZone): "",
		spread("rack"):                   "must spread over label rack, which the node lacks",
	} {
		pod := NewPod(&corev1.Pod{Spec: read[corev1.PodSpec](t, "{"+spec+"}")})
		assert.Equal(t, want, pod.Misfits(&node).String(), spec)
		assert.Equal(t, want == "", pod.Fits(&node), spec)
	}
}

func TestANodeThatIsTooSmallIsCloserThanOneWithoutTheDevice(t *testing.T) {
	pod := NewPod(read[*corev1.Pod](t, `spec: {containers: [{resources: {requests: {cpu: 8, nvidia.com/gpu: 8}}}]}`))
	nodes := map[string]string{"cpu": `{cpu: 64, pods: 10}`, "gpu": `{cpu: 4, pods: 10, nvidia.com/gpu: 1}`}
	for _, order := range [][]string{{"cpu", "gpu"}, {"gpu", "cpu"}} {
		var closest Closest[string]
		for _, name := range order {
			closest.Consider(name, pod.Misfits(&Node{Allocatable: read[corev1.ResourceList](t, nodes[name])}))
		}
		assert.Equal(t, "gpu", closest.Candidate)
	}
}

func TestOnlyDaemonSetsThatLandTakeRoom(t *testing.T) {
	node := read[Node](t, `{labels: {usage: gpu}, taints: [{key: nvidia.com/gpu, effect: NoSchedule}], allocatable: {cpu: 16, pods: 9}}`)
	daemonSets := read[[]*appsv1.DaemonSet](t, `
- spec: {template: {spec: {tolerations: [{operator: Exists}], containers: [{resources: {requests: {cpu: 1}}}]}}}
- spec: {template: {spec: {containers: [{resources: {limits: {cpu: 2, nvidia.com/gpu: 0}}}]}}}
- spec: {template: {spec: {containers: [{resources: {requests: {cpu: 4}}}]}}}
- spec: {template: {spec: {tolerations: [{operator: Exists}], nodeSelector: {usage: cpu}, containers: [{resources: {requests: {cpu: 8}}}]}}}
`)
	busy := node.WithDaemons(DaemonPods(daemonSets))
	assert.Equal(t, "3", busy.Daemons.Cpu().String())
	assert.Equal(t, "2", busy.Daemons.Pods().String())
	assert.Empty(t, node.Daemons)
}

func TestRequestsAgreeWithKubernetes(t *testing.T) {
	source := sample.New(1)
	for range 2000 {
		pod := source.Pod("ml", "pod")
		want := resourcehelper.PodRequests(withDefaultRequests(pod), resourcehelper.PodResourcesOptions{})
		maps.DeleteFunc(want, func(_ corev1.ResourceName, q resource.Quantity) bool { return q.IsZero() })
		want[corev1.ResourcePods] = resource.MustParse("1")
		got := RequestsOf(pod)
		require.Len(t, got, len(want))
		require.True(t, equality.Semantic.DeepEqual(want, got.AddTo(nil)), "%v is not %v", got, want)
	}
}
