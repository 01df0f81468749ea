package steering

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/kube"
)

// The chart's admission policy repeats these values.
const (
	// SchedulerName is the scheduler of stand-ins. It does not exist, so a stand-in never runs.
	SchedulerName = "nodewake-stand-in"
	// Selector is the label selector that finds stand-ins and their owners.
	Selector = "app.kubernetes.io/name=nodewake,app.kubernetes.io/component=stand-in"

	namePrefix = "nodewake-stand-in-"
)

const (
	forAnnotation    = "nodewake.io/stands-in-for"
	forUIDAnnotation = "nodewake.io/stands-in-for-uid"
	// maxTerms bounds the node affinity of a stand-in, which can grow with the product of the pod's and its volumes' terms.
	maxTerms = 64
)

// ErrAffinity means that a stand-in cannot carry the node affinity of a pod and its volumes.
var ErrAffinity = errors.New("the node affinity of the pod and its volumes is empty or has too many terms")

// PriorityClassName is the class that the chart creates for the stand-ins in a namespace.
func PriorityClassName(namespace string) string { return namePrefix + namespace }

// Needs is what a stand-in asks the autoscaler for.
type Needs struct {
	// Pod is the waiting pod. Only its requests, node selector, required node affinity and tolerations are copied.
	Pod *corev1.Pod
	// Volumes are the pod's bound volumes.
	Volumes []fit.Volume
	// Devices are asked for in place of the pod's DRA claims.
	Devices corev1.ResourceList
	// Groups are the managed node groups among which the autoscaler may choose. There must be at least one.
	Groups []string
}

// NewStandIn builds a stand-in in its owner's namespace. The API server gives it a name.
func NewStandIn(needs Needs, owner *batchv1.Job) (*corev1.Pod, error) {
	terms := needs.nodeSelectorTerms()
	if len(terms) == 0 {
		return nil, ErrAffinity
	}
	pod := &corev1.Pod{ObjectMeta: newMeta(owner.Namespace), Spec: inertSpec(owner.Namespace)}
	// The owner must not be the controller: the Job controller would delete the pod, or release it to live for ever.
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: owner.Name, UID: owner.UID}}
	// Service meshes would add containers, and so change the requests.
	pod.Labels["sidecar.istio.io/inject"] = "false"
	pod.Annotations = map[string]string{
		forAnnotation: needs.Pod.Namespace + "/" + needs.Pod.Name, forUIDAnnotation: string(needs.Pod.UID),
		"linkerd.io/inject": "disabled",
	}
	pod.Spec.Containers[0].Resources = needs.resources()
	pod.Spec.NodeSelector, pod.Spec.Tolerations = needs.Pod.Spec.NodeSelector, needs.Pod.Spec.Tolerations
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
	}}
	return pod.DeepCopy(), nil
}

func newMeta(namespace string) metav1.ObjectMeta {
	// The webhook does not route a pod with this name label.
	labels := map[string]string{"app.kubernetes.io/name": "nodewake", "app.kubernetes.io/component": "stand-in"}
	return metav1.ObjectMeta{GenerateName: namePrefix, Namespace: namespace, Labels: labels}
}

// inertSpec names a scheduler that does not exist. The chart's admission policy repeats the image that kube.PauseSpec sets.
func inertSpec(namespace string) corev1.PodSpec {
	spec := kube.PauseSpec("stand-in")
	spec.SchedulerName, spec.PriorityClassName = SchedulerName, PriorityClassName(namespace)
	spec.RestartPolicy, spec.EnableServiceLinks = corev1.RestartPolicyNever, new(false)
	return spec
}

// resources states limits and zero requests too, so that a LimitRange in the namespace fills in no other requests.
func (n Needs) resources() corev1.ResourceRequirements {
	limits := fit.RequestsOf(n.Pod).AddTo(n.Devices.DeepCopy())
	delete(limits, corev1.ResourcePods)
	requests := corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}, corev1.ResourceEphemeralStorage: {}}
	return corev1.ResourceRequirements{Requests: fit.Requests(limits).AddTo(requests), Limits: limits}
}

// nodeSelectorTerms match the nodes that are in one of the groups and suit both the pod and each of its volumes.
func (n Needs) nodeSelectorTerms() []corev1.NodeSelectorTerm {
	inGroups := corev1.NodeSelectorRequirement{Key: autoscaler.LabelNodegroup, Operator: corev1.NodeSelectorOpIn, Values: n.Groups}
	terms := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inGroups}}}
	terms = intersect(terms, fit.RequiredAffinity(&n.Pod.Spec))
	for _, volume := range n.Volumes {
		terms = intersect(terms, volume.Affinity)
	}
	return terms
}

// intersect returns no terms if there would be too many.
func intersect(terms []corev1.NodeSelectorTerm, other *corev1.NodeSelector) []corev1.NodeSelectorTerm {
	if other == nil {
		return terms
	}
	if len(terms)*len(other.NodeSelectorTerms) > maxTerms {
		return nil
	}
	var both []corev1.NodeSelectorTerm
	for _, a := range terms {
		for _, b := range other.NodeSelectorTerms {
			// An empty term matches no node.
			if len(b.MatchExpressions)+len(b.MatchFields) > 0 {
				both = append(both, corev1.NodeSelectorTerm{
					MatchExpressions: slices.Concat(a.MatchExpressions, b.MatchExpressions), MatchFields: slices.Concat(a.MatchFields, b.MatchFields),
				})
			}
		}
	}
	return both
}

// IsStandIn reports whether a pod is a stand-in, and so no real demand for a node.
func IsStandIn(pod *corev1.Pod) bool { return pod.Spec.SchedulerName == SchedulerName }

// StandsFor returns the UID of the waiting pod that a stand-in was built from.
func StandsFor(standIn *corev1.Pod) types.UID {
	return types.UID(standIn.Annotations[forUIDAnnotation])
}

// UnschedulablePatch returns the JSON merge patch for a stand-in's status that marks it as a scheduler would.
// With frequent loops, the mark starts a loop of the autoscaler at once.
func UnschedulablePatch(now time.Time) []byte {
	var patch struct {
		Status corev1.PodStatus `json:"status"`
	}
	patch.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.NewTime(now),
		Message: "This pod only asks Cluster Autoscaler for a node on behalf of another pod. It never runs.",
	}}
	encoded, _ := json.Marshal(patch) // API types always encode.
	return encoded
}
