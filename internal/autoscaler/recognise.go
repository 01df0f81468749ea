package autoscaler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// LabelKarpenterPool is on the nodes that Karpenter or EKS Auto Mode made.
const LabelKarpenterPool = "karpenter.sh/nodepool"

// IsClusterAutoscaler recognises Cluster Autoscaler by the labels of its charts and examples, or by its image.
func IsClusterAutoscaler(podLabels map[string]string, spec *corev1.PodSpec) bool {
	return isApp(podLabels, "cluster-autoscaler", "aws-cluster-autoscaler") || hasImage(spec, "cluster-autoscaler")
}

// IsKarpenter recognises Karpenter's controller in the same way.
func IsKarpenter(podLabels map[string]string, spec *corev1.PodSpec) bool {
	return isApp(podLabels, "karpenter") || hasImage(spec, "karpenter/controller")
}

func isApp(podLabels map[string]string, names ...string) bool {
	for _, key := range [...]string{"app.kubernetes.io/name", "app", "k8s-app"} {
		if slices.Contains(names, podLabels[key]) {
			return true
		}
	}
	return false
}

// hasImage reports whether a container's image ends in the name.
func hasImage(spec *corev1.PodSpec, name string) bool {
	for i := range spec.Containers {
		if repository, _ := splitImage(spec.Containers[i].Image); strings.HasSuffix(repository, name) {
			return true
		}
	}
	return false
}

func splitImage(image string) (repository, tag string) {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndexByte(image, ':'); colon > strings.LastIndexByte(image, '/') {
		return image[:colon], image[colon+1:]
	}
	return image, ""
}
