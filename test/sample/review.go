package sample

import (
	"encoding/json"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Review returns the review of a GPU job's pod as the API server sends it, managedFields included.
// The pod gains variables, volumes, annotations and sidecars until the review has at least size bytes.
func (s Source) Review(namespace string, size int) []byte {
	asks := corev1.ResourceList{"cpu": resource.MustParse("2"), "memory": resource.MustParse("8Gi"), "nvidia.com/gpu": resource.MustParse("1")}
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "train-", Namespace: namespace, Labels: map[string]string{"app": "train", "batch.kubernetes.io/job-name": "train"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "train", UID: "5d1c6b0e-7a52-4a0b-9d43-0c3f5e8a7b21"}},
		},
		Spec: corev1.PodSpec{
			Containers:    []corev1.Container{{Name: "train", Image: "example.invalid/train:1.4", Resources: corev1.ResourceRequirements{Limits: asks, Requests: asks}}},
			RestartPolicy: corev1.RestartPolicyNever, DNSPolicy: corev1.DNSClusterFirst, SchedulerName: corev1.DefaultSchedulerName,
			Tolerations: []corev1.Toleration{
				{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))},
				{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))},
				{Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
			},
		},
	}
	for step := 1; ; step++ {
		if review := reviewOf(pod); len(review) >= size {
			return review
		}
		s.grow(pod, step)
	}
}

func (s Source) word() string { return fmt.Sprintf("%x", s.Uint64()>>s.IntN(48)) }

func (s Source) grow(pod *corev1.Pod, step int) {
	container, name := &pod.Spec.Containers[s.IntN(len(pod.Spec.Containers))], "x"+s.word()
	switch {
	case step%100 == 40:
		asks := corev1.ResourceList{"cpu": resource.MustParse("10m"), "memory": resource.MustParse("32Mi")}
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: name, Image: "example.invalid/" + name, Resources: corev1.ResourceRequirements{Limits: asks, Requests: asks},
		})
	case step%25 == 0:
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "example.com/"+name, strings.Repeat(fmt.Sprintf(`{"%s":"%s"},`, s.word(), s.word()), 1+s.IntN(20)))
	case step%10 == 0:
		source := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/etc/" + name})
	default:
		container.Env = append(container.Env, corev1.EnvVar{Name: strings.ToUpper(name), Value: s.word() + s.word()})
	}
}

// fields is a tree in the form of managedFields.
type fields map[string]fields

func managedFields(pod *corev1.Pod) []metav1.ManagedFieldsEntry {
	item := func(key, value string) string { return fmt.Sprintf(`k:{%q:%q}`, key, value) }
	containers, volumes := fields{}, fields{}
	for _, c := range pod.Spec.Containers {
		env, mounts := fields{}, fields{}
		for _, variable := range c.Env {
			env[item("name", variable.Name)] = fields{".": {}, "f:name": {}, "f:value": {}}
		}
		for _, mount := range c.VolumeMounts {
			mounts[item("mountPath", mount.MountPath)] = fields{".": {}, "f:mountPath": {}, "f:name": {}}
			volumes[item("name", mount.Name)] = fields{".": {}, "f:name": {}, "f:configMap": {".": {}, "f:name": {}}}
		}
		containers[item("name", c.Name)] = fields{".": {}, "f:name": {}, "f:image": {}, "f:resources": {}, "f:env": env, "f:volumeMounts": mounts}
	}
	tree := encode(fields{"f:metadata": {"f:generateName": {}, "f:labels": {}}, "f:spec": {"f:containers": containers, "f:volumes": volumes}})
	return []metav1.ManagedFieldsEntry{{
		Manager: "kube-controller-manager", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1",
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(tree)),
	}}
}

func reviewOf(pod *corev1.Pod) []byte {
	pod.ManagedFields = managedFields(pod)
	kind, pods := metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, metav1.GroupVersionResource{Version: "v1", Resource: "pods"}
	return encode(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "0b6f3c1e-2d4a-4c8e-b1f7-9a5d3e6c8f20", Kind: kind, Resource: pods, RequestKind: &kind, RequestResource: &pods,
			Namespace: pod.Namespace, Operation: admissionv1.Create, Object: runtime.RawExtension{Raw: encode(pod)}, DryRun: new(false),
			UserInfo: authenticationv1.UserInfo{Username: "system:serviceaccount:kube-system:job-controller", Groups: []string{"system:authenticated"}},
		},
	})
}

func encode[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
