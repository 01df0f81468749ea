package explain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodewake/nodewake/internal/kube"
)

// podsOf returns a workload's unfinished pods: by its selector, as kubectl does, or else by their chains of owners.
func (c *Cluster) podsOf(workload *unstructured.Unstructured, namespace string) ([]*corev1.Pod, error) {
	selector := selectorOf(workload)
	pods, err := kube.UnfinishedPods.In(namespace).Labelled(selector).List(c.ctx, c.client)
	if err != nil || selector != "" {
		return pods, err
	}
	search := ownerSearch{
		Cluster: c, namespace: namespace, owned: map[types.UID]bool{workload.GetUID(): true},
		listed: map[schema.GroupVersionKind]bool{workload.GroupVersionKind(): true}, owners: map[types.UID][]metav1.OwnerReference{},
	}
	isOther := func(pod *corev1.Pod) bool { return !slices.ContainsFunc(pod.OwnerReferences, search.leadsToWorkload) }
	return slices.DeleteFunc(pods, isOther), nil
}

// selectorOf returns the label selector in spec.selector, or nothing.
func selectorOf(workload *unstructured.Unstructured) string {
	content, _, _ := unstructured.NestedMap(workload.Object, "spec", "selector")
	var selector metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &selector) != nil {
		return ""
	}
	// A Service has only the labels.
	if plain, _, err := unstructured.NestedStringMap(workload.Object, "spec", "selector"); err == nil {
		selector.MatchLabels = plain
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return ""
	}
	return parsed.String()
}

// ownerSearch follows owner references upwards. It lists each kind of owner once, however many pods there are.
type ownerSearch struct {
	*Cluster

	namespace string
	// owned says, for each object seen so far, whether it is the workload or belongs to it.
	owned  map[types.UID]bool
	listed map[schema.GroupVersionKind]bool
	owners map[types.UID][]metav1.OwnerReference
}

func (s *ownerSearch) leadsToWorkload(owner metav1.OwnerReference) bool {
	if owned, seen := s.owned[owner.UID]; seen {
		return owned
	}
	if kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind); !s.listed[kind] {
		s.listed[kind] = true
		objects, err := s.objects.ListMetadata(s.ctx, kind.GroupKind(), s.namespace)
		if err != nil {
			s.log.Warn("cannot tell which workload some pods belong to", "owner", kind.Kind, "error", err)
		}
		for _, object := range objects {
			s.owners[object.UID] = object.OwnerReferences
		}
	}
	// The first assignment ends a cycle of owners.
	s.owned[owner.UID] = false
	s.owned[owner.UID] = slices.ContainsFunc(s.owners[owner.UID], s.leadsToWorkload)
	return s.owned[owner.UID]
}
