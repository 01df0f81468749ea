package wake

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/test/rig"
)

func withHostPort(pod *corev1.Pod) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
}

func withVolume(pod *corev1.Pod) {
	claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
}

func (w *world) addVolumeClaim(spec corev1.PersistentVolumeClaimSpec) {
	w.VolumeClaims.Value = []*corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "data"}, Spec: spec}}
}

func TestAPodThatACopyCannotSpeakForStopsItsCohort(t *testing.T) {
	for name, edit := range map[string]func(*world, *corev1.Pod){
		"host port":       func(_ *world, pod *corev1.Pod) { withHostPort(pod) },
		"other scheduler": func(_ *world, pod *corev1.Pod) { pod.Spec.SchedulerName = "volcano" },
		"opted out":       func(_ *world, pod *corev1.Pod) { pod.Labels = map[string]string{routing.PoolLabel: "none"} },
		"hold is refused": func(w *world, pod *corev1.Pod) { w.input.Unholdable = sets.New(pod.UID) },
		"anti-affinity": func(_ *world, pod *corev1.Pod) {
			terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname}}
			pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
		},
		"required spread": func(_ *world, pod *corev1.Pod) {
			pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{TopologyKey: "usage", WhenUnsatisfiable: corev1.DoNotSchedule}}
		},
		"unbound claim that limits placement": func(w *world, pod *corev1.Pod) {
			withVolume(pod)
			w.addVolumeClaim(corev1.PersistentVolumeClaimSpec{StorageClassName: new("ebs")})
			w.StorageClasses.Value = []*storagev1.StorageClass{{ObjectMeta: metav1.ObjectMeta{Name: "ebs"}, Provisioner: "ebs.csi.aws.com"}}
		},
		"fits a self-managed group": func(w *world, pod *corev1.Pod) {
			g := w.addGroup("own", 1)
			g.Nodegroup, g.Tags["k8s.io/cluster-autoscaler/node-template/label/usage"] = nil, "other"
			pod.Namespace, pod.Spec.NodeSelector = "other", nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, preferAB, "a", "b")
			w.addPod("p")
			w.addPod("other", func(pod *corev1.Pod) { edit(w, pod) })
			w.expect(time.Second, standIns{})
			assert.Equal(t, Unsteerable, w.stepOf("other"))
			assert.Equal(t, Blocked, w.stepOf("p"))
		})
	}
}

func TestAnEventNamesNoClaimOfAnotherNamespace(t *testing.T) {
	for namespace, want := range map[string]string{
		"ml":    "cannot be steered: its volume claim data is not bound yet",
		"other": "cannot be steered: a stand-in cannot carry one of its claims.",
	} {
		w := newWorld(t, preferAB, "a", "b")
		w.addVolumeClaim(corev1.PersistentVolumeClaimSpec{StorageClassName: new("ebs")})
		w.VolumeClaims.Value[0].Namespace = namespace
		w.StorageClasses.Value = []*storagev1.StorageClass{{ObjectMeta: metav1.ObjectMeta{Name: "ebs"}, Provisioner: "ebs.csi.aws.com"}}
		w.addPod("p")
		w.addPod("blocker", withVolume).Namespace = namespace
		w.expect(time.Second, standIns{})
		assert.Contains(t, strings.Join(w.events, "\n"), want)
	}
}

func TestAPodThatTheAutoscalerPassesOverGetsNoStandInAndStopsNobody(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Pod){
		"gated":      func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}} },
		"expendable": func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(-11)) },
		"preempting": func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "node" },
		"daemon":     func(pod *corev1.Pod) { pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet"}} },
		"not marked": func(pod *corev1.Pod) { pod.Status.Conditions = nil },
		"deleted":    func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) },
		"provisioning request": func(pod *corev1.Pod) {
			pod.Annotations["autoscaling.x-k8s.io/consume-provisioning-request"] = "job"
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, preferAB, "a", "b")
			w.addPod("p")
			w.addPod("other", edit)
			w.expect(steering.FirstHold+time.Second, standIns{"p": {"a"}}, "p")
		})
	}
}

func TestAPodOfNoPoolIsHeldOnlyWhileStandInsCompeteWithIt(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	w.addPod("outsider", func(pod *corev1.Pod) { pod.Namespace, pod.Annotations = "other", nil })
	w.expect(5*time.Second, standIns{})
	w.addPod("p")
	w.expect(4*time.Second, standIns{"p": {"a"}, "outsider": {"a", "b"}}, "p", "outsider")
	w.request("a", 2)
	w.expect(tick, standIns{}, "p")
}

func TestABoundVolumeLimitsTheGroups(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b", "c")
	w.group("b").Zones = []fit.Zone{{Name: "us-east-1b"}, {Name: "us-east-1a"}}
	w.group("c").Zones = []fit.Zone{{Name: "us-east-1b"}}
	w.addVolumeClaim(corev1.PersistentVolumeClaimSpec{VolumeName: "disk"})
	affinity := &corev1.VolumeNodeAffinity{Required: fit.InZones("us-east-1b")}
	w.Volumes.Value = []*corev1.PersistentVolume{
		{ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Spec: corev1.PersistentVolumeSpec{NodeAffinity: affinity}},
	}
	w.addPod("p", withVolume)
	w.expect(time.Second, standIns{"p": {"c"}}, "p")
}

func TestSteeringStopsForGoodOnceANodeDoesNotTakeThePod(t *testing.T) {
	for name, spoil := range map[string]func(*corev1.Node){
		"a taint from user data":       func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "team", Effect: "NoSchedule"}} },
		"a label is missing":           func(n *corev1.Node) { delete(n.Labels, "usage") },
		"the scheduler has its reason": func(*corev1.Node) {},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, preferAB, "a", "b")
			w.addPod("p")
			w.run(time.Second)
			spoil(w.addNode("a"))
			w.expect(settleTime+schedulerWait+2*time.Second, standIns{})
			w.Nodes.Value, w.group("a").ASG.Instances = nil, nil
			w.request("a", -1)
			w.expect(5*time.Second, standIns{})
			assert.Equal(t, NotTaken, w.stepOf("p"))
		})
	}
}

func TestAPodWhoseNodeWentToAnotherIsSteeredAgain(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	w.addPod("p")
	w.run(time.Second)
	node := w.addNode("a")
	w.run(5 * time.Second)
	w.addPod("quicker", func(pod *corev1.Pod) { pod.Spec.NodeName = node.Name })
	w.expect(15*time.Second, standIns{"p": {"a"}}, "p")
}

func TestEveryHoldEnds(t *testing.T) {
	for name, restarts := range map[string]bool{"in one process": false, "across restarts": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "startTimeout: 2m", "a")
			w.addPod("p")
			var held time.Duration
			for range 10 {
				// There is always a node that seems about to get its device.
				removeGPUs(w.addNode("a"))
				for range 60 {
					w.run(tick)
					held += tick * time.Duration(len(w.held()))
				}
				if restarts {
					w.memory = Memory{}
				}
			}
			assert.InDelta(t, 119, held.Seconds(), 1)
		})
	}
}

func TestAnAutoscalerThatIgnoresAStandInGetsThePodBack(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	first := w.addPod("p")
	w.expect(29*time.Second, standIns{"p": {"a"}}, "p")
	w.expect(3*time.Second, standIns{})
	w.removePod(first)
	w.addPod("q")
	w.expect(time.Second, standIns{})
	w.expect(ignoredPause+5*time.Second, standIns{"q": {"a"}}, "q")
	w.run(30 * time.Second)
	for range 20 {
		w.expect(10*time.Second, standIns{})
	}
}

func TestASyncerThatMayNotSteerLetsGoAndStillReports(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	w.addPod("p")
	w.run(time.Second)
	w.input.State.Reason = steering.NoBypass
	w.expect(tick, standIns{})
	w.request("a", 1)
	w.fail("a", rig.LaunchFailure{Text: "Broken."})
	w.expect(time.Minute, standIns{})
	assert.Contains(t, w.events,
		"p LaunchFailed: Node group a could not deliver a node (LaunchFailed): Broken. The autoscaler goes on at its own pace.")
}

func TestANewProcessTakesOverHoldsAndStandIns(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	w.addPod("p")
	w.run(20 * time.Second)
	w.memory = Memory{}
	w.run(tick)
	assert.Empty(t, w.plan.Withdraw)
	w.expect(5*time.Second, standIns{"p": {"a"}}, "p")
	w.request("a", 1)
	w.memory = Memory{}
	w.expect(tick, standIns{}, "p")
}

func TestTenThousandPodsAreLeftToTheAutoscaler(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	for i := range 10_000 {
		w.addPod(fmt.Sprint("p", i))
	}
	w.run(2 * tick)
	assert.True(t, w.plan.Flooded)
	assert.Empty(t, w.plan.Hold)
	assert.Empty(t, w.standIns())
	assert.Empty(t, w.held())
	assert.Len(t, w.events, maxToldPerPool)
}

// draWorld has a DRA driver in place of the device plugin, and the pod p with a claim.
func draWorld(t *testing.T, request resourcev1.ExactDeviceRequest) *world {
	w := newWorld(t, "", "one-gpu")
	w.DaemonSets.Value = nil
	w.addDaemonSet("nvidia-dra-driver").NodeSelector = map[string]string{"nvidia.com/gpu.present": "true"}
	w.addGroup("four-gpus", 4)
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "gpus"}}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: &request}}
	w.DeviceClaims.Value = []*resourcev1.ResourceClaim{claim}
	w.addPod("p", withDeviceClaim)
	return w
}

func withDeviceClaim(pod *corev1.Pod) {
	delete(pod.Spec.Containers[0].Resources.Limits, accelerator.NvidiaGPU)
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpus", ResourceClaimName: new("gpus")}}
}

func TestADeviceClaimGetsAStandInThatAsksForAsManyDevices(t *testing.T) {
	w := draWorld(t, resourcev1.ExactDeviceRequest{DeviceClassName: gpuDriver, Count: 2})
	w.expect(time.Second, standIns{"p": {"four-gpus"}}, "p")
	assert.Equal(t, "2", w.StandIns()[0].Spec.Containers[0].Resources.Limits.Name(accelerator.NvidiaGPU, "").String())

	// The node's driver is slow, and no second node may start meanwhile.
	removeGPUs(w.addNode("four-gpus"))
	for range 120 {
		w.run(time.Second)
		assert.Empty(t, w.standIns())
	}
}

func TestOtherDeviceClaimsGetNoStandIn(t *testing.T) {
	for name, edit := range map[string]func(*world, *resourcev1.ExactDeviceRequest){
		"a selector": func(_ *world, r *resourcev1.ExactDeviceRequest) { r.Selectors = []resourcev1.DeviceSelector{{}} },
		"all devices": func(_ *world, r *resourcev1.ExactDeviceRequest) {
			r.AllocationMode = resourcev1.DeviceAllocationModeAll
		},
		"MIG slices":    func(_ *world, r *resourcev1.ExactDeviceRequest) { r.DeviceClassName = "mig.nvidia.com" },
		"too many":      func(_ *world, r *resourcev1.ExactDeviceRequest) { r.Count = 5 },
		"no such claim": func(w *world, _ *resourcev1.ExactDeviceRequest) { w.DeviceClaims.Value = nil },
		"a shared one":  func(w *world, _ *resourcev1.ExactDeviceRequest) { w.addPod("q", withDeviceClaim) },
		"an allocated one": func(w *world, _ *resourcev1.ExactDeviceRequest) {
			w.DeviceClaims.Value[0].Status.Allocation = &resourcev1.AllocationResult{}
		},
		"the driver runs elsewhere": func(w *world, _ *resourcev1.ExactDeviceRequest) {
			w.DaemonSets.Value[0].Spec.Template.Spec.NodeSelector["team"] = "other"
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := draWorld(t, resourcev1.ExactDeviceRequest{DeviceClassName: gpuDriver})
			edit(w, w.DeviceClaims.Value[0].Spec.Devices.Requests[0].Exactly)
			w.expect(time.Second, standIns{})
		})
	}
}

func TestAPodThatFitsNoGroupIsToldWhyOnce(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	w.addPod("p", func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = rig.Resources{accelerator.NvidiaGPU: "8"}.List()
	})
	w.expect(time.Minute, standIns{})
	if assert.Len(t, w.events, 1) {
		assert.Regexp(t, "^p CannotWake: .*nvidia.com/gpu", w.events[0])
	}
}
