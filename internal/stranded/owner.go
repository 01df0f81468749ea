package stranded

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// replacingOwner returns the pod's controller, if that is of a kind that replaces a deleted pod at no cost.
// A Job is not: it counts the pod as a failure.
func replacingOwner(pod *corev1.Pod) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.APIVersion != appsv1.SchemeGroupVersion.String() || owner.Kind != "ReplicaSet" && owner.Kind != "StatefulSet" {
		return nil
	}
	return owner
}

// templateOf returns what the owner would make the next pod from, or nil if the owner is gone or going.
func templateOf(ctx context.Context, client kubernetes.Interface, namespace string, owner *metav1.OwnerReference) (*corev1.PodSpec, error) {
	var meta *metav1.ObjectMeta
	var spec *corev1.PodSpec
	var err error
	if owner.Kind == "ReplicaSet" {
		var set *appsv1.ReplicaSet
		if set, err = client.AppsV1().ReplicaSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{}); err == nil {
			meta, spec = &set.ObjectMeta, &set.Spec.Template.Spec
		}
	} else {
		var set *appsv1.StatefulSet
		if set, err = client.AppsV1().StatefulSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{}); err == nil {
			meta, spec = &set.ObjectMeta, &set.Spec.Template.Spec
		}
	}
	if apierrors.IsNotFound(err) || err == nil && (meta.UID != owner.UID || meta.DeletionTimestamp != nil) {
		return nil, nil
	}
	return spec, err
}

// hasPartOf reports whether a template's own selector has any entry of the pin.
func hasPartOf(template *corev1.PodSpec, pin map[string]string) bool {
	for key, value := range pin {
		if own, ok := template.NodeSelector[key]; ok && own == value {
			return true
		}
	}
	return false
}
