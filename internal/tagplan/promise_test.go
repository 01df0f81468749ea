package tagplan

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

// drawnGroup is a random group, with what its ordinary nodes really offer.
type drawnGroup struct {
	*world

	s      sample.Source
	offers resources
	sheds  []string
}

func drawGroup(t *testing.T, s sample.Source) *drawnGroup {
	g := &drawnGroup{world: newWorld(t), s: s}
	g.DaemonSets = rig.EKSDaemonSets()
	machine := g.Types[0]
	machine.VCPUs = sample.Pick[int64](s, 2, 8, 48)
	machine.MemoryMiB, machine.Interfaces, machine.AddressesPerInterface = machine.VCPUs*4096, 4, 15
	machine.WholeGPUs, machine.Accelerators = 0, nil
	derived := nodemodel.New(g.Group).Node().Allocatable
	g.offers = resources{
		"cpu": derived.Cpu().String(), "memory": fmt.Sprint(derived.Memory().Value() / 100 * 96), "pods": "58",
		"ephemeral-storage": "16Gi", "hugepages-2Mi": "0",
	}
	if device := sample.Pick(s, "", gpu, gpu, accelerator.AMDGPU, accelerator.Neuron); device != "" {
		machine.Accelerators = map[corev1.ResourceName]int64{device: 4}
		if device != accelerator.Neuron {
			machine.WholeGPUs = 4
		}
		if !s.OneIn(4) {
			g.DaemonSets = append(g.DaemonSets, rig.DevicePlugin(accelerator.VendorOf(device).Keywords[0]+"-device-plugin"))
			g.offers[device] = "4"
		}
	}
	if g.offers[gpu] != "" && s.OneIn(3) {
		g.Nodegroup.Labels[migConfig], g.offers[gpu], g.offers[slice] = "all-1g.5gb", "0", "28"
	}
	if s.OneIn(3) {
		g.Nodegroup.Labels[autoscaler.LabelAccelerator] = "x"
	}
	for _, key := range []string{"dedicated", "cni.istio.io/not-ready", "warming"} {
		if s.OneIn(4) {
			g.Nodegroup.Taints = append(g.Nodegroup.Taints, ekstypes.Taint{Key: &key, Effect: ekstypes.TaintEffectNoSchedule})
			g.sheds = append(g.sheds, key)
		}
	}
	g.sheds = slices.DeleteFunc(g.sheds, func(key string) bool { return key == "dedicated" })
	return g
}

// joinNode adds an ordinary node, but for these resources. One with an empty value is left out.
func (g *drawnGroup) joinNode(changed resources) *corev1.Node {
	offers := maps.Clone(g.offers)
	maps.Copy(offers, changed)
	maps.DeleteFunc(offers, func(_ corev1.ResourceName, value string) bool { return value == "" })
	node := g.join(offers, maps.Clone(g.Nodegroup.Labels))
	node.Labels[corev1.LabelOSStable] = "linux"
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(g.sheds, t.Key) })
	return node
}

// pass is sync, but may first be killed, or be made without Kubernetes.
func (g *drawnGroup) pass() {
	if g.s.OneIn(3) {
		g.callsLeft = g.s.IntN(4)
		_ = g.plan().Apply(g.t.Context(), g)
		g.callsLeft = -1
	}
	if g.s.OneIn(5) {
		seen := g.Planner
		g.Nodes, g.DaemonSets = nil, nil
		g.sync()
		g.Planner = seen
	}
	g.sync()
}

func (g *drawnGroup) visitNode(changed resources) {
	g.joinNode(changed)
	g.pass()
	g.empty()
	g.pass()
}

var noDevices = resources{gpu: "", slice: "", accelerator.AMDGPU: "", accelerator.Neuron: ""}

// playHistory gives the group an ordinary node, and then odd nodes and changes. It reports whether the last node
// offered something that an ordinary one does not. That is believed, and can cost one node.
func (g *drawnGroup) playHistory() (lastOfferedMore bool) {
	g.visitNode(nil)
	for range g.s.IntN(5) {
		switch g.s.IntN(7) {
		case 0:
			g.visitNode(resources{"memory": "1Gi", "pods": "5", "cpu": "1", "hugepages-2Mi": "1Gi", "example.com/dongle": "1"})
			lastOfferedMore = true
		case 1:
			if g.offers[gpu] == "4" {
				g.visitNode(resources{gpu: "0", slice: "28"})
				lastOfferedMore = true
			}
		case 2:
			g.visitNode(noDevices)
		case 3:
			if memory := prefix + "resources/memory"; g.Tags[memory] != "" {
				g.Tags[memory] = "1Gi"
			}
			g.pass()
		case 4:
			if g.Nodegroup.Labels[migConfig] != "" {
				g.Nodegroup.Labels[migConfig], g.offers[gpu], g.offers[slice] = "all-disabled", "4", ""
			}
			fallthrough
		case 5:
			g.Launch.Version++
			g.pass()
			fallthrough
		default:
			g.visitNode(nil)
			lastOfferedMore = false
		}
	}
	return lastOfferedMore
}

// drawPod asks for amounts near the limits of the real node, and of the machine.
func (g *drawnGroup) drawPod(node *fit.Node) *fit.Pod {
	s, asks := g.s, rig.Resources{}
	for range 1 + s.IntN(2) {
		switch name := sample.Pick[corev1.ResourceName](s, "cpu", "memory", "ephemeral-storage", "device"); name {
		case "device":
			name = sample.Pick(s, gpu, slice, accelerator.AMDGPU, accelerator.Neuron, "hugepages-2Mi", "example.com/dongle")
			asks[name] = sample.Pick(s, "1", "4")
		case "cpu":
			asks[name] = fmt.Sprint(new(node.Free(name)).MilliValue()+sample.Pick[int64](s, -900, -60, 0, 1, 60), "m")
		default:
			asks[name] = fmt.Sprint(new(node.Free(name)).Value() + sample.Pick[int64](s, -1<<30, 0, 1, 1<<28))
		}
	}
	pod := rig.Pod("", "", asks)
	if s.OneIn(2) {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
	}
	return fit.NewPod(pod)
}

func (g *drawnGroup) templateWith(tags tags, eksAPI bool) *fit.Node {
	seen := g.AsAutoscalerSees(tags)
	if !eksAPI {
		seen.Nodegroup = nil
	}
	return new(seen.Template().WithDaemons(fit.DaemonPods(g.DaemonSets)))
}

// The promise: a pod that gets a node without our tags gets one with them, and no node starts in vain that would not have.
func TestTagsNeverMakeAGroupWorse(t *testing.T) {
	var served, gained, spared int
	for seed := range uint64(200) {
		s := sample.New(seed)
		g := drawGroup(t, s)
		original := maps.Clone(g.Tags)
		if s.OneIn(3) {
			rival := newWorld(t)
			rival.Types[0] = &cloud.InstanceType{Name: "rival", VCPUs: g.Type().VCPUs, MemoryMiB: g.Type().MemoryMiB}
			rival.join(nil, nil)
			g.others = []*cloud.Group{rival.Group}
		}
		g.pass()
		// Exceptions: a declared taint is believed until a node sheds it, and a first node corrects the estimates.
		hadNodes, mayOverrate := slices.Contains(g.sheds, "warming") || !s.OneIn(4), false
		if hadNodes {
			mayOverrate = g.playHistory()
		}
		next := nodemodel.Shape(g.joinNode(nil))
		g.empty()
		// Shape rounds memory down, and the pods are to test the exact limit.
		next.Allocatable["memory"] = rig.Resources{"memory": g.offers["memory"]}.List()["memory"]
		next = next.WithDaemons(fit.DaemonPods(g.DaemonSets))

		for _, eksAPI := range []bool{true, false} {
			without, with := g.templateWith(original, eksAPI), g.templateWith(g.Tags, eksAPI)
			for range 30 {
				pod := g.drawPod(&next)
				runs, woke, wakes := pod.Fits(&next), pod.Fits(without), pod.Fits(with)
				if wakes && !runs && g.others != nil {
					// Where there is a rival, the pass that sees the waiting pod writes the tag.
					g.Pending = []*fit.Pod{pod}
					wakes, g.Pending = pod.Fits(g.templateWith(g.plan().After(), eksAPI)), nil
				}
				where := []any{"seed %d: %v on %v", seed, pod.Requests, g.Tags}
				losesItsNode := runs && woke && !wakes
				// The autoscaler's own count of GPUs is left as it is where a zero is not safe. Without our tags,
				// a pod that it misleads may still fail to wake the group for another reason.
				misled := !new(pod.Requests.Of(gpu)).IsZero() && new(next.Allocatable[gpu]).IsZero()
				wakesInVain := !runs && !woke && wakes && hadNodes && !mayOverrate && !misled
				stopsAutoscaler := wakes && autoscaler.StopsScaleUp(with) && (!woke || !autoscaler.StopsScaleUp(without))
				require.False(t, losesItsNode, where...)
				require.False(t, wakesInVain, where...)
				require.False(t, stopsAutoscaler, where...)
				served, gained, spared = served+count(runs && woke), gained+count(runs && !woke && wakes), spared+count(!runs && woke && !wakes)
			}
			if g.others != nil && len(next.Taints) == 0 {
				require.GreaterOrEqual(t, with.Allocatable.Memory().Cmp(*without.Allocatable.Memory()), 0, "seed %d: it beats its rival", seed)
				require.GreaterOrEqual(t, with.Allocatable.Cpu().Cmp(*without.Allocatable.Cpu()), 0, "seed %d: it beats its rival", seed)
			}
		}

		// The autoscaler copies a tagged resource onto a live node that lacks it.
		g.joinNode(noDevices)
		g.pass()
		for name := range noDevices {
			require.Contains(t, []string{"", "0"}, g.template()["resources/"+string(name)], "seed %d: %s", seed, name)
		}
	}
	for _, outcomes := range []int{served, gained, spared} {
		assert.Greater(t, outcomes, 500, "the draws must reach each outcome")
	}
}

func count(happened bool) int {
	if happened {
		return 1
	}
	return 0
}
