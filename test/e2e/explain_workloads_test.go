package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodewake/nodewake/internal/explain"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/verdict"
	"github.com/nodewake/nodewake/test/rig"
)

const trainingDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: trainings.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Training, plural: trainings, shortNames: [trn]}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

const liveWorkloads = `
{apiVersion: v1, kind: Namespace, metadata: {name: jobs}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: empty}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: spare}, value: -100}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: a}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {template: {spec: {restartPolicy: Never, priorityClassName: spare, containers: [{name: main, image: a}]}}}
`

func training(workers int) string {
	return fmt.Sprintf(`---
apiVersion: example.com/v1
kind: Training
metadata: {name: llm}
spec:
  head: {template: {spec: {containers: [{resources: {requests: {cpu: 1}}}]}}}
  worker: {replicas: %d, template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}
`, workers)
}

// titles gives each item as KIND NAMESPACE/NAME, with its role and the number of pods folded into it.
func titles(report explain.Report) []string {
	var all []string
	for _, x := range report {
		title := strings.TrimSpace(fmt.Sprintf("%s %s/%s %s", x.Kind, x.Namespace, x.Name, x.Role))
		if len(x.LikePods) > 0 {
			title += fmt.Sprintf(" +%d", len(x.LikePods))
		}
		all = append(all, title)
	}
	return all
}

func TestExplainTakesWhatKubectlTakes(t *testing.T) {
	t.Parallel()
	gpu := gpuNodeGroup("gpu", "g5.xlarge")
	gpu.Max = 4
	s := site{aws: newAWS(t, gpu, rig.NodeGroup{Name: "general"}), cluster: rig.NewCluster(t, rig.ClusterOptions{}), config: pinningPools}
	kubectl := func(args ...string) string {
		out, err := s.cluster.Kubectl(t.Context(), args...)
		require.NoError(t, err)
		return out
	}
	require.NoError(t, s.cluster.Apply(t.Context(), trainingDefinition+"---"+liveWorkloads))
	kubectl("wait", "--for=condition=Established", "crd/trainings.example.com")
	require.NoError(t, s.cluster.Apply(t.Context(), training(3)))
	own := s.cluster.Namespace(t, nil)
	s.sync(t, "--namespace="+own)

	// The workers belong to the Training through an object of another kind, as those of a RayJob or a JobSet do.
	owner := func(apiVersion, kind, name string) []metav1.OwnerReference {
		uid := kubectl("get", kind, name, "-o", "jsonpath={.metadata.uid}")
		return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID(uid), Controller: new(true)}}
	}
	between := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "workers", OwnerReferences: owner("example.com/v1", "Training", "llm")}}
	_, err := s.cluster.Client.CoreV1().ConfigMaps("default").Create(t.Context(), between, metav1.CreateOptions{})
	require.NoError(t, err)
	owners := owner("v1", "ConfigMap", "workers")
	for i := range 3 {
		pod := rig.Pod("default", fmt.Sprint("llm-", i), oneNvidiaGPU)
		pod.Labels, pod.OwnerReferences = map[string]string{"app": "llm", "index": fmt.Sprint(i)}, owners
		s.create(t, pod)
	}
	web := rig.Pod("default", "web-a", nil)
	web.Labels = map[string]string{"app": "web"}
	s.create(t, web)
	s.create(t, rig.Pod("jobs", "nightly", nil))

	t.Run("arguments", func(t *testing.T) {
		trainingPods := []string{"Pod default/llm-0 worker +2", "Training default/llm head"}
		for args, want := range map[string][]string{
			"":                          {"Pod default/llm-0 +2", "Pod default/web-a"},
			"-A":                        {"Pod default/llm-0 +2", "Pod default/web-a", "Pod jobs/nightly"},
			"-l app=llm,index!=0":       {"Pod default/llm-1 +1"},
			"llm-0 pod/llm-1 po/llm-2":  {"Pod default/llm-0", "Pod default/llm-1", "Pod default/llm-2"},
			"jobs/nightly jobs/once":    {"Pod jobs/nightly", "Job default/once"},
			"deploy/web":                {"Pod default/web-a"},
			"Deployment.v1.apps/web":    {"Pod default/web-a"},
			"trn/llm":                   trainingPods,
			"trainings.example.com/llm": trainingPods,
			"-n kube-public":            nil,
		} {
			report, result := site{cluster: s.cluster, config: s.config}.explain(t, "", strings.Fields(args)...)
			assert.Equal(t, want, titles(report), "%s\n%s", args, result.Stderr)
		}
	})

	t.Run("a template gets its priority from the cluster", func(t *testing.T) {
		report, _ := s.explain(t, "", "job/once")
		assert.Contains(t, report[0].Verdict.Message, "priority is -100")
	})

	t.Run("wrong calls", func(t *testing.T) {
		for args, want := range map[string]struct {
			code    int
			message string
		}{
			"deploy/gone":         {1, `deployments.apps "gone" not found`},
			"nothing/web":         {1, `the cluster has no kind "nothing"`},
			"cm/empty":            {1, "no pod template"},
			"-l a=(":              {2, "--selector"},
			"-A web-a":            {2, "cannot be given with a name"},
			"--inventory x web-a": {2, "only files"},
		} {
			result := rig.Run(t, site{cluster: s.cluster}.command(t, append([]string{"explain"}, strings.Fields(args)...)...))
			assert.Equal(t, want.code, result.ExitCode, args)
			assert.Contains(t, result.Stderr, want.message, args)
		}
	})

	t.Run("a saved inventory", func(t *testing.T) {
		saved := func(format string) string {
			return rig.WriteFile(t, "inventory", kubectl("get", "configmap", "-n", own, inventory.Name, "-o", format))
		}
		offline := site{config: s.config}
		for _, format := range []string{"yaml", "json", `jsonpath={.data.inventory\.json}`} {
			report, result := offline.explain(t, training(4), "--inventory", saved(format))
			require.Equal(t, []string{"Training default/llm head", "Training default/llm worker"}, titles(report), format)
			assert.Zero(t, result.ExitCode, result.Stderr)
			assert.Equal(t, []explain.GroupCount{{Name: "gpu", PodsPerNode: 1, Needed: 4, Maximum: 4}}, report[1].Nodes.Groups)
			assert.Equal(t, map[string]string{"usage": "gpu"}, report[1].Adds.NodeSelector)
		}
		report, result := offline.explain(t, training(5), "--inventory", saved("yaml"))
		assert.Equal(t, verdict.TooFewNodes, report[1].Verdict.Reason)
		assert.Equal(t, 1, result.ExitCode)
	})
}

func TestExplainNeverPassesWhatItCouldNotJudge(t *testing.T) {
	t.Parallel()
	const (
		node    = `{"allocatable": {"cpu": 4, "pods": 9}}`
		service = "---\n{apiVersion: v1, kind: Service, metadata: {name: web}}\n"
		custom  = "---\n{apiVersion: example.com/v1, kind: Database, metadata: {name: main}}\n"
		unread  = "---\n{apiVersion: argoproj.io/v1alpha1, kind: Workflow, spec: {workflowTemplateRef: {name: elsewhere}}}\n"
	)
	saved := rig.WriteFile(t, "inventory.json",
		`{"version": 1, "time": "2020-01-01T00:00:00Z", "entries": [{"name": "a", "kind": "group", "node": `+node+`, "template": `+node+`}]}`)
	job := jobAsking("small", "cpu: 1")
	for name, c := range map[string]struct {
		files  []string
		code   int
		output string
	}{
		"no workload":                    {[]string{service}, 1, "no pod"},
		"only a custom resource":         {[]string{custom}, 1, "Database main"},
		"a custom resource beside a Job": {[]string{custom + job}, 0, "Database main"},
		"a Service in its own file":      {[]string{service, job}, 0, "Job default/small"},
		"an unread role beside a Job":    {[]string{unread + job}, 0, "WorkflowTemplate elsewhere"},
		"a file of unread roles":         {[]string{unread, job}, 1, "0.yaml"},
		"an empty file":                  {[]string{"", job}, 2, "no objects"},
	} {
		dir := t.TempDir()
		for i, content := range c.files {
			require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".yaml")), []byte(content), 0o600))
		}
		result := rig.Run(t, rig.Command{Args: []string{"explain", "--inventory", saved, "-f", dir}})
		assert.Equal(t, c.code, result.ExitCode, name)
		assert.Contains(t, strings.Join(strings.Fields(result.Stdout+result.Stderr), " "), c.output, name)
	}
}
