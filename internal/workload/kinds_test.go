package workload

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func workflow(spec string) string { return manifest("argoproj.io/v1alpha1", "Workflow", spec) }

const gpusByInput = `{name: train, container: {}, inputs: {parameters: [{name: gpus}]},
  podSpecPatch: '{"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": {{inputs.parameters.gpus}} }}}]}'}`

var argoCases = []roleCase{
	{"each kind of template", workflow(`{nodeSelector: {a: b}, tolerations: [{key: t}], templates: [
  {name: one, container: {resources: GPU}, sidecars: [{resources: {requests: {cpu: 1}}}]},
  {name: two, script: {}, nodeSelector: {c: d}},
  {name: three, containerSet: {containers: [{resources: GPU}, {resources: GPU}]}}, {name: pause, suspend: {}}]}`),
		[]string{"one 0/1/1 cpu=1 nvidia.com/gpu=1 on:a=b tolerates:t", "two 0/1/1 on:c=d tolerates:t",
			"three 0/1/1 nvidia.com/gpu=2 on:a=b tolerates:t"}},
	{"a CronWorkflow with a patch", manifest("argoproj.io/v1alpha1", "CronWorkflow", `{workflowSpec: {
  arguments: {parameters: [{name: cpus, value: 3}]}, templates: [{name: a, container: {resources: GPU}}],
  podSpecPatch: "containers: [{name: main, resources: {requests: {cpu: '{{ workflow.parameters.cpus }}'}}}]"}}`),
		[]string{"a 0/1/1 cpu=3 nvidia.com/gpu=1"}},
	{"a role for each set of arguments", workflow(`{entrypoint: main, templates: [` + gpusByInput + `,
  {name: main, nodeSelector: {a: b}, steps: [[{template: train, arguments: {parameters: [{name: gpus, value: 1}]}}],
    [{template: train, withItems: [1, 8], arguments: {parameters: [{name: gpus, value: "{{item}}"}]}}]]}]}`),
		[]string{"train 0/2/2 nvidia.com/gpu=1 on:a=b", "train#2 0/2/2 nvidia.com/gpu=8 on:a=b"}},
	{"a loop runs up to its parallelism, and recursion ends", workflow(`{entrypoint: main, parallelism: 4, templates: [
  {name: a, container: {}}, {name: main, dag: {tasks: [{template: a, withSequence: {count: "9"}}, {template: main}]}}]}`),
		[]string{"a 0/4/4"}},
	{"a parameter with no value", workflow("{templates: [" + gpusByInput + "]}"),
		[]string{"train unread: its pod depends on {{inputs.parameters.gpus}}, which has no value until the workflow runs"}},
	{"only mounted volumes count", workflow(`{volumeClaimTemplates: [{metadata: {name: work}}], volumes: [
  {name: unused, persistentVolumeClaim: {claimName: x}}, {name: late, persistentVolumeClaim: {claimName: "{{steps.a.outputs.result}}"}}],
  templates: [{name: a, container: {volumeMounts: [{name: work}, {name: late}]}}]}`), []string{"a 0/1/1 mounts:it-work (note)"}},
	{"a template in the same input", workflow("{workflowTemplateRef: {name: it}, arguments: {parameters: [{name: gpus, value: 2}]}}") +
		manifest("argoproj.io/v1alpha1", "WorkflowTemplate", "{entrypoint: train, templates: ["+gpusByInput+"]}"),
		[]string{"train 0/1/1 nvidia.com/gpu=2"}},
	{"a template that is missing", workflow("{templates: [{name: main, steps: [[{name: s, templateRef: {name: lib, template: a}}]]}]}"),
		[]string{"s unread: its pods are described by WorkflowTemplate lib, which was not found"}},
	{"an object that a step creates", workflow(`{templates: [{name: a, resource: {action: create, manifest:
  "{apiVersion: batch/v1, kind: Job, metadata: {name: {{pod.name}} }, spec: {parallelism: 2, template: POD}}"}}]}`), []string{"a 0/2/2"}},
}

func TestArgoWorkflows(t *testing.T) { checkRoles(t, argoCases) }

func service(spec string) string {
	return manifest("serving.kserve.io/v1beta1", "InferenceService", spec)
}

var kserveCases = []roleCase{
	{"each component", service(`{predictor: {minReplicas: 0, maxReplicas: 4, nodeSelector: {a: b},
    model: {storageUri: "pvc://models/llm", resources: {limits: {nvidia.com/gpu: 1, memory: 20Gi}}}},
  transformer: {minReplicas: 2, containers: [{resources: {limits: {cpu: 4}}}]}, explainer: {art: {}}}`),
		[]string{"predictor 0/1/4 cpu=1 memory=20Gi nvidia.com/gpu=1 on:a=b mounts:models (note)", "transformer 2/2/2 cpu=1 memory=2Gi",
			"explainer 1/1/1 cpu=1 memory=2Gi (note)"}},
	{"a runtime in the same input", service("{predictor: {model: {runtime: it, resources: {requests: {cpu: 3}}}}}") +
		manifest("serving.kserve.io/v1alpha1", "ServingRuntime",
			"{tolerations: [{key: t}], containers: [{name: kserve-container, resources: GPU}]}"),
		[]string{"predictor 1/1/1 cpu=3 memory=2Gi nvidia.com/gpu=1 tolerates:t"}},
	{"a model on several nodes", service(`{predictor: {model: {}, workerSpec: {tensorParallelSize: 4, pipelineParallelSize: 3,
  containers: [{resources: {limits: {nvidia.com/gpu: 4}}}]}}}`),
		[]string{"predictor 1/1/1 cpu=1 memory=2Gi nvidia.com/gpu=4 (note)", "worker 2/2/2 nvidia.com/gpu=4 (note)"}},
	{"workers that name no GPU get one each", service("{predictor: {model: {}, workerSpec: {pipelineParallelSize: 2}}}"),
		[]string{"predictor 1/1/1 cpu=1 memory=2Gi nvidia.com/gpu=1 (note)", "worker 1/1/1 nvidia.com/gpu=1 (note)"}},
}

func TestKServe(t *testing.T) { checkRoles(t, kserveCases) }

func spark(spec string) string {
	return manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec)
}

var sparkCases = []roleCase{
	{"the overhead is a tenth, and at least 384 MiB", spark(`{type: Scala, nodeSelector: {a: b}, driver: {memory: 512m, coreRequest: 500m},
  executor: {instances: 5, cores: 4, memory: 10g, gpu: {name: nvidia.com/gpu, quantity: 1}, tolerations: [{key: t}]}}`),
		[]string{"driver 1/1/1 cpu=500m memory=896Mi on:a=b", "executor 1/5/5 cpu=4 memory=11Gi nvidia.com/gpu=1 on:a=b tolerates:t"}},
	{"Python needs more", spark(`{type: Python, driver: {memory: 10g}, executor: {memory: 10g, memoryOverhead: 1024}, sparkConf: {
  spark.executor.pyspark.memory: 2g, spark.memory.offHeap.enabled: "true", spark.memory.offHeap.size: 3g}}`),
		[]string{"driver 1/1/1 cpu=1 memory=14Gi", "executor 1/2/2 cpu=1 memory=16Gi"}},
	{"a schedule, with properties and dynamic allocation", manifest("sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication", `{template: {
  memoryOverheadFactor: "1", driver: {template: {spec: {nodeSelector: {a: b}}}},
  dynamicAllocation: {enabled: true, minExecutors: 3, maxExecutors: 20},
  sparkConf: {spark.executor.cores: 8, spark.executor.resource.gpu.amount: 2, spark.executor.resource.gpu.vendor: nvidia.com,
    spark.kubernetes.executor.node.selector.c: d}}}`),
		[]string{"driver 1/1/1 cpu=1 memory=2Gi on:a=b", "executor 1/3/20 cpu=8 memory=2Gi nvidia.com/gpu=2 on:c=d"}},
}

func TestSpark(t *testing.T) { checkRoles(t, sparkCases) }

func trainJob(spec string) string { return manifest("trainer.kubeflow.org/v1alpha1", "TrainJob", spec) }

var trainJobCases = []roleCase{
	{"with its runtime", trainJob(`{runtimeRef: {name: it}, trainer: {resourcesPerNode: GPU},
  podTemplateOverrides: [{targetJobs: [{name: node}], spec: {nodeSelector: {a: b}}}]}`) +
		manifest("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", `{mlPolicy: {numNodes: 2}, template: {spec: {replicatedJobs: [
  {name: launcher, template: {spec: {template: POD}}}, {name: node, template: {spec: {template: POD}}}]}}}`),
		[]string{"launcher 1/1/1", "node 2/2/2 nvidia.com/gpu=1 on:a=b"}},
	{"without it", trainJob("{runtimeRef: {name: torch}, trainer: {numNodes: 4, resourcesPerNode: GPU}}"),
		[]string{"node 4/4/4 nvidia.com/gpu=1 (note)"}},
	{"with nothing to go by", trainJob("{runtimeRef: {name: torch}}"),
		[]string{"unread: its pods are described by ClusterTrainingRuntime torch, which was not found"}},
}

func TestTrainJob(t *testing.T) { checkRoles(t, trainJobCases) }

func TestAdmissionFillsInThePod(t *testing.T) {
	var admission Admission
	require.NoError(t, yaml.Unmarshal([]byte(`
limitRanges:
  - {metadata: {namespace: other}, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}
  - {metadata: {namespace: ml}, spec: {limits: [{type: Container, defaultRequest: {cpu: 1}, default: {cpu: 9, memory: 8Gi}}]}}
runtimeClasses:
  - {metadata: {name: kata}, overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {a: b}, tolerations: [{key: t}]}}
priorityClasses: [{metadata: {name: spare}, value: -100}, {metadata: {name: usual}, value: 5, globalDefault: true}]`), &admission))
	for spec, want := range map[string]struct {
		summary  string
		priority *int32
		notes    int
	}{
		"containers: [{}]": {"cpu=1 memory=8Gi", new(int32(5)), 0},
		"containers: [{resources: {limits: {cpu: 2}}}], runtimeClassName: kata, priorityClassName: spare": {
			"cpu=2250m memory=8Gi on:a=b tolerates:t", new(int32(-100)), 0},
		"containers: [{resources: {limits: {a.io/b: 1}}}], runtimeClassName: gone, priorityClassName: gone": {
			"a.io/b=1 cpu=1 memory=8Gi tolerates:a.io/b", nil, 1},
	} {
		var template corev1.Pod
		require.NoError(t, yaml.Unmarshal([]byte("{metadata: {namespace: ml}, spec: {"+spec+"}}"), &template))
		pod, notes := admission.Apply(&template)
		assert.Equal(t, want.summary, strings.TrimPrefix(summary(Role{Template: corev1.PodTemplateSpec{Spec: pod.Spec}}), "0/0/0 "))
		assert.Equal(t, want.priority, pod.Spec.Priority)
		assert.Len(t, notes, want.notes)
	}
}

func TestAdmissionCopiesTheClassPreemptionPolicy(t *testing.T) {
	var admission Admission
	require.NoError(t, yaml.Unmarshal([]byte(`priorityClasses: [{metadata: {name: patient}, value: 5, preemptionPolicy: Never}]`), &admission))
	pod, _ := admission.Apply(&corev1.Pod{Spec: corev1.PodSpec{PriorityClassName: "patient"}})
	assert.Equal(t, new(corev1.PreemptNever), pod.Spec.PreemptionPolicy)
}
