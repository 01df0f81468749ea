package sample

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Review returns the review of [Source.Job]'s pod as the API server sends it.
func (s Source) Review(namespace string, size int) []byte { return reviewOf(s.Job(namespace, size)) }

// Job returns the pod of a GPU job, with the API server's defaults. It gains variables,
// volumes, annotations and containers until its review has at least size bytes.
func (s Source) Job(namespace string, size int) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "train-", Namespace: namespace, Labels: map[string]string{"app": "train"},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "batch/v1", Kind: "Job", Name: "train", UID: "5d1c6b0e-7a52-4a0b-9d43-0c3f5e8a7b21"},
			},
		},
		Spec: corev1.PodSpec{
			Containers:    []corev1.Container{defaultedContainer("train", fmt.Sprint(1+s.IntN(8)), fmt.Sprint(4+s.IntN(28), "Gi"))},
			RestartPolicy: corev1.RestartPolicyNever, DNSPolicy: corev1.DNSClusterFirst, SchedulerName: corev1.DefaultSchedulerName,
			TerminationGracePeriodSeconds: new(int64(30)), EnableServiceLinks: new(true), SecurityContext: &corev1.PodSecurityContext{},
		},
	}
	pod.Spec.Containers[0].Resources.Limits["nvidia.com/gpu"] = resource.MustParse("1")
	for step := 1; ; {
		missing := size - len(reviewOf(pod))
		if missing <= 0 {
			return pod
		}
		for range 1 + missing/1000 {
			s.grow(pod, step)
			step++
		}
	}
}

func defaultedContainer(name, cpu, memory string) corev1.Container {
	asks := corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)}
	return corev1.Container{
		Name: name, Image: "example.invalid/" + name + ":1.4", ImagePullPolicy: corev1.PullIfNotPresent,
		Resources:              corev1.ResourceRequirements{Limits: asks, Requests: asks},
		TerminationMessagePath: corev1.TerminationMessagePathDefault, TerminationMessagePolicy: corev1.TerminationMessageReadFile,
	}
}

func (s Source) word() string { return fmt.Sprintf("%x", s.Uint64()>>s.IntN(48)) }

func (s Source) grow(pod *corev1.Pod, step int) {
	container, name := &pod.Spec.Containers[s.IntN(len(pod.Spec.Containers))], fmt.Sprint("x", s.word(), step)
	switch {
	case step%100 == 40:
		pod.Spec.Containers = append(pod.Spec.Containers, defaultedContainer(name, "10m", "32Mi"))
	case step == 20 && s.OneIn(3):
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, defaultedContainer(name, "100m", "128Mi"))
	case step%25 == 0:
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "example.com/"+name,
			strings.Repeat(fmt.Sprintf(`{"%s":"%s"},`, s.word(), s.word()), 1+s.IntN(20)))
	case step%10 == 0:
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}, DefaultMode: new(int32(0o644))}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{ConfigMap: source}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/etc/" + name})
	default:
		container.Env = append(container.Env, corev1.EnvVar{Name: strings.ToUpper(name), Value: s.word() + s.word()})
	}
}

// fields is a tree in the form of managedFields.
type fields map[string]fields

// listKeys names the field that identifies an item, for the lists in which that is not the name.
var listKeys = map[string]string{"ownerReferences": "uid", "volumeMounts": "mountPath"}

// fieldsOf lists the parts of a decoded JSON value.
func fieldsOf(name string, value any) fields {
	tree := fields{}
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			tree["f:"+key] = fieldsOf(key, child)
		}
	case []any:
		key := cmp.Or(listKeys[name], "name")
		for _, item := range value {
			id := fmt.Sprintf(`k:{%q:%q}`, key, item.(map[string]any)[key])
			if tree[id] = fieldsOf("", item); name == "ownerReferences" {
				clear(tree[id]) // They are atomic.
			}
		}
	}
	// The dot marks what an empty pod does not have already.
	if len(tree) > 0 && name != "metadata" && name != "spec" && name != "containers" {
		tree["."] = fields{}
	}
	return tree
}

// admitted returns the pod as webhooks meet it: with its managedFields, and what the built-in plugins of EKS add.
func admitted(pod corev1.Pod) *corev1.Pod {
	var decoded map[string]any
	_ = json.Unmarshal(encode(pod), &decoded) // It was encoded just now.
	tree := fields{"f:metadata": fieldsOf("metadata", decoded["metadata"]), "f:spec": fieldsOf("spec", decoded["spec"])}
	delete(tree["f:metadata"], "f:namespace")
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: "kube-controller-manager", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1",
		Time:       new(metav1.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(encode(tree))),
	}}
	pod.Spec.Priority, pod.Spec.PreemptionPolicy = new(int32(0)), new(corev1.PreemptLowerPriority)
	pod.Spec.Tolerations = []corev1.Toleration{
		{
			Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists,
			Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
		},
		{
			Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists,
			Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
		},
		{Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	}
	return &pod
}

func reviewOf(pod *corev1.Pod) []byte {
	kind, pods := metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, metav1.GroupVersionResource{Version: "v1", Resource: "pods"}
	return encode(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "0b6f3c1e-2d4a-4c8e-b1f7-9a5d3e6c8f20", Kind: kind, Resource: pods, RequestKind: &kind, RequestResource: &pods,
			Namespace: pod.Namespace, Operation: admissionv1.Create, Object: runtime.RawExtension{Raw: encode(admitted(*pod))}, DryRun: new(false),
			Options: runtime.RawExtension{Raw: []byte(`{"kind":"CreateOptions","apiVersion":"meta.k8s.io/v1"}`)},
			UserInfo: authenticationv1.UserInfo{
				Username: "system:serviceaccount:kube-system:job-controller", Groups: []string{"system:authenticated"},
			},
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
