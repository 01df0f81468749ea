package routing

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
)

const pools = `
pools:
  - name: gpu
    match: [{resources: ["nvidia.com/*"]}, {deviceClasses: [gpu.nvidia.com]}]
    nodeSelector: {usage: gpu}
    tolerations: [{key: dedicated, value: gpu, effect: NoSchedule}]
  - name: system
    match: [{namespaces: [kube-system]}]
    nodeSelector: {usage: system}
  - name: batch
    match:
      - {namespaceSelector: {matchLabels: {team: data}}, podSelector: {matchLabels: {app: etl}}}
      - {priorityClasses: [low, lowest]}
      - {runtimeClasses: [gvisor]}
    nodeSelector: {usage: batch}
    verify: false
  - name: cheap
    nodeSelector: {usage: spot}
    placement: preferred
`

const asksForGPU = `containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]`

var now = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func read[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

func lookup[T any](t *testing.T, objects map[string]string) Lookup[T] {
	return func(_, name string) *T {
		if text, ok := objects[name]; ok {
			object := read[T](t, text)
			any(object).(metav1.Object).SetName(name)
			return object
		}
		return nil
	}
}

func testCluster(t *testing.T) *Cluster {
	const inZone = `spec: {nodeAffinity: {required: {nodeSelectorTerms: [` +
		`{matchExpressions: [{key: topology.ebs.csi.aws.com/zone, operator: In, values: [`
	return &Cluster{
		OwnNamespace: "nodewake",
		Namespaces: lookup[corev1.Namespace](t, map[string]string{
			"data": `metadata: {labels: {team: data}}`, "nightly": `metadata: {labels: {nodewake.io/pool: batch}}`,
			"manual": `metadata: {labels: {nodewake.io/pool: none}}`,
		}),
		VolumeClaims: lookup[corev1.PersistentVolumeClaim](t, map[string]string{
			"near": `spec: {volumeName: b}`, "far": `spec: {volumeName: c}`, "old": `spec: {volumeName: labelled}`, "unbound": `spec: {}`,
		}),
		Volumes: lookup[corev1.PersistentVolume](t, map[string]string{
			"b": inZone + `b]}]}]}}}`, "c": inZone + `c]}]}]}}}`, "labelled": `metadata: {labels: {failure-domain.beta.kubernetes.io/zone: c}}`,
		}),
		DeviceClaims: lookup[resourcev1.ResourceClaim](t, map[string]string{
			"gpu": `spec: {devices: {requests: [{exactly: {deviceClassName: gpu.nvidia.com}}]}}`,
			"nic": `spec: {devices: {requests: [{exactly: {deviceClassName: nic.example.com}}]}}`,
		}),
		DeviceClaimTemplates: lookup[resourcev1.ResourceClaimTemplate](t, map[string]string{
			"any": `spec: {spec: {devices: {requests: [{firstAvailable: [{deviceClassName: other}, {deviceClassName: gpu.nvidia.com}]}]}}}`,
		}),
	}
}

type routeCase struct {
	metadata, spec string
	pool           string
	outcome        Outcome
	reason         string
}

func (c routeCase) check(t *testing.T, settings string, cluster *Cluster) Decision {
	t.Helper()
	cfg, err := config.Parse([]byte(settings + pools))
	require.NoError(t, err)
	d := Route(cfg, read[corev1.Pod](t, "metadata: {"+c.metadata+"}\nspec: {"+c.spec+"}"), cluster, now)
	pool := ""
	if d.Pool != nil {
		pool = d.Pool.Name
	}
	assert.Equal(t, c.pool, pool)
	assert.Equal(t, c.outcome, d.Outcome)
	assert.Contains(t, d.Reason, c.reason)
	if d.Outcome == Untouched {
		assert.Zero(t, d.Additions)
	}
	if d.Outcome == NotPinned {
		assert.Empty(t, d.NodeSelector)
		assert.NotNil(t, d.Preference)
		assert.Equal(t, d.Reason, d.Annotations[NotPinnedAnnotation])
		assert.Contains(t, d.Warning, d.Reason)
	}
	return d
}

func TestRoute(t *testing.T) {
	affinity := func(terms string) string {
		return asksForGPU + `, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [` + terms + `]}}}`
	}
	const notGPU = `{matchExpressions: [{key: usage, operator: NotIn, values: [gpu]}]}`
	const system = `namespace: kube-system`
	for name, c := range map[string]routeCase{
		"a GPU": {"", asksForGPU, "gpu", Pinned, ""},
		"a slice in a sidecar": {
			"", `initContainers: [{restartPolicy: Always, resources: {requests: {nvidia.com/mig-1g.5gb: 1}}}]`, "gpu", Pinned, "",
		},
		"zero GPUs":                   {"", `containers: [{resources: {limits: {nvidia.com/gpu: 0}}}]`, "", Untouched, "no pool"},
		"the first match":             {system, asksForGPU, "gpu", Pinned, ""},
		"a namespace":                 {system, "", "system", Pinned, ""},
		"all fields of an entry":      {`namespace: data, labels: {app: etl}`, "", "batch", Pinned, ""},
		"one field of two":            {`namespace: web, labels: {app: etl}`, "", "", Untouched, ""},
		"a priority class":            {"", `priorityClassName: lowest`, "batch", Pinned, ""},
		"a runtime class":             {"", `runtimeClassName: gvisor`, "batch", Pinned, ""},
		"a DRA claim":                 {"", `resourceClaims: [{resourceClaimName: gpu}]`, "gpu", Pinned, ""},
		"a DRA template":              {"", `resourceClaims: [{resourceClaimTemplateName: any}]`, "gpu", Pinned, ""},
		"a claim of another class":    {"", `resourceClaims: [{resourceClaimName: nic}, {resourceClaimName: missing}]`, "", Untouched, ""},
		"the pod's label":             {`namespace: manual, labels: {nodewake.io/pool: cheap}`, asksForGPU, "cheap", Preferred, ""},
		"the namespace's label":       {`namespace: nightly`, asksForGPU, "batch", Pinned, ""},
		"a pod that opts out":         {`namespace: nightly, labels: {nodewake.io/pool: none}`, asksForGPU, "", Untouched, "pod's label"},
		"a namespace that opts out":   {`namespace: manual`, asksForGPU, "", Untouched, "namespace's label"},
		"a label that names no pool":  {`labels: {nodewake.io/pool: gpus}`, asksForGPU, "", Untouched, `"gpus", which does not exist`},
		"a DaemonSet's pod":           {`ownerReferences: [{kind: DaemonSet}]`, asksForGPU, "", Untouched, "DaemonSet"},
		"a mirror pod":                {`annotations: {kubernetes.io/config.mirror: ""}`, asksForGPU, "", Untouched, "mirror"},
		"a pod with a node":           {system, `nodeName: a`, "", Untouched, "names its node"},
		"a Fargate profile":           {system + `, labels: {eks.amazonaws.com/fargate-profile: a}`, "", "", Untouched, "Fargate"},
		"Fargate's scheduler":         {system, `schedulerName: fargate-scheduler`, "", Untouched, "Fargate"},
		"our own label":               {system + `, labels: {app.kubernetes.io/name: nodewake}`, "", "", Untouched, "own"},
		"our own namespace":           {`namespace: nodewake`, asksForGPU, "", Untouched, "own"},
		"a contrary selector":         {"", asksForGPU + `, nodeSelector: {usage: other}`, "gpu", Untouched, "nodeSelector"},
		"a selector on another key":   {"", asksForGPU + `, nodeSelector: {disk: ssd}`, "gpu", Pinned, ""},
		"contrary affinity":           {"", affinity(notGPU), "gpu", Untouched, "affinity"},
		"affinity with a way out":     {"", affinity(notGPU + `, {matchExpressions: [{key: disk, operator: Exists}]}`), "gpu", Pinned, ""},
		"an empty term is no way out": {"", affinity(notGPU + `, {}`), "gpu", Untouched, "affinity"},
		"gates":                       {"", asksForGPU + `, schedulingGates: [{name: queue}]`, "gpu", NotPinned, "gates"},
		"the autoscaler by label": {
			system + `, labels: {app.kubernetes.io/name: aws-cluster-autoscaler}`, "", "system", NotPinned, "autoscaler",
		},
		"the autoscaler by image": {
			system, `containers: [{image: "example.com:5000/cluster-autoscaler:v1.35.0"}]`, "system", NotPinned, "autoscaler",
		},
		"Karpenter by image": {
			system, `containers: [{image: "example.com/karpenter/controller:1@sha256:ab"}]`, "system", NotPinned, "autoscaler",
		},
		"another autoscaler": {system, `containers: [{image: cluster-proportional-autoscaler}]`, "system", Pinned, ""},
		"system anti-affinity": {
			system, `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}`, "system", NotPinned, "apart",
		},
		"system spread":      {system, `topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]`, "system", NotPinned, "apart"},
		"soft system spread": {system, `topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway}]`, "system", Pinned, ""},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, "", testCluster(t)) })
	}
}

func TestVerification(t *testing.T) {
	inv := read[inventory.Inventory](t, `
entries:
  - name: small
    node:
      labels: {usage: gpu, node.kubernetes.io/instance-type: g5.xlarge}
      taints: [{key: dedicated, value: gpu, effect: NoSchedule}]
      allocatable: {cpu: 4, pods: 9, nvidia.com/gpu: 1}
      daemons: {cpu: 500m}
      zones: [{name: a}, {name: b}]
  - name: large
    node:
      labels: {usage: gpu, node.kubernetes.io/instance-type: g5.12xlarge, topology.ebs.csi.aws.com/zone: a}
      allocatable: {cpu: 2, pods: 9, nvidia.com/gpu: 4}
  - {name: spare, node: {labels: {usage: system}, allocatable: {cpu: 8, pods: 9}}}
  - {name: running, ready: true, node: {labels: {usage: system}, allocatable: {cpu: 2, pods: 9}}}
`)
	inv.Time = now.Add(-59 * time.Minute)
	cluster := testCluster(t)
	cluster.Inventory = func() *inventory.Inventory { return inv }
	asks := func(limits string) string { return `containers: [{resources: {limits: {` + limits + `}}}]` }
	mounts := func(claim string) string {
		return asksForGPU + `, volumes: [{persistentVolumeClaim: {claimName: ` + claim + `}}]`
	}
	for name, c := range map[string]routeCase{
		"some group fits":          {"", asks("nvidia.com/gpu: 4"), "gpu", Pinned, ""},
		"none has enough":          {"", asks("nvidia.com/gpu: 8"), "gpu", NotPinned, "on large it asks for 8 nvidia.com/gpu, g5.12xlarge has 4"},
		"DaemonSets take the rest": {"", asks("nvidia.com/gpu: 1, cpu: 3600m"), "gpu", NotPinned, "has 3500m beside its DaemonSets"},
		"its own selector":         {"", asksForGPU + ", nodeSelector: {disk: ssd}", "gpu", NotPinned, "disk=ssd"},
		"a volume in some zone":    {"", mounts("near"), "gpu", Pinned, ""},
		"a volume in no zone":      {"", mounts("far"), "gpu", NotPinned, "claim far"},
		"a volume with a label":    {"", mounts("old"), "gpu", NotPinned, "claim old"},
		"a claim with no class":    {"", mounts("unbound"), "gpu", NotPinned, "not known yet"},
		"a system pod, node ready": {"namespace: kube-system", asks("cpu: 1"), "system", Pinned, ""},
		"a system pod, none ready": {
			"namespace: kube-system", asks("cpu: 4"), "system", NotPinned, "spare, which could run it, has no ready node",
		},
		"verify: false":    {"", "priorityClassName: low", "batch", Pinned, ""},
		"it pinned itself": {"", asks("nvidia.com/gpu: 8") + ", nodeSelector: {usage: gpu}", "gpu", Pinned, ""},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, "", cluster) })
	}

	inv.Entries = inv.Entries[2:]
	routeCase{"", asksForGPU, "gpu", NotPinned, "no node group or node has the labels usage=gpu"}.check(t, "", cluster)
	inv.Time = now.Add(-time.Hour)
	routeCase{"namespace: kube-system", "", "system", NotPinned, "an hour old"}.check(t, "", cluster)
	inv = nil
	routeCase{"namespace: kube-system", "", "system", NotPinned, "missing"}.check(t, "", cluster)
}

func TestAuditOnlyAnnotates(t *testing.T) {
	d := routeCase{"", asksForGPU + ", schedulingGates: [{name: queue}]", "gpu", Audited, "gates"}.check(t, "mode: audit", testCluster(t))
	assert.Equal(t, Additions{Annotations: map[string]string{WouldRouteAnnotation: "gpu", WouldNotPinAnnotation: d.Reason}}, d.Additions)
	assert.Empty(t, d.Warning)
}

func TestACoveredTolerationIsNotRepeated(t *testing.T) {
	for has, covered := range map[string]bool{
		`{operator: Exists}`:                               true,
		`{key: dedicated, operator: Exists}`:               true,
		`{key: dedicated, operator: Equal, value: gpu}`:    true,
		`{key: dedicated, value: cpu}`:                     false,
		`{key: other, operator: Exists}`:                   false,
		`{operator: Exists, effect: NoExecute}`:            false,
		`{key: dedicated, operator: Gt, value: gpu}`:       false,
		`{key: dedicated, value: gpu, effect: NoSchedule}`: true,
	} {
		d := routeCase{"", asksForGPU + ", tolerations: [" + has + "]", "gpu", Pinned, ""}.check(t, "", testCluster(t))
		assert.Equal(t, covered, len(d.Tolerations) == 0, has)
	}
}
