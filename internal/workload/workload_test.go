package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/fit"
)

// manifest starts an object. In its spec, POD stands for a template, and GPU for resources with one GPU.
func manifest(apiVersion, kind, spec string) string {
	spec = strings.NewReplacer("POD", "{spec: {containers: [{name: main}]}}", "GPU", "{limits: {nvidia.com/gpu: 1}}").Replace(spec)
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: it}\nspec: %s\n", apiVersion, kind, spec)
}

// firstRoles returns the roles of the first object, which may refer to the others.
func firstRoles(input string) ([]Role, error) {
	objects, err := Decode(strings.NewReader(input))
	if err != nil || len(objects) == 0 {
		return nil, err
	}
	return objects[0].Roles(func(kind, name string) *Object {
		if at := slices.IndexFunc(objects, func(o *Object) bool { return o.Kind == kind && o.Name == name }); at >= 0 {
			return objects[at]
		}
		return nil
	})
}

// summary reads NAME MIN/COUNT/MAX, and then what the pod asks for.
func summary(role Role) string {
	if role.Unread != "" {
		return strings.TrimSpace(role.Name + " unread: " + role.Unread)
	}
	spec := role.Template.Spec
	parts := []string{role.Name, fmt.Sprintf("%d/%d/%d", role.Replicas.Min, role.Replicas.Count, role.Replicas.Max)}
	requests := fit.RequestsOf(&corev1.Pod{Spec: spec})
	delete(requests, corev1.ResourcePods)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		parts = append(parts, fmt.Sprintf("%s=%s", name, new(requests[name])))
	}
	if len(spec.NodeSelector) > 0 {
		parts = append(parts, "on:"+labels.Set(spec.NodeSelector).String())
	}
	for _, toleration := range spec.Tolerations {
		parts = append(parts, "tolerates:"+toleration.Key)
	}
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			parts = append(parts, "mounts:"+volume.PersistentVolumeClaim.ClaimName)
		}
	}
	if len(role.Notes) > 0 {
		parts = append(parts, "(note)")
	}
	return strings.TrimSpace(strings.Join(parts, " "))
}

type roleCase struct {
	name, input string
	want        []string
}

func checkRoles(t *testing.T, cases []roleCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			roles, err := firstRoles(c.input)
			require.NoError(t, err)
			var got []string
			for _, role := range roles {
				got = append(got, summary(role))
			}
			assert.Equal(t, c.want, got)
		})
	}
}

const rayCluster = `{headGroupSpec: {template: POD}, workerGroupSpecs: [
  {groupName: gpu, replicas: 2, minReplicas: 1, maxReplicas: 5, numOfHosts: 2, template: POD},
  {groupName: idle, replicas: 0, minReplicas: 0, maxReplicas: 3, template: POD}]}`

var rayRoles = []string{"head 1/1/1", "gpu 2/4/10", "idle 0/0/3"}

var shapeCases = []roleCase{
	{"a pod's limits are its requests", manifest("v1", "Pod", "{containers: [{resources: GPU}]}"), []string{"1/1/1 nvidia.com/gpu=1"}},
	{"Deployment", manifest("apps/v1", "Deployment", "{replicas: 3, template: POD}"), []string{"3/3/3"}},
	{"a Deployment at zero", manifest("apps/v1", "Deployment", "{replicas: 0, template: POD}"), []string{"0/0/0"}},
	{"a Job's pods can take turns", manifest("batch/v1", "Job", "{parallelism: 8, completions: 5, template: POD}"), []string{"0/5/5"}},
	{"a Job's pods that look each other up cannot",
		manifest("batch/v1", "Job", "{parallelism: 4, template: {spec: {subdomain: peers, containers: [{}]}}}"), []string{"4/4/4"}},
	{"CronJob", manifest("batch/v1", "CronJob", "{jobTemplate: {spec: {parallelism: 2, template: POD}}}"), []string{"0/2/2"}},
	{"StatefulSet",
		manifest("apps/v1", "StatefulSet", "{ordinals: {start: 5}, template: POD, volumeClaimTemplates: [{metadata: {name: data}}]}"),
		[]string{"1/1/1 mounts:data-it-5"}},
	{"RayCluster", manifest("ray.io/v1", "RayCluster", rayCluster), rayRoles},
	{"RayService", manifest("ray.io/v1", "RayService", "{rayClusterConfig: "+rayCluster+"}"), rayRoles},
	{"RayJob", manifest("ray.io/v1", "RayJob", "{submitterPodTemplate: POD, rayClusterSpec: "+rayCluster+"}"),
		slices.Concat(rayRoles, []string{"submitter 1/1/1"})},
	{"JobSet", manifest("jobset.x-k8s.io/v1alpha2", "JobSet", `{replicatedJobs: [{name: driver, template: {spec: {template: POD}}},
  {name: workers, replicas: 2, template: {spec: {parallelism: 4, completions: 4, template: POD}}}]}`),
		[]string{"driver 1/1/1", "workers 8/8/8"}},
	{"LeaderWorkerSet", manifest("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet",
		"{replicas: 2, leaderWorkerTemplate: {size: 4, leaderTemplate: POD, workerTemplate: POD}}"), []string{"leader 2/2/2", "worker 6/6/6"}},
	{"a leader made like the workers", manifest("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet",
		"{replicas: 2, leaderWorkerTemplate: {size: 4, workerTemplate: POD}}"), []string{"worker 8/8/8"}},
	{"PyTorchJob", manifest("kubeflow.org/v1", "PyTorchJob",
		"{pytorchReplicaSpecs: {Master: {template: POD}, Worker: {replicas: 3, template: POD}}}"), []string{"Master 1/1/1", "Worker 3/3/3"}},
	{"an elastic PyTorchJob", manifest("kubeflow.org/v1", "PyTorchJob",
		"{elasticPolicy: {minReplicas: 2, maxReplicas: 6}, pytorchReplicaSpecs: {Worker: {replicas: 3, template: POD}}}"),
		[]string{"Worker 2/3/6"}},
	{"Volcano", manifest("batch.volcano.sh/v1alpha1", "Job",
		"{minAvailable: 4, tasks: [{name: ps, replicas: 1, template: POD}, {name: worker, replicas: 6, template: POD}]}"),
		[]string{"ps 0/1/1", "worker 3/6/6"}},
	{"Knative", manifest("serving.knative.dev/v1", "Service", `{template: {spec: {containers: [{}]},
  metadata: {annotations: {autoscaling.knative.dev/min-scale: "2", autoscaling.knative.dev/max-scale: 9}}}}`), []string{"2/2/9"}},
	{"Argo Rollouts", manifest("argoproj.io/v1alpha1", "Rollout", "{replicas: '5', template: POD}"), []string{"5/5/5"}},
	{"KEDA", manifest("keda.sh/v1alpha1", "ScaledJob", "{maxReplicaCount: 7, jobTargetRef: {template: POD}}"), []string{"1/1/7"}},
	{"a kind that nobody has heard of", manifest("example.com/v1", "Simulation",
		"{size: large, stages: [{name: mesh, podSpec: {containers: [{}]}}, {replicas: 2, podTemplate: POD}]}"),
		[]string{"mesh 1/1/1", "stages[1] 2/2/2"}},
	{"roles that would share a name", manifest("example.com/v1", "Pair", "{decode: {worker: POD}, prefill: {worker: POD}}"),
		[]string{"decode.worker 1/1/1", "prefill.worker 1/1/1"}},
	{"counts do not overflow", manifest("example.com/v1", "Many", "{replicas: 1e30, a: {replicas: 1e30, template: POD}}"),
		[]string{"a 2147483647/2147483647/2147483647"}},
	{"a role that has lost its containers", manifest("ray.io/v1", "RayCluster",
		"{headGroupSpec: {template: POD}, workerGroupSpecs: [{groupName: gpu, template: {spec: {containers: null}}}]}"),
		[]string{"head 1/1/1", "gpu unread: spec.workerGroupSpecs[0].template.spec describes a pod, but has no list of containers"}},
	{"a device with no pod", manifest("example.com/v1", "Model", "{resources: GPU}"),
		[]string{"unread: spec describes a pod, but has no list of containers"}},
	{"numbers without quotes", manifest("v1", "Pod",
		"{nodeSelector: {gpus: 4}, containers: [{env: [{value: 1}], resources: {requests: {cpu: 0.5, memory: 1e9}}}]}"),
		[]string{"1/1/1 cpu=500m memory=1G on:gpus=4"}},
	{"a DaemonSet wakes no group", manifest("apps/v1", "DaemonSet", "{template: POD}"), nil},
	{"a policy's pattern is no pod", manifest("kyverno.io/v1", "ClusterPolicy",
		"{rules: [{validate: {pattern: {spec: {containers: [{resources: {limits: {memory: '?*'}}}]}}}}]}"), nil},
}

func TestRolesByShape(t *testing.T) { checkRoles(t, shapeCases) }

func TestMistakesAreNamed(t *testing.T) {
	for input, want := range map[string]string{
		manifest("apps/v1", "Deployment", "{template: {containers: [{}]}}"):                      "no containers",
		manifest("apps/v1", "Deployment", "{replicas: $N, template: POD}"):                       `replicas: "$N" is not a whole number`,
		manifest("apps/v1", "Deployment", "{replicas: -1, template: POD}"):                       "not a whole number",
		manifest("v1", "Pod", "{containers: [{}], nodeSelector: {cuda: 12.10}}"):                 "nodeSelector.cuda: the value must be text",
		manifest("v1", "Pod", "{containers: [{name: a}, b]}"):                                    "containers",
		manifest("a/v1", "B", "{head: {containers: [{resources: {limits: {memory: 8GB}}}]}}"):    `head: limits.memory: "8GB"`,
		manifest("a/v1", "B", strings.Repeat("{a: ", 200)+"1"+strings.Repeat("}", 200)):          "deeper than the limit",
		manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", "{driver: {memory: 1.5g}}"): `driver: "1.5g" is not a size`,
		manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", "{}"):                       "no driver",
		manifest("serving.kserve.io/v1beta1", "InferenceService", "{}"):                          "no predictor",
		workflow("{}"): "no templates",
		workflow("{templates: [{name: a, container: {}, podSpecPatch: '{containers: 1}'}]}"): "a: podSpecPatch",
	} {
		_, err := firstRoles(input)
		assert.ErrorContains(t, err, want, "%.200s", input)
	}
}

func FuzzRoles(f *testing.F) {
	for _, c := range slices.Concat(shapeCases, argoCases, kserveCases, sparkCases, trainJobCases) {
		f.Add(c.input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		roles, err := firstRoles(input)
		if err != nil {
			return
		}
		for _, role := range roles {
			if r := role.Replicas; role.Unread == "" {
				assert.NotEmpty(t, role.Template.Spec.Containers)
				assert.True(t, 0 <= r.Min && r.Min <= r.Count && r.Count <= r.Max, "%+v", r)
				pod, _ := (&Admission{}).Apply(&corev1.Pod{Spec: role.Template.Spec})
				assert.NotEmpty(t, fit.NewPod(pod).Requests)
			}
		}
	})
}
