package fit

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Requests is what a pod takes from a node, with no zero in it. A few entries are quicker to build and to search than a map.
type Requests []Request

// Request is an amount of one resource.
type Request struct {
	Name     corev1.ResourceName
	Quantity resource.Quantity
}

// RequestsOf counts as the scheduler does, the pod's one slot included.
// The pod may come from a template, where the API server has not yet defaulted requests from limits.
func RequestsOf(pod *corev1.Pod) Requests {
	if pod.Spec.Resources != nil || lacksRequests(pod.Spec.Containers) || lacksRequests(pod.Spec.InitContainers) {
		pod = withDefaultRequests(pod)
	}
	spec := &pod.Spec
	requests := make(Requests, 0, 2*(len(spec.Containers)+len(spec.InitContainers))+2)
	if spec.Resources != nil || spec.Overhead != nil || slices.ContainsFunc(spec.InitContainers, isSidecar) {
		requests = requests.with(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})).merged(add)
	} else {
		// Most pods are this simple to count, which is several times quicker without the helper's maps.
		requests = requests.withEach(spec.Containers).merged(add).withEach(spec.InitContainers).merged(keepLarger)
	}
	return append(requests, Request{corev1.ResourcePods, *resource.NewQuantity(1, resource.DecimalSI)})
}

func isSidecar(initContainer corev1.Container) bool { return initContainer.RestartPolicy != nil }

func (rs Requests) withEach(containers []corev1.Container) Requests {
	for i := range containers {
		rs = rs.with(containers[i].Resources.Requests)
	}
	return rs
}

func (rs Requests) with(list corev1.ResourceList) Requests {
	for name, quantity := range list {
		if quantity.Sign() > 0 && name != corev1.ResourcePods {
			rs = append(rs, Request{name, quantity.DeepCopy()})
		}
	}
	return rs
}

// merged leaves one request for each resource. They are ordered from the last name,
// which puts nvidia.com/gpu, the one that rules out the most nodes, before memory and cpu.
func (rs Requests) merged(merge func(into *resource.Quantity, other resource.Quantity)) Requests {
	slices.SortStableFunc(rs, func(a, b Request) int { return strings.Compare(string(b.Name), string(a.Name)) })
	distinct := rs[:0]
	for _, r := range rs {
		if last := len(distinct) - 1; last >= 0 && distinct[last].Name == r.Name {
			merge(&distinct[last].Quantity, r.Quantity)
		} else {
			distinct = append(distinct, r)
		}
	}
	return distinct
}

func add(into *resource.Quantity, other resource.Quantity) { into.Add(other) }

func keepLarger(into *resource.Quantity, other resource.Quantity) {
	if into.Cmp(other) < 0 {
		*into = other
	}
}

// Of returns the request for one resource.
func (rs Requests) Of(name corev1.ResourceName) resource.Quantity {
	for i := range rs {
		if rs[i].Name == name {
			return rs[i].Quantity
		}
	}
	return resource.Quantity{}
}

// AddTo adds the requests to total, which may be nil, and returns it.
func (rs Requests) AddTo(total corev1.ResourceList) corev1.ResourceList {
	if total == nil {
		total = corev1.ResourceList{}
	}
	for _, r := range rs {
		sum := total[r.Name].DeepCopy()
		sum.Add(r.Quantity)
		total[r.Name] = sum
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
