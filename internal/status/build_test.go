package status

import (
	"errors"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/verdict"
	"github.com/nodewake/nodewake/test/rig"
)

const unneededTaint = "DeletionCandidateOfClusterAutoscaler"

var (
	errDenied  = errors.New("denied")
	timeoutTag = autoscaler.Key{Kind: autoscaler.Option, Name: "scaledownunneededtime"}.Tag()
)

func TestWhatBecomesOfAnIdleNode(t *testing.T) {
	type scene struct {
		*world
		group *cloud.Group
		node  *corev1.Node
	}
	marked := func(s scene) { mark(s.node, unneededTaint, 3*time.Minute) }
	for _, c := range []struct {
		name    string
		arrange func(scene)
		state   IdleState
		says    string
	}{
		{"not marked yet", func(scene) {}, Unmarked, "goes 10m after the autoscaler finds it unneeded"},
		{"marked", marked, Unneeded, "goes in 7m"},
		{"the flag sets the timeout", func(s scene) { marked(s); s.flag("--scale-down-unneeded-time=30m") }, Unneeded, "goes in 27m"},
		{"the tag beats the flag", func(s scene) {
			marked(s)
			s.flag("--scale-down-unneeded-time=30m")
			s.group.Tags[timeoutTag] = "2m"
		}, Unneeded, "was due to go 1m ago"},
		{"being drained", func(s scene) { mark(s.node, "ToBeDeletedByClusterAutoscaler", 0) }, Removing, "being removed"},
		{"at the minimum", func(s scene) { s.group.ASG.MinSize = new(int32(1)) }, Kept, "kept by the group's minimum size of 1"},
		{"bare pods", func(s scene) {
			s.addPod("shell", s.node, nil).OwnerReferences = nil
			s.addPod("shell", s.node, nil).OwnerReferences = nil
		}, Kept, "kept by pods with no controller (ml/shell-0, ml/shell-1)"},
		{"a pod with nowhere to go", func(s scene) { s.addPod("web", s.node, nil) }, Kept, "(ml/web-0)"},
		{"the autoscaler has found the pod a place", func(s scene) { s.addPod("web", s.node, nil); marked(s) }, Unneeded, "goes in 7m"},
		{"a stopped autoscaler", func(s scene) { marked(s); s.autoscaler.Spec.Replicas = new(int32(0)) }, Kept, "that is not scaling"},
		{"no autoscaler", func(s scene) { marked(s); s.Deployments.Value = nil }, IdleUnknown, "when it goes is unknown"},
		{"budgets unread", func(s scene) { s.Budgets.Value, s.Budgets.Err = nil, errDenied }, IdleUnknown, "when it goes is unknown"},
		{"flags unread", func(s scene) {
			marked(s)
			s.Deployments.Value, s.Deployments.Err = nil, errDenied
		}, Unneeded, "unneeded for 3m; its timeout is unknown"},
		{"tags unread", func(s scene) {
			marked(s)
			s.NodeGroups.Value, s.NodeGroups.Err = nil, errDenied
		}, Unneeded, "unneeded for 3m; its timeout is unknown"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := scene{world: newWorld(t)}
			s.group = s.addGroup("gpu-a")
			s.node = s.join(s.group, fourGPUs)
			c.arrange(s)
			r := s.report()
			require.Len(t, r.Groups[0].Idle, 1)
			assert.Equal(t, c.state, r.Groups[0].Idle[0].State)
			assert.Contains(t, prose(t, r), c.says)
		})
	}
}

func TestAGroupsHealth(t *testing.T) {
	for _, c := range []struct {
		name    string
		arrange func(*world, *cloud.Group)
		state   HealthState
		says    string
	}{
		{"asleep", func(*world, *cloud.Group) {}, Healthy, "gpu-a g5.12xlarge us-east-1a 0/20 - Healthy"},
		{"a launch has just failed", func(w *world, g *cloud.Group) {
			g.ASG.DesiredCapacity = new(int32(2))
			w.record(g, failed(launching, noSpot, now.Add(-time.Minute), now.Add(-time.Minute)))
		}, Unhealthy, "NoCapacity cause: a launch failed 60s ago: There is no Spot capacity"},
		{"a launch failed long ago", func(w *world, g *cloud.Group) {
			w.record(g, failed(launching, noSpot, hoursAgo(5), hoursAgo(5)))
		}, Healthy, "last launch: failed 5h ago: There is no Spot capacity"},
		{"no device after an hour", func(w *world, g *cloud.Group) { w.join(g, nil) }, Unhealthy, "DeviceMissing cause: node node-0"},
		{"a new node is not idle", func(w *world, g *cloud.Group) {
			node := w.join(g, nil)
			node.CreationTimestamp, node.Status.Conditions[0].LastTransitionTime = metav1.NewTime(now), metav1.NewTime(now)
		}, Healthy, "1 of 1 group awake, 1 node, 0/4 devices"},
		{"full", func(w *world, g *cloud.Group) { w.join(g, fourGPUs); g.ASG.MaxSize = new(int32(1)) }, Full, "1/1 0/4 AtMaximum"},
		{"hidden from the autoscaler", func(_ *world, g *cloud.Group) { clear(g.Tags) }, Unhealthy, "NotDiscovered cause:"},
		{"being created", func(_ *world, g *cloud.Group) {
			g.ASG, g.Nodegroup.Status = nil, ekstypes.NodegroupStatusCreating
		}, Closed, "0/? - Closed cause:"},
		{"activities unread", func(w *world, g *cloud.Group) {
			w.Activities[g.Name] = cluster.Read[[]asgtypes.Activity]{Err: errDenied}
		}, HealthUnknown, "Not read: the scaling activities of gpu-a"},
		{"the group is unread, and has a node", func(w *world, g *cloud.Group) {
			w.join(g, fourGPUs)
			*g = cloud.Group{Name: g.Name, Err: errDenied}
		}, HealthUnknown, "gpu-a g5.12xlarge us-east-1a 1/? 0/4 Unknown"},
		{"nodes unread", func(w *world, g *cloud.Group) {
			w.join(g, fourGPUs)
			w.Nodes.Value, w.Nodes.Err = nil, errDenied
		}, HealthUnknown, "1/20 ? Unknown"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			c.arrange(w, w.addGroup("gpu-a"))
			r := w.report()
			assert.Equal(t, c.state, r.Groups[0].Health.State)
			assert.Equal(t, []string{"gpu"}, r.Groups[0].Pools)
			assert.Contains(t, prose(t, r), c.says)
		})
	}
}

func TestDevicesInUse(t *testing.T) {
	const slice, shared = "nvidia.com/mig-1g.10gb", "nvidia.com/gpu.shared"
	twoCores := rig.Resources{accelerator.NeuronCore: "2"}
	for name, c := range map[string]struct {
		offered rig.Resources
		pods    []rig.Resources
		want    []Devices
	}{
		"whole GPUs":  {fourGPUs, []rig.Resources{oneGPU, oneGPU, {"cpu": "1"}}, []Devices{{accelerator.NvidiaGPU, 2, 4}}},
		"time slices": {rig.Resources{shared: "16", accelerator.NvidiaGPU: "0"}, []rig.Resources{{shared: "3"}}, []Devices{{shared, 3, 16}}},
		"MIG beside whole GPUs": {
			rig.Resources{slice: "7", accelerator.NvidiaGPU: "3"}, []rig.Resources{{slice: "2"}},
			[]Devices{{accelerator.NvidiaGPU, 0, 3}, {slice, 2, 7}},
		},
		"cores count as their devices": {
			rig.Resources{accelerator.Neuron: "6", accelerator.NeuronCore: "12"},
			[]rig.Resources{{accelerator.Neuron: "1"}, twoCores, {accelerator.NeuronCore: "1"}}, []Devices{{accelerator.Neuron, 3, 6}},
		},
	} {
		w := newWorld(t)
		node := w.join(w.addGroup("gpu-a"), c.offered)
		for _, resources := range c.pods {
			w.addPod("train", node, resources)
		}
		assert.Equal(t, c.want, w.report().Groups[0].Devices, name)
	}
}

func TestPodsThatShareAClaimShareItsDevices(t *testing.T) {
	w := newWorld(t)
	node := w.join(w.addGroup("gpu-a"), nil)
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "two"}}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{Count: 2}}}
	w.DeviceClaims.Value = []*resourcev1.ResourceClaim{claim}
	for range 2 {
		w.addPod("train", node, nil).Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimName: &claim.Name}}
	}
	g := w.report().Groups[0]
	assert.Equal(t, []Devices{{accelerator.NvidiaGPU, 2, 4}}, g.Devices)
	assert.Empty(t, g.Idle)
}

func TestWorkloadsExplainAGroup(t *testing.T) {
	w := newWorld(t)
	node := w.join(w.addGroup("gpu-a"), fourGPUs)
	w.addPod("logs", node, nil).OwnerReferences[0].Kind = "DaemonSet"
	w.addPod("web", node, nil)
	for _, hash := range []string{"5d8f", "7c4b"} {
		pod := w.addPod("serve-"+hash, node, oneGPU)
		pod.OwnerReferences[0].Kind, pod.Labels = "ReplicaSet", map[string]string{"pod-template-hash": hash}
	}
	assert.Equal(t, []Use{{Workload{"ml", "Deployment", "serve"}, 2, 2}, {Workload{"ml", "Job", "web"}, 1, 0}}, w.report().Groups[0].UsedBy)
}

func TestWaitingPodsAreFoldedWithTheBlockedFirst(t *testing.T) {
	w := newWorld(t)
	w.addGroup("gpu-a")
	for range 3 {
		w.addPod("fits", nil, oneGPU)
	}
	w.addPod("huge", nil, rig.Resources{accelerator.NvidiaGPU: "8"})
	w.addPod("plain", nil, rig.Resources{"cpu": "1"})
	w.Pools = []string{"gpu"}
	r := w.report()
	require.Len(t, r.Waiting, 2, "the plain pod is in no pool")
	assert.Equal(t, []verdict.State{verdict.Blocked, verdict.Wakes}, []verdict.State{r.Waiting[0].Verdict.State, r.Waiting[1].Verdict.State})
	assert.Equal(t, 3, r.Groups[0].WaitingPods)
	assert.Contains(t, prose(t, r), "Job ml/fits: 3 pods for 5m, in pool gpu Wakes:")
	assert.Contains(t, prose(t, r), "nodewake explain -n ml huge-3")
}
