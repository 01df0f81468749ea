package workload

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// schedulingFields are the fields of a pod, besides its containers, that bear on where it can run.
// The others are not read, because operators allow placeholders in them that Kubernetes' types do not.
var schedulingFields = []string{
	"nodeName", "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "schedulerName", "schedulingGates",
	"priority", "priorityClassName", "preemptionPolicy", "runtimeClassName", "overhead", "resources", "resourceClaims",
	"hostNetwork", "volumes", "os", "subdomain",
}

// schedulingSpec returns the parts of a pod's spec that bear on where it can run.
func schedulingSpec(spec fields) fields {
	kept := spec.only(schedulingFields...)
	for _, key := range []string{"containers", "initContainers"} {
		containers := spec.list(key)
		if items, _ := spec[key].([]any); !isEmpty(spec[key]) && len(containers) < max(len(items), 1) {
			// This is no list of objects, and decoding it will say so.
			kept[key] = spec[key]
		} else if len(containers) > 0 {
			trimmed := make([]fields, len(containers))
			for i, container := range containers {
				trimmed[i] = container.only("name", "image", "resources", "ports", "restartPolicy")
			}
			kept[key] = trimmed
		}
	}
	return kept
}

func newRole(name string, metadata, spec fields, replicas Replicas) (Role, error) {
	role := Role{Name: name, Replicas: replicas}
	template := fields{"metadata": metadata.only("labels", "annotations", "ownerReferences"), "spec": schedulingSpec(spec)}
	return role, roleError(name, template.into(&role.Template))
}

// addClaim mounts a claim that the workload's controller will create from a template.
func (r *Role) addClaim(template fields, name string) error {
	claim := &corev1.PersistentVolumeClaim{}
	if err := template.only("metadata", "spec").into(claim); err != nil {
		return fmt.Errorf("volumeClaimTemplates: %w", err)
	}
	volume := corev1.Volume{Name: claim.Name}
	volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}
	claim.ObjectMeta = metav1.ObjectMeta{Name: name, Annotations: claim.Annotations}
	r.Template.Spec.Volumes, r.Claims = append(r.Template.Spec.Volumes, volume), append(r.Claims, claim)
	return nil
}

// mounted returns those of the volumes that one of the containers mounts.
func mounted(volumes []fields, containers ...fields) []fields {
	names := map[string]bool{}
	for _, container := range containers {
		for _, mount := range container.list("volumeMounts") {
			names[mount.text("name")] = true
		}
	}
	var kept []fields
	for _, volume := range volumes {
		// A claim template has its name in its metadata.
		if names[volume.text("name")] || names[volume.at("metadata").text("name")] {
			kept = append(kept, volume)
		}
	}
	return kept
}

// asked returns a container's requests, and its limits for the resources that have no request.
func asked(container fields) fields {
	return container.at("resources", "limits").with(container.at("resources", "requests"))
}

// withResources returns a container with more requests and limits, which replace its own of the same name.
func withResources(container, resources fields) fields {
	own := container.at("resources")
	return container.with(fields{"resources": own.with(resources, fields{
		"requests": own.at("requests").with(resources.at("requests")),
		"limits":   own.at("limits").with(resources.at("limits")),
	})})
}

// withContainer returns a pod's spec in which one container has been changed: the one with this name, or else the first.
func withContainer(spec fields, name string, change func(container fields) fields) fields {
	containers := slices.Clone(spec.list("containers"))
	if len(containers) == 0 {
		containers = []fields{{"name": name}}
	}
	at := 0
	for i, container := range containers {
		if container.text("name") == name {
			at = i
		}
	}
	containers[at] = change(containers[at])
	return spec.with(fields{"containers": containers})
}

// overlayPod lays one pod's spec over another. Their node selectors are merged, and other fields are replaced.
func overlayPod(base, over fields) fields {
	return base.with(over, fields{"nodeSelector": base.at("nodeSelector").with(over.at("nodeSelector"))})
}
