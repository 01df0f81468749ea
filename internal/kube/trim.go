package kube

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/fit"
)

// Each function here copies the fields that nodewake uses into a new object, so that the rest can be collected.

func identity(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: meta.Name, Namespace: meta.Namespace, ResourceVersion: meta.ResourceVersion}
}

func trimMeta(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	kept := identity(meta)
	kept.UID, kept.Labels, kept.OwnerReferences = meta.UID, meta.Labels, meta.OwnerReferences
	kept.CreationTimestamp, kept.DeletionTimestamp = meta.CreationTimestamp, meta.DeletionTimestamp
	for key, value := range meta.Annotations {
		if key == corev1.MirrorPodAnnotationKey || strings.HasPrefix(key, "nodewake.io/") || strings.HasPrefix(key, "cluster-autoscaler.kubernetes.io/") {
			metav1.SetMetaDataAnnotation(&kept, key, value)
		}
	}
	return kept
}

func trimNamespace(namespace *corev1.Namespace) *corev1.Namespace {
	kept := &corev1.Namespace{ObjectMeta: identity(&namespace.ObjectMeta)}
	kept.Labels = namespace.Labels
	return kept
}

func trimConfigMap(cm *corev1.ConfigMap) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: identity(&cm.ObjectMeta), Data: cm.Data, BinaryData: cm.BinaryData}
}

func trimNode(node *corev1.Node) *corev1.Node {
	kept := &corev1.Node{
		ObjectMeta: trimMeta(&node.ObjectMeta),
		Spec:       corev1.NodeSpec{ProviderID: node.Spec.ProviderID, Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable},
		Status:     corev1.NodeStatus{Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable},
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			kept.Status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}}
		}
	}
	return kept
}

func trimPod(pod *corev1.Pod) *corev1.Pod {
	kept := &corev1.Pod{ObjectMeta: trimMeta(&pod.ObjectMeta), Spec: trimPodSpec(&pod.Spec), Status: corev1.PodStatus{Phase: pod.Status.Phase}}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status != corev1.ConditionTrue {
			kept.Status.Conditions = []corev1.PodCondition{c}
			kept.Status.NominatedNodeName = pod.Status.NominatedNodeName
		}
	}
	return kept
}

func trimPodSpec(spec *corev1.PodSpec) corev1.PodSpec {
	kept := corev1.PodSpec{
		Containers: trimContainers(spec.Containers), InitContainers: trimContainers(spec.InitContainers),
		Resources: spec.Resources, Overhead: spec.Overhead, ResourceClaims: spec.ResourceClaims,
		NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		TopologySpreadConstraints: spec.TopologySpreadConstraints, SchedulingGates: spec.SchedulingGates,
		SchedulerName: spec.SchedulerName, PriorityClassName: spec.PriorityClassName, Priority: spec.Priority,
		RuntimeClassName: spec.RuntimeClassName,
	}
	share(&kept)
	// Claims tie a pod to a zone, and local storage keeps its node from being scaled down.
	for _, v := range spec.Volumes {
		source := corev1.VolumeSource{PersistentVolumeClaim: v.PersistentVolumeClaim, Ephemeral: v.Ephemeral, EmptyDir: v.EmptyDir, HostPath: v.HostPath}
		if source != (corev1.VolumeSource{}) {
			kept.Volumes = append(kept.Volumes, corev1.Volume{Name: v.Name, VolumeSource: source})
		}
	}
	return kept
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	kept := make([]corev1.Container, len(containers))
	for i := range containers {
		c := &containers[i]
		kept[i] = corev1.Container{Name: c.Name, Image: c.Image, Resources: fit.Lean(c.Resources.Requests, c.Resources.Limits), RestartPolicy: c.RestartPolicy}
	}
	return kept
}

func trimDaemonSet(daemonSet *appsv1.DaemonSet) *appsv1.DaemonSet {
	kept := &appsv1.DaemonSet{ObjectMeta: trimMeta(&daemonSet.ObjectMeta)}
	kept.Spec.Template.Labels = daemonSet.Spec.Template.Labels
	kept.Spec.Template.Spec = trimPodSpec(&daemonSet.Spec.Template.Spec)
	return kept
}

func trimVolumeClaim(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: identity(&claim.ObjectMeta), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: claim.Spec.VolumeName}}
}

func trimVolume(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	kept := &corev1.PersistentVolume{ObjectMeta: identity(&volume.ObjectMeta)}
	if kept.Spec.NodeAffinity = volume.Spec.NodeAffinity; kept.Spec.NodeAffinity == nil {
		kept.Labels = volume.Labels
	}
	return kept
}

func trimDeviceClaim(claim *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	kept := &resourcev1.ResourceClaim{ObjectMeta: identity(&claim.ObjectMeta)}
	kept.Spec.Devices.Requests = claim.Spec.Devices.Requests
	return kept
}

func trimDeviceClaimTemplate(template *resourcev1.ResourceClaimTemplate) *resourcev1.ResourceClaimTemplate {
	kept := &resourcev1.ResourceClaimTemplate{ObjectMeta: identity(&template.ObjectMeta)}
	kept.Spec.Spec.Devices.Requests = template.Spec.Spec.Devices.Requests
	return kept
}
