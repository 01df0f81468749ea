package tagplan

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

const (
	gpu       = "nvidia.com/gpu"
	slice     = "nvidia.com/mig-1g.5gb"
	migConfig = "nvidia.com/mig.config"
	product   = "nvidia.com/gpu.product"
)

// learned returns the tags whose values came from nodes.
func (w *world) learned() tags {
	plan, values := w.sync(), tags{}
	for key, value := range w.template() {
		if plan.Sources[prefix+key] == nodemodel.Learned {
			values[key] = value
		}
	}
	return values
}

// withLearnedSlices returns a world at zero that once had a node with MIG slices.
func withLearnedSlices(t *testing.T) (*world, tags) {
	w := newWorld(t)
	w.join(resources{"memory": "180Gi", "pods": "110", gpu: "0", slice: "28", "hugepages-2Mi": "1Gi", "hugepages-1Gi": "0"},
		tags{product: "A10G"})
	w.sync()
	w.empty()
	return w, tags{
		"resources/memory": "180Gi", "resources/pods": "111", "resources/" + gpu: "0", "resources/" + slice: "28",
		"resources/hugepages-2Mi": "1Gi", "label/" + product: "A10G",
	}
}

func (w *world) joinNeuron(devices, cores string) {
	w.Types[0].WholeGPUs, w.Types[0].Accelerators = 0, map[corev1.ResourceName]int64{accelerator.Neuron: 16, accelerator.NeuronCore: 32}
	w.join(resources{accelerator.Neuron: devices, accelerator.NeuronCore: cores}, nil)
}

func TestWhatIsLearned(t *testing.T) {
	shared := resources{gpu: "16"}
	for name, c := range map[string]struct {
		arrange func(*world)
		want    tags
	}{
		"time slices": {func(w *world) { w.join(shared, nil) }, tags{"resources/" + gpu: "16"}},
		"renamed shares": {func(w *world) { w.join(resources{gpu + ".shared": "8"}, nil) },
			tags{"resources/" + gpu: "0", "resources/" + gpu + ".shared": "8"}},
		"some GPUs split": {func(w *world) { w.join(resources{gpu: "2", slice: "14"}, nil) },
			tags{"resources/" + gpu: "2", "resources/" + slice: "14"}},
		"the largest of unlike nodes": {func(w *world) { w.join(resources{"memory": "170Gi"}, nil); w.join(resources{"memory": "171Gi"}, nil) },
			tags{"resources/memory": "171Gi"}},
		"one node whose plugin is down": {func(w *world) { w.join(resources{gpu: "4"}, tags{product: "A10G"}); w.join(nil, nil) },
			tags{"label/" + product: "A10G"}},

		"no plugin yet":        {func(w *world) { w.join(resources{gpu: "0"}, nil) }, tags{}},
		"a sick GPU":           {func(w *world) { w.join(resources{gpu: "4"}, nil).Status.Allocatable[gpu] = resource.MustParse("3") }, tags{}},
		"a GPU off the bus":    {func(w *world) { w.join(resources{gpu: "3"}, tags{"nvidia.com/gpu.count": "3"}) }, tags{}},
		"a lost Neuron device": {func(w *world) { w.joinNeuron("15", "30") }, tags{}},
		"paired Neuron cores": {func(w *world) { w.joinNeuron("16", "16") },
			tags{"resources/" + string(accelerator.Neuron): "16", "resources/" + string(accelerator.NeuronCore): "16"}},
		"an older template": {func(w *world) { w.join(shared, nil); w.Launch.Version++ }, tags{}},
		"another type":      {func(w *world) { w.join(shared, tags{corev1.LabelInstanceTypeStable: "g5.48xlarge"}) }, tags{}},
		"not in the ASG":    {func(w *world) { w.join(shared, tags{"eks.amazonaws.com/nodegroup": "gpu"}); w.ASG.Instances = nil }, tags{}},
		"not ready":         {func(w *world) { w.join(shared, nil).Status.Conditions[0].Status = corev1.ConditionUnknown }, tags{}},
		"only just ready": {func(w *world) {
			w.join(shared, nil).Status.Conditions[0].LastTransitionTime = metav1.NewTime(w.Now.Add(-time.Minute))
		}, tags{}},
		"labels that differ":  {func(w *world) { w.join(nil, tags{product: "A"}); w.join(nil, tags{product: "B"}) }, tags{}},
		"a label on one node": {func(w *world) { w.join(resources{gpu: "4"}, tags{product: "A"}); w.join(resources{gpu: "4"}, nil) }, tags{}},
		"an unlisted label":   {func(w *world) { w.join(nil, tags{"usage": "gpu"}) }, tags{}},
		"a volume limit":      {func(w *world) { w.join(resources{"attachable-volumes-aws-ebs": "25"}, nil) }, tags{}},
		"a taint": {func(w *world) {
			w.join(nil, nil).Spec.Taints = []corev1.Taint{{Key: gpu, Effect: corev1.TaintEffectNoSchedule}}
		}, tags{}},
		"all labels allowed": {func(w *world) {
			w.Config.Sync.LearnLabels, w.Zones = config.Globs{"*"}, []fit.Zone{{Name: "a"}, {Name: "b"}}
			w.join(nil, tags{
				"rack": "7", corev1.LabelHostname: "a", "nvidia.com/gfd.timestamp": "1", "example.com/instance": "i-1",
				corev1.LabelTopologyZone: "b", corev1.LabelOSStable: "linux",
			})
		}, tags{"label/rack": "7"}},
		"self-managed": {func(w *world) {
			w.Nodegroup, w.Config.Sync.LearnTaints = nil, config.Globs{"team", "node.kubernetes.io/*"}
			node := w.join(nil, tags{"usage": "gpu", "unnamed": "x"})
			for _, key := range []string{gpu, "team", "maintenance", corev1.TaintNodeDiskPressure} {
				node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
			}
		}, tags{"label/usage": "gpu", "taint/" + gpu: ":NoSchedule", "taint/team": ":NoSchedule"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.arrange(w)
			assert.Equal(t, c.want, w.learned())
			w.empty()
			assert.Equal(t, c.want, w.learned(), "at zero")
		})
	}
}

func TestWhatIsUnlearned(t *testing.T) {
	const (
		memory, pods, hugePages = "resources/memory", "resources/pods", "resources/hugepages-2Mi"
		wholeGPUs, migSlices    = "resources/" + gpu, "resources/" + slice
	)
	all := []string{memory, pods, wholeGPUs, migSlices, hugePages, "label/" + product}
	// like adds a node that is like the first one, but for these resources.
	like := func(changed resources) func(*world) {
		return func(w *world) {
			capacity := resources{slice: "28", "hugepages-2Mi": "1Gi"}
			maps.Copy(capacity, changed)
			w.join(capacity, tags{product: "A10G"})
		}
	}
	for name, c := range map[string]struct {
		arrange func(*world)
		lost    []string
	}{
		"no access to Kubernetes":    {func(w *world) { w.Nodes, w.Config.Sync.LearnLabels = nil, config.Globs{}; w.Launch.Version++ }, nil},
		"another config":             {func(w *world) { w.KeepLearned, w.Config.Sync.LearnLabels = true, config.Globs{} }, nil},
		"a few KiB more memory":      {like(resources{"memory": "188743692Ki"}), nil},
		"much less memory":           {like(resources{"memory": "100Gi", "pods": "20"}), nil},
		"a node with no plugin yet":  {like(resources{gpu: "0", slice: "0"}), []string{migSlices}},
		"MIG turned off":             {like(resources{gpu: "4", slice: "0"}), []string{wholeGPUs, migSlices}},
		"huge pages turned off":      {like(resources{"hugepages-2Mi": "0"}), []string{hugePages}},
		"a new launch template":      {func(w *world) { w.Launch.Version++ }, all[:3]},
		"a new release":              {func(w *world) { w.Nodegroup.ReleaseVersion = new("1.35.1") }, all[:3]},
		"a new label":                {func(w *world) { w.Nodegroup.Labels["team"] = "ml" }, all[:3]},
		"a new MIG label":            {func(w *world) { w.Nodegroup.Labels[migConfig] = "all-disabled" }, all[:4]},
		"a label off the allow-list": {func(w *world) { w.Config.Sync.LearnLabels = config.Globs{} }, all[5:]},
		"a new instance type":        {func(w *world) { w.Types[0].Name = "g6.12xlarge" }, all},
		"--forget":                   {func(w *world) { w.Forget = []string{"gpu"} }, all},
		"resources edited by hand":   {func(w *world) { w.Tags[prefix+memory] = "1Gi"; delete(w.Tags, prefix+migSlices) }, nil},
		"a label edited by hand":     {func(w *world) { w.Tags[prefix+"label/"+product] = "T4" }, all[5:]},
		"a damaged record":           {func(w *world) { w.Tags[RecordKey] = "v1/2 memory=1Gi" }, all[:3]},
	} {
		t.Run(name, func(t *testing.T) {
			w, want := withLearnedSlices(t)
			c.arrange(w)
			for _, key := range c.lost {
				delete(want, key)
			}
			assert.Equal(t, want, w.learned())
		})
	}
}

func TestAChangeThatABlindPassMissedIsSeenLater(t *testing.T) {
	w, _ := withLearnedSlices(t)
	w.Nodes, w.Types[0].Name = nil, "g6.12xlarge"
	assert.NotEmpty(t, w.learned())
	w.empty()
	assert.Empty(t, w.learned())
}

func TestRemovalCanSpareWhatWasLearned(t *testing.T) {
	w, want := withLearnedSlices(t)
	w.KeepLearned = true
	require.NoError(t, w.PlanRemoval(w.read()).Apply(t.Context(), w))
	assert.Equal(t, want, w.template())
	assert.Empty(t, w.PlanRemoval(w.read()).calls())

	w.KeepLearned = false
	require.NoError(t, w.PlanRemoval(w.read()).Apply(t.Context(), w))
	assert.Equal(t, newWorld(t).Tags, w.Tags)
}

func TestForeignTagsOnlyFillGapsInTheRealNode(t *testing.T) {
	w := newWorld(t)
	w.Tags[prefix+"resources/memory"], w.Tags[prefix+"resources/example.com/fpga"] = "999Gi", "2"
	w.Tags[prefix+"taint/stale"] = ":NoSchedule"
	node := w.sync().Model.Node()
	assert.Equal(t, "188146Mi", node.Allocatable.Memory().String())
	assert.Contains(t, node.Allocatable, corev1.ResourceName("example.com/fpga"))
	assert.Empty(t, node.Taints, "EKS knows every taint of a kubelet that it configures")

	w.Nodegroup.AmiType = "CUSTOM"
	assert.Len(t, w.sync().Model.Node().Taints, 1, "but not of another")

	w.join(nil, nil)
	node = w.sync().Model.Node()
	assert.Empty(t, node.Taints, "a live node closes the gap")
	assert.NotContains(t, node.Allocatable, corev1.ResourceName("example.com/fpga"))
}
