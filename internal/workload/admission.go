package workload

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/fit"
)

// Admission holds the objects from which the API server fills in a new pod. Of two with one name, the first counts.
type Admission struct {
	LimitRanges     []*corev1.LimitRange
	RuntimeClasses  []*nodev1.RuntimeClass
	PriorityClasses []*schedulingv1.PriorityClass
}

// Apply returns the pod as the API server would store it, with a note if its RuntimeClass is not known.
func (a *Admission) Apply(template *corev1.Pod) (pod *corev1.Pod, notes []string) {
	pod = template.DeepCopy()
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			a.defaultRequests(pod.Namespace, &containers[i].Resources)
		}
	}
	if name := pod.Spec.RuntimeClassName; name != nil && *name != "" && !a.applyRuntimeClass(&pod.Spec) {
		notes = append(notes, "RuntimeClass "+*name+" was not found, so what it adds to the pod is not counted")
	}
	a.applyPriorityClass(&pod.Spec)
	return fit.TolerateOwnDevices(pod), notes
}

// defaultRequests takes a missing request from the container's own limit, or else from a LimitRange.
func (a *Admission) defaultRequests(namespace string, resources *corev1.ResourceRequirements) {
	sources := []corev1.ResourceList{resources.Limits}
	for _, limitRange := range a.LimitRanges {
		for _, item := range limitRange.Spec.Limits {
			if limitRange.Namespace == namespace && item.Type == corev1.LimitTypeContainer {
				// This is the order in which the API server fills in the LimitRange itself.
				sources = append(sources, item.DefaultRequest, item.Default, item.Max, item.Min)
			}
		}
	}
	requests := corev1.ResourceList{}
	for _, source := range slices.Backward(sources) {
		maps.Copy(requests, source)
	}
	maps.Copy(requests, resources.Requests)
	resources.Requests = requests
}

func (a *Admission) applyRuntimeClass(spec *corev1.PodSpec) (found bool) {
	at := slices.IndexFunc(a.RuntimeClasses, func(class *nodev1.RuntimeClass) bool { return class.Name == *spec.RuntimeClassName })
	if at < 0 {
		return false
	}
	class := a.RuntimeClasses[at]
	if class.Overhead != nil {
		spec.Overhead = class.Overhead.PodFixed
	}
	if class.Scheduling != nil {
		spec.NodeSelector = labels.Merge(class.Scheduling.NodeSelector, spec.NodeSelector)
		spec.Tolerations = slices.Concat(spec.Tolerations, class.Scheduling.Tolerations)
	}
	return true
}

func (a *Admission) applyPriorityClass(spec *corev1.PodSpec) {
	for _, class := range a.PriorityClasses {
		if class.Name == spec.PriorityClassName || spec.PriorityClassName == "" && class.GlobalDefault {
			spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = class.Name, &class.Value, class.PreemptionPolicy
			return
		}
	}
}
