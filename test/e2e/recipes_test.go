package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/rig/kubelet"
)

// recipe is one run of a folder under examples/.
type recipe struct {
	folder, variant string
	// before changes the site before nodewake starts.
	before func(t *testing.T, s *recipeSite)
	// admit plays a controller that changes a Job before it has pods.
	admit func(t *testing.T, job *batchv1.Job)
	// jobs says where the pods of each Job go.
	jobs map[string]destination
	// nodes is how many instances each group launches. The other groups must launch none.
	nodes map[string]int
}

// destination has no group if the pod must go on waiting.
type destination struct{ pool, group string }

var recipes = []recipe{
	{
		folder: "gpu-and-system",
		jobs:   map[string]destination{"train": {"gpu", "gpu"}, "maintenance": {"system", "system"}},
		nodes:  map[string]int{"gpu": 1, "system": 2},
	},
	{
		folder: "spot-first",
		jobs:   map[string]destination{"train": {"gpu", "gpu-spot"}},
		nodes:  map[string]int{"gpu-spot": 1},
	},
	{
		folder: "spot-first", variant: " with no spot capacity",
		before: func(t *testing.T, s *recipeSite) {
			require.NoError(t, s.AWS.SetLaunches("gpu-spot", rig.Launches{Failure: rig.NoSpotCapacity}))
		},
		jobs:  map[string]destination{"train": {"gpu", "gpu-on-demand"}},
		nodes: map[string]int{"gpu-on-demand": 1},
	},
	{
		folder: "shared-gpus",
		before: func(_ *testing.T, s *recipeSite) {
			s.Kubelets.SetBoot("mig", kubelet.Boot{Devices: rig.Resources{"nvidia.com/mig-1g.5gb": "56"}})
			s.Kubelets.SetBoot("time-sliced", kubelet.Boot{Devices: rig.Resources{"nvidia.com/gpu.shared": "4"}})
		},
		jobs:  map[string]destination{"slice": {"mig", "mig"}, "notebooks": {"time-sliced", "time-sliced"}},
		nodes: map[string]int{"mig": 1, "time-sliced": 1},
	},
	{
		folder: "team-pools",
		jobs:   map[string]destination{"train": {"vision", "gpu-vision"}, "experiment": {"shared", "gpu-shared"}},
		nodes:  map[string]int{"gpu-vision": 1, "gpu-shared": 1},
	},
	{
		folder: "zonal-volumes",
		before: bindClaimInZoneB,
		jobs:   map[string]destination{"train": {"gpu", "gpu-b"}},
		nodes:  map[string]int{"gpu-b": 1},
	},
	{
		folder: "terraform-or-eksctl",
		before: func(t *testing.T, s *recipeSite) {
			// What eksctl's propagateASGTags leaves behind: the taint's tag has no effect.
			require.NoError(t, s.AWS.PutTags(t.Context(), "gpu", map[string]string{autoscaler.TemplatePrefix + "taint/nvidia.com/gpu": "present"}))
			t.Cleanup(func() {
				tags, err := s.AWS.Tags(context.Background(), "gpu")
				assert.NoError(t, err)
				assert.Equal(t, "present:NoSchedule", tags[autoscaler.TemplatePrefix+"taint/nvidia.com/gpu"])
			})
		},
		jobs:  map[string]destination{"train": {"gpu", "gpu"}},
		nodes: map[string]int{"gpu": 1},
	},
	{
		folder: "kueue",
		admit:  addKueueFlavor,
		jobs:   map[string]destination{"train": {"gpu", "gpu-l4"}},
		nodes:  map[string]int{"gpu-l4": 1},
	},
	{
		folder: "karpenter",
		jobs:   map[string]destination{"train": {"gpu", "gpu"}, "report": {pool: "batch"}},
		nodes:  map[string]int{"gpu": 1},
	},
}

// Each recipe installs the chart with its values, and runs its workload beside an autoscaler. They take turns on one control plane.
func TestRecipes(t *testing.T) {
	t.Parallel()
	folders, err := os.ReadDir(filepath.Join(rig.Root(), "examples"))
	require.NoError(t, err)
	for _, folder := range folders {
		assert.True(t, slices.ContainsFunc(recipes, func(r recipe) bool { return r.folder == folder.Name() }), "nothing runs %s", folder.Name())
	}

	cluster := rig.NewCluster(t, rig.ClusterOptions{Scheduler: true})
	cluster.AddDaemonSets(t, append(rig.EKSDaemonSets(), rig.DevicePlugin("nvidia-device-plugin"))...)
	for _, r := range recipes {
		t.Run(r.folder+r.variant, func(t *testing.T) { r.run(t, cluster) })
	}
}

func (r recipe) run(t *testing.T, cluster *rig.Cluster) {
	s := newRecipeSite(t, cluster, r.folder)
	jobs := s.applyWorkload(t)
	require.Len(t, jobs, len(r.jobs))
	if r.before != nil {
		r.before(t, s)
	}
	s.start(t, jobs[0])

	groupOf := map[*corev1.Pod]string{}
	for _, job := range jobs {
		if r.admit != nil {
			r.admit(t, job)
		}
		for _, pod := range podsOfJob(job) {
			stored, err := cluster.CreatePod(t.Context(), pod)
			require.NoError(t, err)
			assert.Equal(t, r.jobs[job.Name].pool, stored.Annotations[routing.RoutedAnnotation], pod.Name)
			assert.Empty(t, stored.Annotations[routing.NotPinnedAnnotation], pod.Name)
			assert.NotEmpty(t, stored.Spec.NodeSelector, pod.Name)
			groupOf[stored] = r.jobs[job.Name].group
		}
	}
	rig.Eventually(t, func(c *assert.CollectT) {
		for pod, group := range groupOf {
			assert.Equal(c, group, s.groupRunning(t.Context(), c, pod), pod.Name)
		}
	})
	require.NoError(t, s.Autoscaler.AwaitLoops(t.Context(), 2))
	for _, group := range s.AWS.NodeGroupNames() {
		assert.Len(t, s.AWS.Launched(group), r.nodes[group], "instances of %s", group)
	}
}

// addKueueFlavor does what Kueue does when it admits a Job.
func addKueueFlavor(t *testing.T, job *batchv1.Job) {
	var flavor struct {
		Spec struct {
			NodeLabels  map[string]string
			Tolerations []corev1.Toleration
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(readExample(t, "kueue", "queue.yaml")[0]), &flavor))
	require.NotEmpty(t, flavor.Spec.NodeLabels)
	job.Spec.Template.Spec.NodeSelector, job.Spec.Template.Spec.Tolerations = flavor.Spec.NodeLabels, flavor.Spec.Tolerations
}

// bindClaimInZoneB leaves the claim as the EBS driver and the volume controller do after its first pod.
func bindClaimInZoneB(t *testing.T, s *recipeSite) {
	require.NoError(t, s.Apply(t.Context(), `
apiVersion: v1
kind: PersistentVolume
metadata: {name: checkpoints}
spec:
  storageClassName: checkpoints
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  csi: {driver: ebs.csi.aws.com, volumeHandle: vol-1}
  claimRef: {namespace: default, name: checkpoints}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b]}]
`))
	claims := s.Client.CoreV1().PersistentVolumeClaims("default")
	claim, err := claims.Get(t.Context(), "checkpoints", metav1.GetOptions{})
	require.NoError(t, err)
	claim.Spec.VolumeName, claim.Annotations["pv.kubernetes.io/bind-completed"] = "checkpoints", "yes"
	claim, err = claims.Update(t.Context(), claim, metav1.UpdateOptions{})
	require.NoError(t, err)
	claim.Status.Phase = corev1.ClaimBound
	_, err = claims.UpdateStatus(t.Context(), claim, metav1.UpdateOptions{})
	require.NoError(t, err)
}
