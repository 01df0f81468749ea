package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"
)

// argoPlacement are the fields that a step takes whole from its own template, or else its caller, or else the workflow.
var argoPlacement = []string{"nodeSelector", "affinity", "tolerations"}

// podRoles returns the pods that one call starts. A template that only calls others starts none.
func (w *argoWalk) podRoles(call argoCall, scope parameters) ([]Role, error) {
	name, defaults := call.template.text("name"), w.spec.at("templateDefaults")
	if manifest := call.template.at("resource").text("manifest"); manifest != "" {
		return createdRoles(name, call.template.at("resource").text("action"), scope.expand(manifest))
	}
	containers := call.template.at("containerSet").list("containers")
	for _, key := range []string{"container", "script"} {
		if own := call.template.at(key); own != nil {
			main := withResources(defaults.at(key), own.at("resources"))
			containers = []fields{main.with(own.only("image", "ports", "volumeMounts"), fields{"name": "main"})}
		}
	}
	if len(containers) == 0 {
		return nil, nil
	}
	template := defaults.with(call.template)
	containers = slices.Concat(containers, template.list("sidecars"))
	mounters := slices.Concat(containers, template.list("initContainers"), []fields{template.at("containerSet")})
	spec := w.spec.only("nodeSelector", "affinity", "tolerations", "schedulerName", "hostNetwork").with(
		fields{"priorityClassName": w.spec["podPriorityClassName"]},
		call.caller.only(argoPlacement...),
		template.only(argoPlacement...), template.only("schedulerName", "priorityClassName", "initContainers"),
		fields{"containers": containers, "volumes": mounted(slices.Concat(template.list("volumes"), w.spec.list("volumes")), mounters...)})
	spec = asFields(scope.expandAll(schedulingSpec(spec)))

	for _, patch := range []string{scope.expand(w.spec.text("podSpecPatch")), scope.expand(template.text("podSpecPatch"))} {
		patched, err := applyPodSpecPatch(spec, patch)
		if err != nil {
			if unknown := unresolved([]any{patch, spec}); unknown != "" {
				return []Role{knownAtRunTime(name, unknown)}, nil
			}
			return nil, fmt.Errorf("%s: podSpecPatch: %w", name, err)
		}
		spec = patched
	}
	if len(spec.list("containers")) == 0 {
		return nil, fmt.Errorf("%s: podSpecPatch leaves the pod with no containers", name)
	}
	spec, notes := withoutUnknownVolumes(spec)
	if unknown := unresolvedNeed(spec); unknown != "" {
		return []Role{knownAtRunTime(name, unknown)}, nil
	}
	labels := w.spec.at("podMetadata", "labels").with(template.at("metadata", "labels"))
	role, err := newRole(name, fields{"labels": scope.expandAll(labels)}, spec, Replicas{Count: call.count, Max: call.count})
	role.Notes = notes
	for _, claim := range mounted(w.spec.list("volumeClaimTemplates"), mounters...) {
		claim = asFields(scope.expandAll(claim))
		if unresolved(claim) == "" {
			err = cmp.Or(err, role.addClaim(claim, w.name+"-"+claim.at("metadata").text("name")))
		}
	}
	return []Role{role}, err
}

func knownAtRunTime(role, unknown string) Role {
	return Role{Name: role, Unread: fmt.Sprintf("its pod depends on %.100s, which has no value until the workflow runs", unknown)}
}

// unresolvedNeed returns a placeholder that is left in a field that decides where the pod can run.
func unresolvedNeed(spec fields) string {
	needs := []any{spec.only(schedulingFields...)}
	for _, container := range slices.Concat(spec.list("containers"), spec.list("initContainers")) {
		needs = append(needs, container.only("resources", "ports"))
	}
	return unresolved(needs)
}

func withoutUnknownVolumes(spec fields) (fields, []string) {
	var notes []string
	known := slices.DeleteFunc(slices.Clone(spec.list("volumes")), func(volume fields) bool {
		if unresolved(volume.only("persistentVolumeClaim", "ephemeral")) != "" {
			notes = append(notes, "its volume "+volume.text("name")+" is not known until the workflow runs, and is not counted")
		}
		return unresolved(volume) != ""
	})
	spec = spec.with()
	spec["volumes"] = known
	return spec, notes
}

// applyPodSpecPatch applies a strategic merge patch, given as YAML or JSON.
func applyPodSpecPatch(spec fields, patch string) (fields, error) {
	if strings.TrimSpace(patch) == "" {
		return spec, nil
	}
	patchJSON, err := yaml.YAMLToJSON([]byte(patch))
	if err != nil {
		return nil, err
	}
	change, err := decodeJSON(patchJSON)
	if err != nil {
		return nil, err
	}
	// The patch library expects both sides to have the types of a pod's fields.
	for _, side := range []fields{spec, asFields(change)} {
		if err := schedulingSpec(side).into(&corev1.PodSpec{}); err != nil {
			return nil, err
		}
	}
	specJSON, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	if patchJSON, err = json.Marshal(schedulingSpec(asFields(change))); err != nil {
		return nil, err
	}
	merged, err := strategicpatch.StrategicMergePatch(specJSON, patchJSON, corev1.PodSpec{})
	if err != nil {
		return nil, err
	}
	patched, err := decodeJSON(merged)
	return asFields(patched), err
}

// createdRoles returns the pods of the object that a resource template creates.
func createdRoles(name, action, manifest string) ([]Role, error) {
	if action != "create" && action != "apply" && action != "replace" {
		return nil, nil
	}
	// A placeholder that is not in quotes is not valid YAML. This mark is, and can be found again.
	const mark = "unknown-until-the-workflow-runs"
	unknown := unresolved(manifest)
	roles, err := manifestRoles(placeholder.ReplaceAllString(manifest, mark))
	if err != nil && unknown != "" {
		return []Role{knownAtRunTime(name, unknown)}, nil
	}
	for i, role := range roles {
		role.Name = strings.TrimSuffix(name+"/"+role.Name, "/")
		if spec := role.Template.Spec; strings.Contains(fmt.Sprint(spec.NodeSelector, spec.Affinity, spec.Tolerations, spec.Volumes), mark) {
			role = knownAtRunTime(role.Name, unknown)
		}
		// The steps of a workflow need not run at the same time.
		role.Replicas.Min = 0
		roles[i] = role
	}
	return roles, roleError(name, err)
}

func manifestRoles(manifest string) ([]Role, error) {
	objects, err := Decode(strings.NewReader(manifest))
	if err != nil {
		return nil, err
	}
	var roles []Role
	for _, object := range objects {
		// Finding nothing keeps a workflow that creates a workflow from leading back to itself.
		found, err := object.Roles(func(_, _ string) *Object { return nil })
		if err != nil {
			return nil, err
		}
		roles = append(roles, found...)
	}
	return roles, nil
}
