package kube

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"
)

// templates holds what recent pods had from their templates, by its encoding. Both bounds are for memory.
var templates = lru.New(1024)

const maxTemplateBytes = 2 << 10

// share has replicas point to one copy of what they have in common, which is half of a trimmed pod.
// So nothing that a spec points to may be changed.
func share(spec *corev1.PodSpec) {
	common := &corev1.PodSpec{Containers: spec.Containers, InitContainers: spec.InitContainers, NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations}
	encoded, _ := common.Marshal() // A spec always encodes.
	if known, ok := templates.Get(string(encoded)); ok {
		common = known.(*corev1.PodSpec)
	} else if len(encoded) <= maxTemplateBytes {
		templates.Add(string(encoded), common)
	}
	spec.Containers, spec.InitContainers, spec.NodeSelector, spec.Tolerations = common.Containers, common.InitContainers, common.NodeSelector, common.Tolerations
}
