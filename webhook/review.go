package webhook

import (
	"errors"
	"fmt"

	json "github.com/goccy/go-json"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	reviewAPIVersion = "admission.k8s.io/v1"
	reviewKind       = "AdmissionReview"
)

var errNotAReview = errors.New("the body is not an " + reviewAPIVersion + " " + reviewKind + " with a request")

// review is the part of an AdmissionReview that is read. Whatever has no field here is skipped, not decoded.
type review[Object any] struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Request    struct {
		UID  string `json:"uid"`
		Kind struct {
			Group string `json:"group"`
			Kind  string `json:"kind"`
		} `json:"kind"`
		SubResource string                `json:"subResource"`
		Namespace   string                `json:"namespace"`
		Operation   admissionv1.Operation `json:"operation"`
		Object      *Object               `json:"object"`
	} `json:"request"`
}

func (r *review[Object]) valid() bool {
	return r.APIVersion == reviewAPIVersion && r.Kind == reviewKind && r.Request.UID != ""
}

func (r *review[Object]) createsPod() bool {
	request := &r.Request
	return request.Operation == admissionv1.Create && request.SubResource == "" && request.Kind.Group == "" && request.Kind.Kind == "Pod"
}

// skipped is a JSON value of any type that is not kept.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// request is a review once read.
type request struct {
	uid string
	// pod holds only what routing uses. It is nil unless the review creates a pod.
	pod *corev1.Pod
	// unreadable is set when the review creates a pod that could not be read.
	unreadable error
}

// readRequest fails only for a body that cannot be answered with an AdmissionReview.
func readRequest(body []byte) (request, error) {
	var whole review[podView]
	unreadable := json.Unmarshal(body, &whole)
	if unreadable == nil && whole.valid() && whole.createsPod() && whole.Request.Object != nil {
		return request{uid: whole.Request.UID, pod: whole.Request.Object.pod(whole.Request.Namespace)}, nil
	}

	var envelope review[skipped]
	if err := json.Unmarshal(body, &envelope); err != nil {
		return request{}, fmt.Errorf("%w: %w", errNotAReview, err)
	}
	switch {
	case !envelope.valid():
		return request{}, errNotAReview
	case !envelope.createsPod():
		unreadable = nil
	case unreadable == nil:
		unreadable = errors.New("the request has no object")
	}
	return request{uid: envelope.Request.UID, unreadable: unreadable}, nil
}

// podView is the part of a pod that routing and the patch depend on.
type podView struct {
	Metadata struct {
		Name            string            `json:"name"`
		Labels          map[string]string `json:"labels"`
		Annotations     map[string]string `json:"annotations"`
		OwnerReferences []struct {
			Kind string `json:"kind"`
		} `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		Containers        []containerView                   `json:"containers"`
		InitContainers    []containerView                   `json:"initContainers"`
		Resources         *corev1.ResourceRequirements      `json:"resources"`
		Overhead          corev1.ResourceList               `json:"overhead"`
		ResourceClaims    []corev1.PodResourceClaim         `json:"resourceClaims"`
		NodeName          string                            `json:"nodeName"`
		NodeSelector      map[string]string                 `json:"nodeSelector"`
		Affinity          *corev1.Affinity                  `json:"affinity"`
		Tolerations       []corev1.Toleration               `json:"tolerations"`
		Spread            []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints"`
		SchedulingGates   []corev1.PodSchedulingGate        `json:"schedulingGates"`
		SchedulerName     string                            `json:"schedulerName"`
		PriorityClassName string                            `json:"priorityClassName"`
		RuntimeClassName  *string                           `json:"runtimeClassName"`
		Volumes           []struct {
			Claim *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim"`
		} `json:"volumes"`
	} `json:"spec"`
}

type containerView struct {
	Image         string                         `json:"image"`
	Resources     corev1.ResourceRequirements    `json:"resources"`
	RestartPolicy *corev1.ContainerRestartPolicy `json:"restartPolicy"`
}

func (v *podView) pod(namespace string) *corev1.Pod {
	meta, spec := &v.Metadata, &v.Spec
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: meta.Name, Namespace: namespace, Labels: meta.Labels, Annotations: meta.Annotations},
		Spec: corev1.PodSpec{
			Containers: containers(spec.Containers), InitContainers: containers(spec.InitContainers),
			Resources: spec.Resources, Overhead: spec.Overhead, ResourceClaims: spec.ResourceClaims,
			NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
			TopologySpreadConstraints: spec.Spread, SchedulingGates: spec.SchedulingGates, SchedulerName: spec.SchedulerName,
			PriorityClassName: spec.PriorityClassName, RuntimeClassName: spec.RuntimeClassName,
		},
	}
	for _, owner := range meta.OwnerReferences {
		pod.OwnerReferences = append(pod.OwnerReferences, metav1.OwnerReference{Kind: owner.Kind})
	}
	for _, volume := range spec.Volumes {
		if volume.Claim != nil {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: volume.Claim}})
		}
	}
	return pod
}

func containers(views []containerView) []corev1.Container {
	full := make([]corev1.Container, len(views))
	for i, view := range views {
		full[i].Image, full[i].Resources, full[i].RestartPolicy = view.Image, view.Resources, view.RestartPolicy
	}
	return full
}
