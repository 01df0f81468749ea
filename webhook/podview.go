package webhook

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/fit"
)

// podView is the part of a pod that routing reads. The decoder skips the rest, which is most of a pod.
// TestThePartialPodGetsTheDecisionOfTheWholePod fails if routing reads a field that is missing here.
type podView struct {
	Metadata struct {
		Name            string                  `json:"name"`
		GenerateName    string                  `json:"generateName"`
		Labels          map[string]string       `json:"labels"`
		Annotations     map[string]string       `json:"annotations"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		Containers        []containerView                   `json:"containers"`
		InitContainers    []containerView                   `json:"initContainers"`
		Volumes           []volumeView                      `json:"volumes"`
		Resources         *resourcesView                    `json:"resources"`
		Overhead          quantities                        `json:"overhead"`
		ResourceClaims    []corev1.PodResourceClaim         `json:"resourceClaims"`
		HostNetwork       bool                              `json:"hostNetwork"`
		NodeName          string                            `json:"nodeName"`
		NodeSelector      map[string]string                 `json:"nodeSelector"`
		Affinity          *corev1.Affinity                  `json:"affinity"`
		Tolerations       []corev1.Toleration               `json:"tolerations"`
		Spread            []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints"`
		SchedulingGates   []corev1.PodSchedulingGate        `json:"schedulingGates"`
		SchedulerName     string                            `json:"schedulerName"`
		Priority          *int32                            `json:"priority"`
		PriorityClassName string                            `json:"priorityClassName"`
		PreemptionPolicy  *corev1.PreemptionPolicy          `json:"preemptionPolicy"`
		RuntimeClassName  *string                           `json:"runtimeClassName"`
	} `json:"spec"`
}

func (v *podView) pod(namespace string) *corev1.Pod {
	meta, spec := &v.Metadata, &v.Spec
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: meta.Name, GenerateName: meta.GenerateName, Namespace: namespace,
			Labels: meta.Labels, Annotations: meta.Annotations, OwnerReferences: meta.OwnerReferences,
		},
		Spec: corev1.PodSpec{
			Containers: containers(spec.Containers), InitContainers: containers(spec.InitContainers), Volumes: claimVolumes(spec.Volumes),
			Overhead: spec.Overhead.list(), ResourceClaims: spec.ResourceClaims, HostNetwork: spec.HostNetwork,
			NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
			TopologySpreadConstraints: spec.Spread, SchedulingGates: spec.SchedulingGates, SchedulerName: spec.SchedulerName,
			Priority: spec.Priority, PriorityClassName: spec.PriorityClassName, PreemptionPolicy: spec.PreemptionPolicy,
			RuntimeClassName: spec.RuntimeClassName,
		},
	}
	if spec.Resources != nil {
		pod.Spec.Resources = new(spec.Resources.requirements())
	}
	return pod
}

type containerView struct {
	Image         string                         `json:"image"`
	Ports         []corev1.ContainerPort         `json:"ports"`
	Resources     resourcesView                  `json:"resources"`
	RestartPolicy *corev1.ContainerRestartPolicy `json:"restartPolicy"`
}

func containers(views []containerView) []corev1.Container {
	all := make([]corev1.Container, len(views))
	for i, v := range views {
		all[i] = corev1.Container{Image: v.Image, Ports: v.Ports, Resources: v.Resources.requirements(), RestartPolicy: v.RestartPolicy}
	}
	return all
}

type volumeView struct {
	Name      string                                    `json:"name"`
	Claim     *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim"`
	Ephemeral *struct {
		Template struct {
			Metadata struct {
				Labels      map[string]string `json:"labels"`
				Annotations map[string]string `json:"annotations"`
			} `json:"metadata"`
			Spec struct {
				corev1.PersistentVolumeClaimSpec

				Resources resourcesView `json:"resources"`
			} `json:"spec"`
		} `json:"volumeClaimTemplate"`
	} `json:"ephemeral"`
}

// claimVolumes returns the volumes that have a claim, or will get one. Other volumes do not limit placement.
func claimVolumes(views []volumeView) []corev1.Volume {
	var volumes []corev1.Volume
	for _, v := range views {
		source := corev1.VolumeSource{PersistentVolumeClaim: v.Claim}
		if v.Ephemeral != nil {
			view := &v.Ephemeral.Template
			template := &corev1.PersistentVolumeClaimTemplate{Spec: view.Spec.PersistentVolumeClaimSpec}
			template.Labels, template.Annotations = view.Metadata.Labels, view.Metadata.Annotations
			template.Spec.Resources.Requests = view.Spec.Resources.Requests.list()
			source.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}
		}
		if v.Claim != nil || v.Ephemeral != nil {
			volumes = append(volumes, corev1.Volume{Name: v.Name, VolumeSource: source})
		}
	}
	return volumes
}

type resourcesView struct {
	Requests quantities `json:"requests"`
	Limits   quantities `json:"limits"`
}

// requirements leaves out the limits that have a request, since only the request bears on placement.
func (v *resourcesView) requirements() corev1.ResourceRequirements {
	for name, request := range v.Requests {
		if (*resource.Quantity)(&request).Sign() > 0 {
			delete(v.Limits, name)
		}
	}
	return corev1.ResourceRequirements{Requests: v.Requests.list(), Limits: v.Limits.list()}
}

type quantities map[corev1.ResourceName]quantity

// quantity refuses the numbers that would take resource.Quantity minutes to parse.
type quantity resource.Quantity

func (q *quantity) UnmarshalJSON(data []byte) error {
	parsed, err := fit.ParseJSONQuantity(data)
	*q = quantity(parsed)
	return err
}

func (qs quantities) list() corev1.ResourceList {
	if len(qs) == 0 {
		return nil
	}
	list := make(corev1.ResourceList, len(qs))
	for name, q := range qs {
		list[name] = resource.Quantity(q)
	}
	return list
}
