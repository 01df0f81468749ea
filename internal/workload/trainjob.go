package workload

import (
	"cmp"
	"slices"
)

// trainerJob is the name that Kubeflow Trainer's runtimes give to the job that trains, and to its container.
const trainerJob = "node"

// trainJobRoles reads a TrainJob, which changes the pods of a training runtime.
func trainJobRoles(spec fields, find Finder) ([]Role, error) {
	reference, trainer := spec.at("runtimeRef"), spec.at("trainer")
	kind, name := cmp.Or(reference.text("kind"), "ClusterTrainingRuntime"), reference.text("name")
	runtime := find(kind, name)
	var notes []string
	var runtimeSpec fields
	jobs := []fields{{"name": trainerJob}}
	switch {
	case runtime != nil:
		runtimeSpec = runtime.content.at("spec")
		jobs = runtimeSpec.at("template", "spec").list("replicatedJobs")
	case trainer.at("resourcesPerNode") == nil:
		return []Role{describedElsewhere("", kind, name)}, nil
	default:
		notes = []string{"what " + kind + " " + name + " adds to the pod is not counted"}
	}

	var roles []Role
	for _, job := range jobs {
		var c counter
		template := job.at("template", "spec", "template")
		pod, count := template.at("spec"), c.read(job, 1, "replicas")
		if job.text("name") == trainerJob {
			count = c.read(runtimeSpec.at("mlPolicy").with(trainer), 1, "numNodes")
			pod = withContainer(pod, trainerJob, func(own fields) fields { return withResources(own, trainer.at("resourcesPerNode")) })
		}
		for _, override := range trainJobOverrides(spec, job.text("name")) {
			pod = overlayPod(pod, override.only(schedulingFields...))
		}
		role, err := newRole(job.text("name"), template.at("metadata"), pod, exactly(count))
		if err = cmp.Or(c.err, err); err != nil {
			return nil, err
		}
		role.Notes = notes
		roles = append(roles, role)
	}
	return roles, nil
}

// trainJobOverrides returns the changes to one job's pod. Each release of the Trainer has had its own field for them.
func trainJobOverrides(spec fields, job string) []fields {
	named := func(f fields) bool { return f.text("name") == job }
	var overrides []fields
	for _, override := range slices.Concat(spec.list("podSpecOverrides"), spec.list("podTemplateOverrides")) {
		if slices.ContainsFunc(override.list("targetJobs"), named) {
			overrides = append(overrides, override.with(override.at("spec")))
		}
	}
	for _, patch := range spec.list("runtimePatches") {
		for _, patched := range patch.at("trainingRuntimeSpec", "template", "spec").list("replicatedJobs") {
			if named(patched) {
				overrides = append(overrides, patched.at("template", "spec", "template", "spec"))
			}
		}
	}
	return overrides
}
