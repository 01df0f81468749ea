package kube

import corev1 "k8s.io/api/core/v1"

// pauseImage is never pulled. It is a real one so that policies on registries and tags can allow it.
const pauseImage = "registry.k8s.io/pause:3.10"

// PauseSpec is for a pod that must be admitted, but never runs. It has no identity, and meets the restricted level of Pod Security.
func PauseSpec(container string) corev1.PodSpec {
	return corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{Name: container, Image: pauseImage, SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}}},
	}
}
