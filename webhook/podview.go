package webhook

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/fit"
)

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
		Resources         *resourcesView                    `json:"resources"`
		Overhead          quantities                        `json:"overhead"`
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
	Resources     resourcesView                  `json:"resources"`
	RestartPolicy *corev1.ContainerRestartPolicy `json:"restartPolicy"`
}

func (v *podView) pod(namespace string) *corev1.Pod {
	meta, spec := &v.Metadata, &v.Spec
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: meta.Name, Namespace: namespace, Labels: meta.Labels, Annotations: meta.Annotations},
		Spec: corev1.PodSpec{
			Containers: containers(spec.Containers), InitContainers: containers(spec.InitContainers),
			Overhead: spec.Overhead.list(), ResourceClaims: spec.ResourceClaims,
			NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
			TopologySpreadConstraints: spec.Spread, SchedulingGates: spec.SchedulingGates, SchedulerName: spec.SchedulerName,
			PriorityClassName: spec.PriorityClassName, RuntimeClassName: spec.RuntimeClassName,
		},
	}
	if spec.Resources != nil {
		pod.Spec.Resources = new(spec.Resources.requirements())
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
		full[i].Image, full[i].Resources, full[i].RestartPolicy = view.Image, view.Resources.requirements(), view.RestartPolicy
	}
	return full
}

type resourcesView struct {
	Requests quantities `json:"requests"`
	Limits   quantities `json:"limits"`
}

// requirements leaves out limits that say nothing beyond the requests, as on nearly every pod.
func (v *resourcesView) requirements() corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: v.Requests.list()}
	for name := range v.Limits {
		if request := r.Requests[name]; request.Sign() <= 0 {
			r.Limits = v.Limits.list()
			break
		}
	}
	return r
}

type quantities map[corev1.ResourceName]*quantity

// quantity is read within a bound on its cost.
type quantity struct{ value resource.Quantity }

func (q *quantity) UnmarshalJSON(data []byte) (err error) {
	q.value, err = fit.ParseJSONQuantity(data)
	return err
}

func (qs quantities) list() corev1.ResourceList {
	if len(qs) == 0 {
		return nil
	}
	list := make(corev1.ResourceList, len(qs))
	for name, q := range qs {
		if q != nil {
			list[name] = q.value
		}
	}
	return list
}
