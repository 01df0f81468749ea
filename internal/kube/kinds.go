package kube

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// The kinds that nodewake reads.
var (
	Namespaces           = Resource[corev1.Namespace]{plural: "namespaces", client: core, trim: trimNamespace}
	Nodes                = Resource[corev1.Node]{plural: "nodes", client: core, trim: trimNode, unused: unusedInNode}
	Pods                 = Resource[corev1.Pod]{plural: "pods", client: core, trim: trimPod, unused: unusedInPod}
	ConfigMaps           = Resource[corev1.ConfigMap]{plural: "configmaps", client: core, trim: trimConfigMap}
	VolumeClaims         = Resource[corev1.PersistentVolumeClaim]{plural: "persistentvolumeclaims", client: core, trim: trimVolumeClaim}
	Volumes              = Resource[corev1.PersistentVolume]{plural: "persistentvolumes", client: core, trim: trimVolume}
	DaemonSets           = Resource[appsv1.DaemonSet]{plural: "daemonsets", client: apps, trim: trimDaemonSet}
	DeviceClaims         = Resource[resourcev1.ResourceClaim]{plural: "resourceclaims", client: devices, trim: trimDeviceClaim}
	DeviceClaimTemplates = Resource[resourcev1.ResourceClaimTemplate]{plural: "resourceclaimtemplates", client: devices, trim: trimDeviceClaimTemplate}
)

// The kinds that the webhook writes back, and so keeps whole.
var (
	Secrets               = Resource[corev1.Secret]{plural: "secrets", client: core, trim: whole[corev1.Secret]}
	WebhookConfigurations = Resource[admissionv1.MutatingWebhookConfiguration]{
		plural: "mutatingwebhookconfigurations", client: admission, trim: whole[admissionv1.MutatingWebhookConfiguration],
	}
)

func whole[T any](object *T) *T { return object }

// UnscheduledPods are the pods that wait for a node.
var UnscheduledPods = Pods.Where("spec.nodeName=,status.phase=Pending")

func core(c kubernetes.Interface) rest.Interface { return c.CoreV1().RESTClient() }
func apps(c kubernetes.Interface) rest.Interface { return c.AppsV1().RESTClient() }
func admission(c kubernetes.Interface) rest.Interface {
	return c.AdmissionregistrationV1().RESTClient()
}
func devices(c kubernetes.Interface) rest.Interface { return c.ResourceV1().RESTClient() }
