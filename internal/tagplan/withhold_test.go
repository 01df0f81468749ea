package tagplan

import (
	"strings"
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/test/rig"
)

// withheld makes a pass, and returns the reason for each tag that it leaves out.
func (w *world) withheld() map[string]Reason {
	w.t.Helper()
	reasons := map[string]Reason{}
	for _, tag := range w.sync().Withheld {
		assert.NotContains(w.t, w.Tags, tag.Key)
		assert.NotEmpty(w.t, tag.Message)
		reasons[strings.TrimPrefix(tag.Key, prefix)] = tag.Reason
	}
	return reasons
}

func (w *world) useDevice(device corev1.ResourceName, wholeGPUs int64) {
	w.Types[0].WholeGPUs, w.Types[0].Accelerators = wholeGPUs, map[corev1.ResourceName]int64{device: 1}
}

func TestNoTagStopsTheAutoscaler(t *testing.T) {
	const label, zero = "label/" + autoscaler.LabelAccelerator, "resources/" + gpu
	wakeMorePods := []string{label, "label/" + fit.LabelZoneID, "resources/ephemeral-storage", "resources/pods"}
	for name, c := range map[string]struct {
		arrange func(*world)
		want    []string
	}{
		"whole GPUs":                         {func(w *world) { w.visit(resources{gpu: "4"}) }, nil},
		"only MIG":                           {func(w *world) { w.visit(resources{slice: "28"}) }, []string{zero}},
		"only shares":                        {func(w *world) { w.visit(resources{gpu + ".shared": "8"}) }, []string{zero}},
		"AMD":                                {func(w *world) { w.useDevice(accelerator.AMDGPU, 1) }, []string{zero}},
		"Gaudi":                              {func(w *world) { w.useDevice(accelerator.Gaudi, 1) }, []string{zero}},
		"a declared zero":                    {func(w *world) { w.Nodegroup.Tags[prefix+zero] = "0" }, append(wakeMorePods, zero)},
		"a fractional GPU that has not come": {func(w *world) { w.useDevice(gpu, 0); w.join(nil, nil) }, nil},
		"Neuron": {func(w *world) { w.useDevice(accelerator.Neuron, 0) },
			append(wakeMorePods, "resources/"+string(accelerator.Neuron))},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Nodegroup.Labels[autoscaler.LabelAccelerator] = "x"
			c.arrange(w)
			want := map[string]Reason{}
			for _, key := range c.want {
				want[key] = StopsAutoscaler
			}
			assert.Equal(t, want, w.withheld())
			seen := w.AsAutoscalerSees(w.Tags)
			seen.Nodegroup = nil
			assert.False(t, autoscaler.StopsScaleUp(new(seen.Template())))
		})
	}
}

func TestADeviceIsTaggedOnlyWhileItCanCome(t *testing.T) {
	const neuron = "resources/" + string(accelerator.Neuron)
	w := newWorld(t)
	w.useDevice(accelerator.Neuron, 0)
	w.DaemonSets = []*appsv1.DaemonSet{}
	assert.Equal(t, map[string]Reason{neuron: NoDevicePlugin}, w.withheld())

	w.DaemonSets, w.Nodes = nil, nil
	assert.Equal(t, map[string]Reason{neuron: DeviceUnchecked}, w.withheld(), "a pass that cannot see the cluster changes nothing")

	w.empty()
	w.DaemonSets = []*appsv1.DaemonSet{daemonSet("neuron-device-plugin", nil)}
	assert.Empty(t, w.withheld())

	w.join(nil, nil)
	assert.Equal(t, map[string]Reason{neuron: DeviceMissing}, w.withheld())
	w.empty()
	assert.Empty(t, w.withheld())
	assert.Equal(t, "1", w.template()[neuron])
}

func TestSlicesComeBackButAPatchedResourceDoesNot(t *testing.T) {
	w := newWorld(t)
	w.visit(resources{slice: "28", "example.com/dongle": "1"})
	assert.Subset(t, w.template(), tags{"resources/" + slice: "28", "resources/example.com/dongle": "1"})
	w.visit(nil)
	assert.Equal(t, "28", w.template()["resources/"+slice])
	assert.NotContains(t, w.template(), "resources/example.com/dongle")
}

func TestStartupTaintsGetNoTag(t *testing.T) {
	w := newWorld(t)
	w.Flags = autoscaler.Flags{"startup-taint": {"flagged", gpu}}
	for _, key := range []string{"cni.istio.io/not-ready", "flagged", "warming", "dedicated", gpu} {
		w.taint(key, "", ekstypes.TaintEffectNoSchedule)
	}
	want := map[string]Reason{"taint/cni.istio.io/not-ready": StartupTaint, "taint/flagged": StartupTaint}
	assert.Equal(t, want, w.withheld())

	node := w.join(resources{gpu: "4"}, nil)
	node.Spec.Taints = node.Spec.Taints[3:]
	want["taint/warming"] = StartupTaint
	assert.Equal(t, want, w.withheld())

	w.taint("new", "", ekstypes.TaintEffectNoSchedule)
	assert.Equal(t, want, w.withheld(), "the node is older than the taint, so it did not shed it")

	w.empty()
	w.Launch.Version++
	w.visit(resources{gpu: "4"})
	assert.Equal(t, want, w.withheld(), "one node that keeps the taint does not put the group to sleep")
	assert.Len(t, w.sync().Model.Node().Taints, 3)

	w.Config.Pools[0].Tolerations = []corev1.Toleration{{Key: "warming", Operator: corev1.TolerationOpExists}}
	assert.Equal(t, want, w.withheld())
	assert.Len(t, w.sync().Model.Node().Taints, 4, "a taint that a pool names is expected on the next node")
}

func TestAGroupWithARivalIsTaggedOnlyWhenThatIsNeeded(t *testing.T) {
	both := map[string]Reason{"resources/cpu": HasRival, "resources/memory": HasRival}
	withRival := func(change func(w, rival *world)) *world {
		w, rival := newWorld(t), newWorld(t)
		rival.Types[0].Name, rival.Types[0].Accelerators = "m5.12xlarge", nil
		rival.join(nil, nil)
		w.others = []*cloud.Group{rival.Group}
		change(w, rival)
		return w
	}
	for name, c := range map[string]struct {
		change  func(w, rival *world)
		isRival bool
	}{
		"another type":          {func(_, _ *world) {}, true},
		"another capacity type": {func(w, r *world) { r.Types, r.Nodegroup.CapacityType = w.Types, "ON_DEMAND" }, true},
		"a taint on the rival":  {func(_, r *world) { r.taint("spot", "", ekstypes.TaintEffectNoSchedule) }, true},
		"a taint for the GPUs":  {func(w, _ *world) { w.taint(gpu, "", ekstypes.TaintEffectNoSchedule) }, false},
		"the same machines":     {func(w, r *world) { r.Types = w.Types }, false},
		"another size":          {func(_, r *world) { r.Types[0].MemoryMiB *= 2 }, false},
		"Windows":               {func(_, r *world) { r.Nodegroup.AmiType = ekstypes.AMITypesWindowsCore2022X8664 }, false},
		"no nodes":              {func(_, r *world) { r.empty() }, false},
	} {
		if withheld := withRival(c.change).withheld(); c.isRival {
			assert.Equal(t, both, withheld, name)
		} else {
			assert.Empty(t, withheld, name)
		}
	}

	w := withRival(func(_, _ *world) {})
	pod := func(memory string) *fit.Pod { return fit.NewPod(rig.Pod("", "", rig.Resources{"memory": memory})) }
	w.Pending = []*fit.Pod{pod("1Gi"), pod("1Ti")}
	assert.Equal(t, both, w.withheld(), "neither pod would wake the group in vain")
	w.Pending = append(w.Pending, pod("190Gi"))
	assert.Equal(t, map[string]Reason{"resources/cpu": HasRival}, w.withheld())
	w.Pending = nil
	assert.Equal(t, map[string]Reason{"resources/cpu": HasRival}, w.withheld(), "the tag stays")
}

func TestCPUAndPodsMakeUpForThePlaceholderPod(t *testing.T) {
	w := newWorld(t)
	w.visit(resources{"cpu": "47950m", "pods": "29"})
	assert.Subset(t, w.template(), tags{"resources/cpu": "48050m", "resources/pods": "30"})
	assert.Equal(t, "47950m", new(w.sync().Model.Node().Allocatable).Cpu().String())

	w.Flags = autoscaler.Flags{"cores-total": {"0:48"}}
	w.sync()
	assert.NotContains(t, w.template(), "resources/cpu", "the group would count as 49 cores")
}
