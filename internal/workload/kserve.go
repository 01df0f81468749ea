package workload

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
)

const (
	kserveContainer = "kserve-container"
	kserveWorker    = "worker-container"
	// kserveDevice is what a model on several nodes gets if it names no device.
	kserveDevice = "nvidia.com/gpu"
)

// kserveFrameworks are the fields of a component that are short for its main container.
var kserveFrameworks = []string{
	"model", "sklearn", "xgboost", "tensorflow", "pytorch", "triton", "onnx", "huggingface", "pmml", "lightgbm", "paddle", "art", "alibi",
}

// kserveDefaultRequests are those of KServe's default configuration.
var kserveDefaultRequests = fields{"cpu": "1", "memory": "2Gi"}

func kserveRoles(service fields, find Finder) ([]Role, error) {
	if service.at("spec", "predictor") == nil {
		return nil, errors.New("it has no predictor; check the indentation")
	}
	var roles []Role
	for _, name := range []string{"predictor", "transformer", "explainer"} {
		if component := service.at("spec", name); component != nil {
			found, err := kserveComponent(service, name, component, find)
			if err != nil {
				return nil, err
			}
			roles = append(roles, found...)
		}
	}
	return roles, nil
}

func kserveComponent(service fields, name string, component fields, find Finder) ([]Role, error) {
	var c counter
	replicas := c.replicas(component)
	metadata := fields{
		"labels":      service.at("metadata", "labels").with(component.at("labels"), fields{"component": name}),
		"annotations": component["annotations"],
	}
	var model fields
	if at := slices.IndexFunc(kserveFrameworks, func(key string) bool { return component.at(key) != nil }); at >= 0 {
		model = component.at(kserveFrameworks[at])
	}
	var runtime fields
	var notes []string
	runtimeName := model.text("runtime")
	if found := cmp.Or(find("ServingRuntime", runtimeName), find("ClusterServingRuntime", runtimeName)); found != nil {
		runtime = found.content
	} else if model != nil {
		notes = []string{"what its serving runtime adds to the pod is not counted"}
	}

	spec := kservePod(runtime.at("spec"), component, model)
	if component.at("workerSpec") == nil {
		role, err := newRole(name, metadata, spec, replicas)
		role.Notes = notes
		return []Role{role}, cmp.Or(roleError(name, c.err), err)
	}
	workerPod, own := runtime.at("spec", "workerSpec"), component.at("workerSpec")
	workerSpec := workerPod.with(own)
	if containers := own.list("containers"); len(containers) > 0 {
		workerPod = withContainer(workerPod, kserveWorker, func(c fields) fields { return withResources(c, containers[0].at("resources")) })
	}
	workerPod = overlayPod(workerPod, own.only(schedulingFields...))
	split := splitModel(&c, workerSpec, spec, workerPod, runtime.at("metadata", "annotations"))

	head, headErr := newRole(name, metadata, withDevices(spec, kserveContainer, split.headDevices), replicas)
	worker, workerErr := newRole("worker", metadata,
		withDevices(workerPod, kserveWorker, split.workerDevices), replicas.times(exactly(split.workers)))
	head.Notes, worker.Notes = notes, notes
	roles := []Role{head, worker}
	if split.workers == 0 {
		roles = roles[:1]
	}
	return roles, cmp.Or(roleError(name, c.err), headErr, workerErr)
}

// kservePod lays a component over its serving runtime. The model is nil if the component brings its own container.
func kservePod(runtime, component, model fields) fields {
	spec := overlayPod(runtime.only(schedulingFields...), component.only(schedulingFields...))
	containers := component.list("containers")
	if model != nil {
		main := fields{"name": kserveContainer}
		containers = slices.Concat([]fields{main}, containers)
		for _, container := range runtime.list("containers") {
			if container.text("name") == kserveContainer {
				containers[0] = container
			} else if !slices.ContainsFunc(containers, func(c fields) bool { return c.text("name") == container.text("name") }) {
				containers = append(containers, container)
			}
		}
	}
	spec = spec.with(component.only("initContainers"), fields{"containers": containers})
	spec = withContainer(spec, kserveContainer, func(container fields) fields {
		container = withResources(container, model.at("resources"))
		// KServe fills in the requests before Kubernetes could copy the limits, but leaves those of a model to its runtime.
		resources, defaults := container.at("resources"), kserveDefaultRequests
		if component["model"] != nil {
			defaults = defaults.with(resources.at("limits"))
		}
		return withResources(container, fields{"requests": defaults.with(resources.at("requests"))})
	})
	if uri, isClaim := strings.CutPrefix(model.text("storageUri"), "pvc://"); isClaim {
		claim, _, _ := strings.Cut(uri, "/")
		volume := fields{"name": "kserve-pvc-source", "persistentVolumeClaim": fields{"claimName": claim}}
		spec = spec.with(fields{"volumes": slices.Concat(spec.list("volumes"), []fields{volume})})
	}
	return spec
}

// modelSplit is how KServe spreads one model over a head pod and worker pods.
type modelSplit struct{ headDevices, workers, workerDevices int }

func splitModel(c *counter, workerSpec, headPod, workerPod, runtimeAnnotations fields) modelSplit {
	tensor, pipeline := c.read(workerSpec, 1, "tensorParallelSize"), c.read(workerSpec, 1, "pipelineParallelSize")
	if runtimeAnnotations.text("multinode/executor-backend") == "mp" {
		return modelSplit{headDevices: tensor, workers: max(pipeline-1, 0), workerDevices: tensor}
	}
	total := exactly(tensor).times(exactly(pipeline)).Count
	head, worker := devicesOfFirst(c, headPod), devicesOfFirst(c, workerPod)
	switch {
	case worker > 0 && total <= max(head, worker):
		return modelSplit{headDevices: total}
	case worker > 0:
		workers := (total - 1) / worker
		return modelSplit{headDevices: cmp.Or(head, total-workers*worker), workers: workers, workerDevices: worker}
	default:
		head = max(head, 1)
		return modelSplit{headDevices: head, workers: max(total-head, 0), workerDevices: 1}
	}
}

// devicesOfFirst counts the GPUs of a pod's first container.
func devicesOfFirst(c *counter, spec fields) int {
	containers := spec.list("containers")
	if len(containers) == 0 {
		return 0
	}
	return c.read(asked(containers[0]), 0, gpuOf(containers[0]))
}

// gpuOf returns the name of the GPU resource that a container asks for, or KServe's default.
func gpuOf(container fields) string {
	for _, name := range slices.Sorted(maps.Keys(asked(container))) {
		if strings.Contains(name, "/gpu") || strings.Contains(name, "/mig-") || strings.HasSuffix(name, "/gaudi") {
			return name
		}
	}
	return kserveDevice
}

func withDevices(spec fields, container string, count int) fields {
	return withContainer(spec, container, func(container fields) fields {
		devices := fields{gpuOf(container): int64(count)}
		return withResources(container, fields{"requests": devices, "limits": devices})
	})
}
