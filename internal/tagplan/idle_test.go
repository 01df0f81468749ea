package tagplan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
)

func TestIdleTimeoutTag(t *testing.T) {
	tag := autoscaler.UnneededTime.Tag()
	ask := func(w *world) { w.ASG.DesiredCapacity = new(int32(len(w.ASG.Instances) + 1)) }
	withDRA := func(w *world) {
		w.DaemonSets = []*appsv1.DaemonSet{daemonSet("nvidia-dra-driver-gpu-kubelet-plugin", nil)}
	}
	for name, tc := range map[string]struct {
		change func(*world)
		want   string
	}{
		"an empty group":               {func(*world) {}, "2m"},
		"a group of no such pool":      {func(w *world) { w.Nodegroup.Labels["usage"] = "other" }, ""},
		"the longest of two pools":     {func(w *world) { w.Nodegroup.Labels["team"] = "ml" }, "1h"},
		"a tag on the node group":      {func(w *world) { w.Nodegroup.Tags[tag] = "20m"; ask(w) }, "20m"},
		"a malformed tag on the group": {func(w *world) { w.Nodegroup.Tags[tag] = "soon" }, "2m"},
		"the setting is gone":          {func(w *world) { w.Config = config.Default() }, ""},
		"a pass with another config":   {func(w *world) { w.Config, w.KeepLearned = config.Default(), true }, "2m"},
		"a node is on its way":         {ask, ""},
		"a node lacks its device":      {func(w *world) { ask(w); w.join(nil, nil) }, ""},
		"the node has its device":      {func(w *world) { ask(w); w.join(resources{"nvidia.com/gpu": "4"}, nil) }, "2m"},
		"the node has slices":          {func(w *world) { ask(w); w.join(resources{"nvidia.com/mig-1g.5gb": "7"}, nil) }, "2m"},
		"a second node is on its way":  {func(w *world) { w.join(resources{"nvidia.com/gpu": "4"}, nil); ask(w) }, ""},
		"nodes cannot be read":         {func(w *world) { ask(w); w.join(resources{"nvidia.com/gpu": "4"}, nil); w.Nodes = nil }, ""},
		"a group with no devices":      {func(w *world) { ask(w); w.Type().Accelerators = nil }, "2m"},
		"the accelerator label":        {func(w *world) { ask(w); w.Nodegroup.Labels[autoscaler.LabelAccelerator] = "a10g" }, "2m"},
		"a taint it does not wait for": {func(w *world) { ask(w); w.taint("example.com/not-ready", "", "NO_SCHEDULE") }, ""},
		"a settled node with DRA":      {func(w *world) { withDRA(w); ask(w); w.join(nil, nil) }, "2m"},
		"a new node with DRA": {func(w *world) {
			withDRA(w)
			ask(w)
			w.join(nil, nil).Status.Conditions[0].LastTransitionTime = metav1.NewTime(w.Now)
		}, ""},
		"a node is on its way while another is drained": {func(w *world) {
			ask(w)
			w.join(resources{"nvidia.com/gpu": "4"}, nil)
			w.ASG.Instances[0].LifecycleState = "Terminating:Wait"
		}, ""},
		"a start-up taint": {func(w *world) {
			ask(w)
			w.taint("example.com/not-ready", "", "NO_SCHEDULE")
			w.Flags = autoscaler.Flags{"startup-taint": {"example.com/not-ready"}}
		}, "2m"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newIdleWorld(t)
			w.sync()
			tc.change(w)
			w.sync()
			assert.Equal(t, tc.want, w.Tags[tag])
		})
	}

	t.Run("someone else's tag on the Auto Scaling group stays", func(t *testing.T) {
		w := newIdleWorld(t)
		w.Tags[tag] = "30m"
		w.sync()
		assert.Equal(t, "30m", w.Tags[tag])
	})
}

func newIdleWorld(t *testing.T) *world {
	cfg, err := config.Parse([]byte(`pools: [{name: gpu, nodeSelector: {usage: gpu}, idleTimeout: 2m},
  {name: ml, nodeSelector: {team: ml}, idleTimeout: 1h}, {name: spare, nodeSelector: {usage: gpu}}]`))
	require.NoError(t, err)
	w := newWorld(t)
	w.Config, w.Nodegroup.Labels["usage"] = cfg, "gpu"
	return w
}
