package kube

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/fit"
)

// Each function here copies the fields that nodewake uses into a new object, so that the rest can be collected.

// keptAnnotations are prefixes of keys.
var keptAnnotations = []string{corev1.MirrorPodAnnotationKey, "nodewake.io/", "cluster-autoscaler.kubernetes.io/", "autoscaling.x-k8s.io/"}

func identity(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: meta.Name, Namespace: meta.Namespace, ResourceVersion: meta.ResourceVersion}
}

func trimMeta(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	kept := identity(meta)
	kept.UID, kept.Labels, kept.OwnerReferences = meta.UID, meta.Labels, meta.OwnerReferences
	kept.CreationTimestamp, kept.DeletionTimestamp = meta.CreationTimestamp, meta.DeletionTimestamp
	for key, value := range meta.Annotations {
		if slices.ContainsFunc(keptAnnotations, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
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
		} else if c.Type == corev1.PodScheduled && pod.Status.Phase == corev1.PodPending {
			kept.Status.Conditions = []corev1.PodCondition{c}
		}
	}
	kept.Status.Reason, kept.Status.Message = pod.Status.Reason, pod.Status.Message
	kept.Status.InitContainerStatuses = waitingContainers(pod.Status.InitContainerStatuses)
	kept.Status.ContainerStatuses = waitingContainers(pod.Status.ContainerStatuses)
	shareWithReplicas(kept)
	return kept
}

// waitingContainers keeps why a container does not start.
func waitingContainers(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	var kept []corev1.ContainerStatus
	for i := range statuses {
		if s := &statuses[i]; s.State.Waiting != nil {
			kept = append(kept, corev1.ContainerStatus{Name: s.Name, Image: s.Image, State: s.State})
		}
	}
	return kept
}

func trimPodSpec(spec *corev1.PodSpec) corev1.PodSpec {
	kept := corev1.PodSpec{
		Containers: trimContainers(spec.Containers, spec.HostNetwork), InitContainers: trimContainers(spec.InitContainers, spec.HostNetwork),
		Resources: spec.Resources, Overhead: spec.Overhead, ResourceClaims: spec.ResourceClaims,
		NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		TopologySpreadConstraints: spec.TopologySpreadConstraints, SchedulingGates: spec.SchedulingGates,
		SchedulerName: spec.SchedulerName, PriorityClassName: spec.PriorityClassName, Priority: spec.Priority,
		PreemptionPolicy: spec.PreemptionPolicy, RuntimeClassName: spec.RuntimeClassName, HostNetwork: spec.HostNetwork,
	}
	// Claims tie a pod to a zone, and local storage keeps its node from being scaled down.
	for _, v := range spec.Volumes {
		source := corev1.VolumeSource{
			PersistentVolumeClaim: v.PersistentVolumeClaim, Ephemeral: v.Ephemeral, EmptyDir: v.EmptyDir, HostPath: v.HostPath,
		}
		if source != (corev1.VolumeSource{}) {
			kept.Volumes = append(kept.Volumes, corev1.Volume{Name: v.Name, VolumeSource: source})
		}
	}
	return kept
}

func trimContainers(containers []corev1.Container, hostNetwork bool) []corev1.Container {
	kept := make([]corev1.Container, len(containers))
	for i := range containers {
		c := &containers[i]
		kept[i] = corev1.Container{
			Name: c.Name, Image: c.Image, Resources: fit.Lean(c.Resources.Requests, c.Resources.Limits), RestartPolicy: c.RestartPolicy,
		}
		for _, port := range c.Ports {
			// On the host's network every port is a host port, but a template does not say so.
			if port.HostPort != 0 || hostNetwork {
				kept[i].Ports = append(kept[i].Ports, port)
			}
		}
	}
	return kept
}

func trimDaemonSet(daemonSet *appsv1.DaemonSet) *appsv1.DaemonSet {
	kept := &appsv1.DaemonSet{ObjectMeta: trimMeta(&daemonSet.ObjectMeta)}
	kept.Spec.Template.Labels = daemonSet.Spec.Template.Labels
	kept.Spec.Template.Spec = trimPodSpec(&daemonSet.Spec.Template.Spec)
	return kept
}

func trimDeployment(deployment *appsv1.Deployment) *appsv1.Deployment {
	kept := &appsv1.Deployment{ObjectMeta: identity(&deployment.ObjectMeta)}
	kept.Spec.Replicas, kept.Spec.Template.Labels = deployment.Spec.Replicas, deployment.Spec.Template.Labels
	kept.Status.ObservedGeneration, kept.Status.AvailableReplicas = deployment.Status.ObservedGeneration, deployment.Status.AvailableReplicas
	for _, c := range deployment.Spec.Template.Spec.Containers {
		kept.Spec.Template.Spec.Containers = append(kept.Spec.Template.Spec.Containers,
			corev1.Container{Name: c.Name, Image: c.Image, Command: c.Command, Args: c.Args})
	}
	return kept
}

func trimBudget(budget *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	kept := &policyv1.PodDisruptionBudget{ObjectMeta: identity(&budget.ObjectMeta)}
	kept.Spec.Selector, kept.Status.DisruptionsAllowed = budget.Spec.Selector, budget.Status.DisruptionsAllowed
	return kept
}

func trimVolumeClaim(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	kept := &corev1.PersistentVolumeClaim{ObjectMeta: identity(&claim.ObjectMeta)}
	kept.Spec.VolumeName, kept.Spec.AccessModes, kept.Status.Phase = claim.Spec.VolumeName, claim.Spec.AccessModes, claim.Status.Phase
	kept.DeletionTimestamp = claim.DeletionTimestamp
	// The rest matters only for finding a volume.
	if claim.Spec.VolumeName == "" {
		kept.UID, kept.Annotations, kept.Spec = claim.UID, claim.Annotations, claim.Spec
	}
	return kept
}

func trimVolume(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	kept := &corev1.PersistentVolume{ObjectMeta: identity(&volume.ObjectMeta)}
	kept.Labels, kept.Spec.NodeAffinity, kept.Status.Phase = volume.Labels, volume.Spec.NodeAffinity, volume.Status.Phase
	// The rest matters only for finding a claim.
	if volume.Status.Phase != corev1.VolumeBound {
		kept.DeletionTimestamp, kept.Spec = volume.DeletionTimestamp, volume.Spec
	}
	return kept
}

func trimDeviceClaim(claim *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	kept := &resourcev1.ResourceClaim{ObjectMeta: identity(&claim.ObjectMeta)}
	kept.Spec.Devices.Requests = claim.Spec.Devices.Requests
	if allocation := claim.Status.Allocation; allocation != nil {
		kept.Status.Allocation = &resourcev1.AllocationResult{NodeSelector: allocation.NodeSelector}
	}
	return kept
}

func trimDeviceClaimTemplate(template *resourcev1.ResourceClaimTemplate) *resourcev1.ResourceClaimTemplate {
	kept := &resourcev1.ResourceClaimTemplate{ObjectMeta: identity(&template.ObjectMeta)}
	kept.Spec.Spec.Devices.Requests = template.Spec.Spec.Devices.Requests
	return kept
}
