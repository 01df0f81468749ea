package verdict

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/steering"
)

var now = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

const (
	zoneKey = "topology.kubernetes.io/zone"
	gpuNode = `{labels: {kubernetes.io/hostname: New_Node, ` + zoneKey + `: a}, allocatable: {cpu: 4, pods: 9, nvidia.com/gpu: 1}}`
	// gpuPod is marked unschedulable. A case's pod is laid over it.
	gpuPod = `{metadata: {name: p, namespace: ml, uid: p, creationTimestamp: "2026-01-02T11:59:50Z", labels: {app: p}},
  spec: {containers: [{resources: {requests: {cpu: 1, nvidia.com/gpu: 1}}}]},
  status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}}`
	liveNode = `[{metadata: {name: "n", labels: {kubernetes.io/hostname: "n", ` + zoneKey + `: a}},
  status: {allocatable: {cpu: 4, pods: 9, nvidia.com/gpu: 1}, conditions: [{type: Ready, status: "True"}]}}]`
	unmarked = `status: {conditions: null}`
	full     = `{ready: true, stuckReason: AtMaximum, maxNodes: 1}`
)

// scene is a pod and a cluster with one healthy, empty GPU group. Each field is YAML that changes some of that.
type scene struct {
	pod, group, inventory   string
	nodes, pods, daemonSets string
	claims                  string
	template                bool
	// blind means that nothing but the inventory and the pod could be read.
	blind    bool
	steering steering.Reason
}

func lay[T any](t *testing.T, into *T, layers ...string) *T {
	t.Helper()
	for _, layer := range layers {
		require.NoError(t, yaml.UnmarshalStrict([]byte(layer), into), layer)
	}
	return into
}

func (s scene) judge(t *testing.T) Result {
	t.Helper()
	cfg, err := config.Parse([]byte(`pools: [{name: dra, match: [{deviceClasses: [gpu.nvidia.com]}]}]`))
	require.NoError(t, err)
	pod := lay(t, &corev1.Pod{}, gpuPod, s.pod)
	inv := lay(t, &inventory.Inventory{Time: now}, `autoscaler: {state: Running, minor: 36}`, s.inventory)
	entry := lay(t, &inventory.Entry{}, `{name: g, kind: group, node: `+gpuNode+`, template: `+gpuNode+`}`, s.group)
	inv.Entries = append([]inventory.Entry{*entry}, inv.Entries...)

	f := cluster.Facts{Request: cluster.Request{Config: cfg}, Now: now}
	if !s.blind {
		f.Parts = cluster.Nodes | cluster.AllPods | cluster.DaemonSets | cluster.SteeringSignal
		lay(t, &f.Nodes.Value, cmp.Or(s.nodes, "[]"))
		lay(t, &f.Pods.Value, cmp.Or(s.pods, "[]"))
		lay(t, &f.DaemonSets.Value, cmp.Or(s.daemonSets, "[]"))
		lay(t, &f.VolumeClaims.Value, cmp.Or(s.claims, "[]"))
		lay(t, &f.Volumes.Value, "[{metadata: {name: v}}]")
		lay(t, &f.StorageClasses.Value, "[]")
		lay(t, &f.DeviceClaims.Value, deviceClaimObjects)
		f.DeviceClaimTemplates.Value = []*resourcev1.ResourceClaimTemplate{}
		f.SteeringSignals.Value = []*coordinationv1.Lease{steering.NewSignal(steering.State{Reason: cmp.Or(s.steering, steering.Disabled)}, now)}
		if !s.template {
			f.Pods.Value = append(f.Pods.Value, pod)
		}
	}
	snapshot := cluster.New(f)
	judge := func(inv *inventory.Inventory, onlyFitting bool) Result {
		j := &Judge{Snapshot: snapshot, Inventory: inv, Routing: snapshot.Routing, OnlyFitting: onlyFitting}
		return j.judge(pod, !s.template)
	}
	// In every scene, leaving out a group that is too small must not change the verdict.
	wider := *inv
	small := lay(t, &inventory.Entry{}, `{name: small, kind: group, node: {allocatable: {cpu: 1m}}, template: `+gpuNode+`}`)
	wider.Entries = append([]inventory.Entry{*small}, inv.Entries...)
	require.Equal(t, judge(&wider, false).Verdict, judge(&wider, true).Verdict)
	return judge(inv, false)
}

const deviceClaimObjects = `
- {metadata: {name: one, namespace: ml}, spec: {devices: {requests: [{exactly: {deviceClassName: gpu.nvidia.com}}]}}}
- {metadata: {name: two, namespace: ml}, spec: {devices: {requests: [{exactly: {deviceClassName: gpu.nvidia.com, count: 2}}]}}}
- {metadata: {name: slice, namespace: ml}, spec: {devices: {requests: [{exactly: {deviceClassName: mig.nvidia.com}}]}}}
- metadata: {name: taken, namespace: ml}
  spec: {devices: {requests: [{exactly: {deviceClassName: gpu.nvidia.com}}]}}
  status: {allocation: {nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: ["n"]}]}]}}}`

type verdictCase struct {
	scene

	state       State
	reason      Reason
	says        string
	fits, wakes bool
}

func check(t *testing.T, cases map[string]verdictCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			r := c.judge(t)
			assert.Equal(t, fmt.Sprint(c.state, " ", c.reason, " ", c.fits, c.wakes),
				fmt.Sprint(r.State, " ", r.Reason, " ", r.Groups[0].Fits, r.Groups[0].Wakes), r.Message)
			assert.Contains(t, r.Message+" "+r.Fix, c.says)
			assert.NotContains(t, r.Message+r.Fix, "%!")
		})
	}
}

func failure(reason Reason, age time.Duration) string {
	return fmt.Sprintf(`{reason: %s, message: AWS's words, seenOn: g, time: %q}`, reason, now.Add(-age).Format(time.RFC3339))
}

func TestLaunches(t *testing.T) {
	health := func(fields string) scene { return scene{group: "health: {" + fields + "}"} }
	starting := func(stage string) string {
		return `coming: 1, newest: {id: i-1, node: "n", launched: "2026-01-02T11:58:00Z", stage: ` + stage + `}`
	}
	const backedOff = "problems: [{reason: BackedOff, message: backed off}]"
	const rival = `[{metadata: {uid: older}, spec: {containers: [{resources: {requests: {nvidia.com/gpu: 1}}}]},
  status: {conditions: [{type: PodScheduled, reason: Unschedulable}]}}]`
	check(t, map[string]verdictCase{
		"a healthy group":     {scene{}, Wakes, GroupWakes, "group g", true, true},
		"a recent failure":    {health("problems: [" + failure(SubnetFull, 0) + "]"), Blocked, SubnetFull, "AWS's words", true, false},
		"an older failure":    {health("lastFailure: " + failure(NoCapacity, time.Hour)), Unknown, NoCapacity, "60m ago", true, true},
		"last week's lack":    {health("lastFailure: " + failure(NoCapacity, 170*time.Hour)), Wakes, GroupWakes, "", true, true},
		"last week's quota":   {health("lastFailure: " + failure(QuotaExceeded, 170*time.Hour)), Unknown, QuotaExceeded, "", true, true},
		"AWS keeps on trying": {health("unlaunched: 1, lastFailure: " + failure(NoCapacity, time.Hour)), Blocked, NoCapacity, "", true, false},
		"a back-off's cause": {
			health(backedOff + ", lastFailure: " + failure(QuotaExceeded, 4*time.Minute)), Blocked, QuotaExceeded, "AWS's words", true, false,
		},
		"launching":       {health("unlaunched: 1"), Starting, Launching, "", true, true},
		"not ready yet":   {health(starting("NotReady")), Starting, Joining, "2m ago", true, true},
		"awaiting device": {health(starting("AwaitingDevice")), Starting, AwaitingDevice, "Node n", true, true},
		"the coming node is taken": {
			scene{group: "{stuckReason: AtMaximum, maxNodes: 1, health: {" + starting("Joining") + "}}", pods: rival},
			Blocked, AtMaximum, "", true, false,
		},
		"at its maximum with no ready node": {scene{group: "{stuckReason: AtMaximum}"}, Blocked, NodeNotReady, "", true, false},
		"a plugin that is shut out": {
			health("gaps: [{resource: nvidia.com/gpu, reason: PluginShutOut}]"), Blocked, NoDevicePlugin, "tolerate", false, true,
		},
		"no plugin in sight": {health("gaps: [{resource: nvidia.com/gpu, reason: PluginNotFound}]"), Unknown, NoDevicePlugin, "", true, true},
		"another's gap":      {health("gaps: [{resource: vpc.amazonaws.com/efa, reason: NotOffered}]"), Wakes, GroupWakes, "", true, true},
		"an issue in EKS":    {health("issues: [no role]"), Unknown, GroupDegraded, "no role", true, true},
		"a cluster limit":    {health("limit: --cores-total=0:8"), Blocked, ClusterLimit, "--cores-total=0:8", true, false},
	})
}

func TestTheAutoscalersSettings(t *testing.T) {
	with := func(fields string) string { return "autoscaler: {" + fields + "}" }
	flag := func(name, value string) string { return with(fmt.Sprintf("flags: {%s: [%q]}", name, value)) }
	const volcano, tainted = "{spec: {schedulerName: volcano}, " + unmarked + "}", "template: {taints: [{key: warm, effect: NoSchedule}]}"
	const onlyInTag = `{ready: true, health: {seen: true}, template: {allocatable: {a.io/b: 1}}}`
	const asksForTag = "spec: {containers: [{resources: {requests: {a.io/b: 1}}}]}"
	check(t, map[string]verdictCase{
		"not found":         {scene{inventory: with("state: NotFound")}, Unknown, AutoscalerNotFound, "", true, true},
		"scaled to zero":    {scene{inventory: with("state: ScaledToZero")}, Blocked, AutoscalerStopped, "", true, false},
		"an older syncer":   {scene{inventory: "autoscaler: null"}, Unknown, AutoscalerNotFound, "older syncer", true, true},
		"an old inventory":  {scene{inventory: `time: "2026-01-01T12:00:00Z"`}, Unknown, InventoryOutdated, "24h ago", true, true},
		"the usual cut-off": {scene{pod: "spec: {priority: -11}"}, Blocked, LowPriority, "", true, false},
		"its own cut-off": {
			scene{pod: "spec: {priority: -11}", inventory: flag("expendable-pods-priority-cutoff", "-20")}, Wakes, GroupWakes, "", true, true,
		},
		"a class that was not read": {scene{pod: "spec: {priorityClassName: low}", template: true}, Unknown, NotChecked, "low", true, true},
		"another scheduler":         {scene{pod: volcano, template: true}, Unknown, OtherScheduler, "", true, true},
		"a bypassed scheduler": {
			scene{pod: volcano, inventory: flag("bypassed-scheduler-names", "a,volcano")}, Wakes, GroupWakes, "", true, true,
		},
		"a scheduler not allowed": {scene{inventory: flag("allowed-scheduler-names", "volcano")}, Blocked, OtherScheduler, "", true, false},
		"a short delay":           {scene{inventory: flag("new-pod-scale-up-delay", "70s")}, Wakes, GroupWakes, "delay of 60s", true, true},
		"nodewake's own hold": {
			scene{pod: "metadata: {annotations: {nodewake.io/hold: 1h, " + steering.DelayAnnotation + ": 1h}}"}, Wakes, GroupWakes, "", true, true,
		},
		"a stale taint tag": {scene{group: tainted}, Blocked, WrongTags, "Delete the stale tag", true, false},
		"a start-up taint":  {scene{group: tainted, inventory: flag("startup-taint", "warm")}, Wakes, GroupWakes, "", true, true},
		"CSI-aware planning on 1.35": {
			scene{inventory: with(`minor: 35, flags: {enable-csi-node-aware-scheduling: ["true"]}`)}, Blocked, NeedsLiveNode, "", true, false,
		},
		"CSI-aware planning on 1.36": {scene{inventory: flag("enable-csi-node-aware-scheduling", "true")}, Wakes, GroupWakes, "", true, true},
		"1.35 adds a tag's resource to a live node": {
			scene{pod: asksForTag, group: onlyInTag, inventory: with("minor: 35")}, Blocked, WrongTags, "in vain", false, true,
		},
		"tags that audit mode has not written": {
			scene{group: "actual: {allocatable: {cpu: 4, pods: 9}}"}, Blocked, WrongTags, "Leave audit mode", true, false,
		},
		"1.36 does not": {scene{pod: asksForTag, group: onlyInTag}, Blocked, NoGroupFits, "", false, false},
		"groups that nodewake does not read": {
			scene{pod: "spec: {nodeSelector: {a: b}}", inventory: with("otherGroups: 2")}, Unknown, GroupsUnread, "2 groups", false, false,
		},
		"it has not acted": {
			scene{pod: `{metadata: {creationTimestamp: "2026-01-02T11:00:00Z"},
  status: {conditions: [{type: PodScheduled, reason: Unschedulable, lastTransitionTime: "2026-01-02T11:00:00Z"}]}}`},
			Unknown, Overdue, "60m", true, true,
		},
	})
}

func TestClaims(t *testing.T) {
	claiming := func(name string) string {
		return "spec: {containers: [{}], resourceClaims: [{resourceClaimName: " + name + "}]}"
	}
	const driver, mounts = "health: {draDriver: true}", "spec: {volumes: [{persistentVolumeClaim: {claimName: c}}]}"
	claim := func(meta, spec string) string {
		return `[{metadata: {name: c, namespace: ml, resourceVersion: "1", ` + meta + `}, spec: {` + spec + `}}]`
	}
	const steers = steering.Steering
	check(t, map[string]verdictCase{
		"DRA while a syncer steers": {scene{pod: claiming("one"), group: driver, steering: steers}, Wakes, Steered, "", true, true},
		"DRA while none does":       {scene{pod: claiming("one"), group: driver}, Blocked, DeviceClaim, "", true, false},
		"DRA with no driver":        {scene{pod: claiming("one"), steering: steers}, Blocked, DeviceClaim, "no DRA driver", true, false},
		"DRA for a slice":           {scene{pod: claiming("slice"), group: driver, steering: steers}, Blocked, DeviceClaim, "whole", true, false},
		"DRA for too many":          {scene{pod: claiming("two")}, Blocked, NoGroupFits, "claims 2 nvidia.com/gpu", false, false},
		"DRA on a live group":       {scene{pod: claiming("one"), group: "{ready: true, " + driver + "}"}, Wakes, GroupWakes, "", true, true},
		"DRA before 1.35":           {scene{pod: claiming("one"), inventory: "autoscaler: {minor: 33}"}, Wakes, GroupWakes, "", true, true},
		"DRA that cannot be read":   {scene{pod: claiming("one"), blind: true}, Unknown, DeviceClaim, "", true, false},
		"an allocated claim":        {scene{pod: claiming("taken"), group: "ready: true"}, Blocked, ClaimInUse, "", true, false},

		"a bound claim":         {scene{pod: mounts, claims: claim("", "volumeName: v")}, Wakes, GroupWakes, "", true, true},
		"an unread claim":       {scene{pod: mounts, blind: true}, Unknown, NotChecked, "", true, true},
		"a volume that is gone": {scene{pod: mounts, claims: claim("", "volumeName: gone")}, Blocked, ClaimUnbound, "gone", true, false},
		"a claim being deleted": {
			scene{pod: mounts, claims: claim(`deletionTimestamp: "2026-01-02T11:00:00Z"`, "volumeName: v")}, Blocked, ClaimMissing, "", true, false,
		},
		"a claim for one pod": {
			scene{
				pod: mounts, claims: claim("", "volumeName: v, accessModes: [ReadWriteOncePod]"),
				pods: `[{metadata: {name: first, namespace: ml}, spec: {nodeName: "n", volumes: [{persistentVolumeClaim: {claimName: c}}]}}]`,
			},
			Blocked, ClaimInUse, "first", true, false,
		},
	})
}

func TestOtherPods(t *testing.T) {
	rule := func(kind, key, app, more string) string {
		return fmt.Sprintf(`affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [
  {topologyKey: %s, labelSelector: {matchLabels: {app: %s}}, %s}]}}`, kind, key, app, more)
	}
	running := func(namespace, app, spec string) string {
		return fmt.Sprintf(`[{metadata: {name: other, namespace: %s, labels: {app: %s}}, spec: {nodeName: "n", %s}}]`, namespace, app, spec)
	}
	const (
		host, apart, near = corev1.LabelHostname, "podAntiAffinity", "podAffinity"
		agent             = `[{metadata: {name: agent, namespace: ml}, spec: {template: {metadata: {labels: {app: agent}}}}}]`
		spreads           = `spec: {topologySpreadConstraints: [
  {topologyKey: ` + zoneKey + `, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: p}}}]}`
		twoZones = `[{metadata: {name: "n", labels: {` + zoneKey + `: a}}}, {metadata: {name: m, labels: {` + zoneKey + `: b}}}]`
		port     = "containers: [{ports: [{hostPort: 80}]}]"
	)
	beside := func(spec, pods string) scene { return scene{pod: "spec: {" + spec + "}", nodes: liveNode, pods: pods} }
	inFull := func(spec, pods string) scene {
		return scene{pod: "spec: {" + spec + "}", group: full, nodes: liveNode, pods: pods, template: true}
	}
	takesGPU := running("ml", "x", "containers: [{resources: {requests: {nvidia.com/gpu: 1}}}]")
	check(t, map[string]verdictCase{
		"kept away by another": {beside("", running("ml", "x", rule(apart, zoneKey, "p", ""))), Blocked, PodAntiAffinity, "other", false, false},
		"another namespace":    {beside(rule(apart, zoneKey, "x", ""), running("web", "x", "")), Wakes, GroupWakes, "", true, true},
		"every namespace": {
			beside(rule(apart, zoneKey, "x", "namespaceSelector: {}"), running("web", "x", "")), Blocked, PodAntiAffinity, "", false, false,
		},
		"the first of its kind": {beside(rule(near, host, "p", ""), ""), Wakes, GroupWakes, "", true, true},
		"near a waiting pod": {
			beside(rule(near, host, "x", ""), `[{metadata: {namespace: ml, labels: {app: x}}}]`), Unknown, PodAffinity, "", true, true,
		},
		"near a DaemonSet": {scene{pod: "spec: {" + rule(near, host, "agent", "") + "}", daemonSets: agent}, Wakes, GroupWakes, "", true, true},
		"apart from a DaemonSet": {
			scene{pod: "spec: {" + rule(apart, host, "agent", "") + "}", daemonSets: agent}, Blocked, PodAntiAffinity, "ml/agent", false, false,
		},
		"a zone with no group": {
			scene{pod: spreads, nodes: twoZones, pods: running("ml", "p", "")}, Blocked, TopologySpread, "in b", false, false,
		},
		"an even spread": {scene{pod: spreads, nodes: twoZones}, Wakes, GroupWakes, "", true, true},
		"unread pods":    {scene{pod: spreads, blind: true}, Unknown, NotChecked, "", true, true},

		"room in a group at its maximum": {inFull("", ""), Running, NodeHasRoom, "Node n", true, false},
		"no room":                        {inFull("", takesGPU), Blocked, AtMaximum, "", true, false},
		"room that its own replica has": {
			inFull("", `[{metadata: {namespace: ml, labels: {pod-template-hash: abc},
  ownerReferences: [{kind: ReplicaSet, name: p-abc, controller: true}]},
  spec: {nodeName: "n", containers: [{resources: {requests: {nvidia.com/gpu: 1}}}]}}]`), Running, NodeHasRoom, "", true, false,
		},
		"room by preemption":        {inFull("priority: 5", takesGPU), Running, NodeHasRoom, "", true, false},
		"a pod that never preempts": {inFull("priority: 5, preemptionPolicy: Never", takesGPU), Blocked, AtMaximum, "", true, false},
		"a host port in use":        {inFull(port, running("ml", "x", port)), Blocked, AtMaximum, "", true, false},
		"room that cannot be seen":  {scene{group: full, template: true, blind: true}, Unknown, RoomUnknown, "", true, false},
	})
}

func TestWhatOnlyANodeShows(t *testing.T) {
	asks := func(name string) string { return "spec: {containers: [{resources: {requests: {" + name + ": 1}}}]}" }
	const karpenter = `entries: [{name: other, kind: ungrouped, ready: true,
  node: {labels: {karpenter.sh/nodepool: a}, allocatable: {cpu: 4, pods: 9, amd.com/gpu: 1, nvidia.com/gpu: 1}}}]`
	check(t, map[string]verdictCase{
		"a MIG slice":     {scene{pod: asks("nvidia.com/mig-1g.5gb")}, Blocked, NotSeenYet, "resources/nvidia.com/mig-1g.5gb", false, false},
		"a GPU's label":   {scene{pod: "spec: {nodeSelector: {nvidia.com/gpu.product: A10G}}"}, Blocked, NotSeenYet, "label/", false, false},
		"after a node":    {scene{pod: asks("nvidia.com/mig-1g.5gb"), group: "health: {seen: true}"}, Blocked, NoGroupFits, "", false, false},
		"another maker's": {scene{pod: asks("amd.com/gpu")}, Blocked, NoGroupFits, "has none", false, false},
		"Karpenter's":     {scene{pod: asks("amd.com/gpu"), inventory: karpenter}, Unknown, OtherAutoscaler, "", false, false},
	})
}

func TestAPodWithANode(t *testing.T) {
	on := func(status string) scene {
		return scene{pod: `{spec: {nodeName: "n"}, status: {` + status + "}}", nodes: liveNode}
	}
	waits := func(list, reason string) string { return list + ": [{state: {waiting: {reason: " + reason + "}}}]" }
	check(t, map[string]verdictCase{
		"running":     {on("phase: Running"), Running, OnNode, "", true, true},
		"done":        {on("phase: Succeeded"), Running, Finished, "", true, true},
		"starting":    {on(waits("containerStatuses", "ContainerCreating")), Starting, PullingImage, "", true, true},
		"no image":    {on(waits("initContainerStatuses", "ErrImagePull")), Blocked, ImagePullFailed, "", true, true},
		"crashing":    {on("phase: Running, " + waits("containerStatuses", "CrashLoopBackOff")), Blocked, ContainerFailed, "", true, true},
		"rejected":    {on("phase: Failed, reason: UnexpectedAdmissionError"), Blocked, PodRejected, "UnexpectedAdmissionError", true, true},
		"slow":        {on(`conditions: [{type: PodScheduled, lastTransitionTime: "2026-01-02T10:00:00Z"}]`), Unknown, Overdue, "", true, true},
		"a lost node": {scene{pod: "spec: {nodeName: gone}"}, Blocked, NodeMissing, "", true, true},
	})
}
