package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Requests is what a pod takes from a node. It holds no zero.
type Requests corev1.ResourceList

// RequestsOf counts as the scheduler does, and includes the pod's one slot.
// The pod may come from a template, where the API server has not yet defaulted requests from limits.
func RequestsOf(pod *corev1.Pod) Requests {
	if pod.Spec.Resources != nil || lacksRequests(pod.Spec.Containers) || lacksRequests(pod.Spec.InitContainers) {
		pod = withDefaultRequests(pod)
	}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	maps.DeleteFunc(requests, func(_ corev1.ResourceName, quantity resource.Quantity) bool { return quantity.Sign() <= 0 })
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return Requests(requests)
}

// Of returns the request for one resource.
func (rs Requests) Of(name corev1.ResourceName) resource.Quantity { return rs[name] }

// AddTo adds the requests to total, which may be nil, and returns it.
func (rs Requests) AddTo(total corev1.ResourceList) corev1.ResourceList {
	if total == nil {
		total = corev1.ResourceList{}
	}
	for name, quantity := range rs {
		sum := total[name].DeepCopy()
		sum.Add(quantity)
		total[name] = sum
	}
	return total
}

// Lean leaves out the limits where, as on nearly every pod, they tell routing and fit nothing that the requests do not.
func Lean(requests, limits corev1.ResourceList) corev1.ResourceRequirements {
	for name := range limits {
		if request := requests[name]; request.Sign() <= 0 {
			return corev1.ResourceRequirements{Requests: requests, Limits: limits}
		}
	}
	return corev1.ResourceRequirements{Requests: requests}
}

func lacksRequests(containers []corev1.Container) bool {
	for i := range containers {
		resources := &containers[i].Resources
		for name := range resources.Limits {
			if _, ok := resources.Requests[name]; !ok {
				return true
			}
		}
	}
	return false
}

func withDefaultRequests(original *corev1.Pod) *corev1.Pod {
	pod := &corev1.Pod{Spec: original.Spec}
	for _, containers := range []*[]corev1.Container{&pod.Spec.Containers, &pod.Spec.InitContainers} {
		*containers = slices.Clone(*containers)
		for i := range *containers {
			resources := &(*containers)[i].Resources
			resources.Requests = overlay(resources.Limits, resources.Requests)
		}
	}
	if podLevel := pod.Spec.Resources; podLevel != nil {
		// A pod-level limit stands in for the request only where no container asks for the resource.
		containers := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: overlay(podLevel.Limits, containers, podLevel.Requests)}
	}
	return pod
}

// overlay merges resource lists. Later ones win.
func overlay(lists ...corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	for _, list := range lists {
		for name, quantity := range list {
			merged[name] = quantity.DeepCopy()
		}
	}
	return merged
}
