package kube

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// The kinds that nodewake reads.
var (
	Namespaces           = newResource("namespaces", core, trimNamespace)
	Nodes                = newResource("nodes", core, trimNode)
	Pods                 = newResource("pods", core, trimPod)
	ConfigMaps           = newResource("configmaps", core, trimConfigMap)
	VolumeClaims         = newResource("persistentvolumeclaims", core, trimVolumeClaim)
	Volumes              = newResource("persistentvolumes", core, trimVolume)
	StorageClasses       = newResource("storageclasses", storage, whole[storagev1.StorageClass])
	Leases               = newResource("leases", coordination, whole[coordinationv1.Lease])
	DaemonSets           = newResource("daemonsets", apps, trimDaemonSet)
	Deployments          = newResource("deployments", apps, trimDeployment)
	DisruptionBudgets    = newResource("poddisruptionbudgets", policy, trimBudget)
	DeviceClaims         = newResource("resourceclaims", devices, trimDeviceClaim)
	DeviceClaimTemplates = newResource("resourceclaimtemplates", devices, trimDeviceClaimTemplate)
)

// The API server fills in a new pod from these kinds.
var (
	LimitRanges     = newResource("limitranges", core, whole[corev1.LimitRange])
	RuntimeClasses  = newResource("runtimeclasses", runtimes, whole[nodev1.RuntimeClass])
	PriorityClasses = newResource("priorityclasses", scheduling, whole[schedulingv1.PriorityClass])
)

// The webhook writes these kinds back, so it keeps them whole.
var (
	Secrets               = newResource("secrets", core, whole[corev1.Secret])
	WebhookConfigurations = newResource("mutatingwebhookconfigurations", admission, whole[admissionv1.MutatingWebhookConfiguration])
)

var (
	// UnscheduledPods are the pods that have no node yet.
	UnscheduledPods = Pods.Where("spec.nodeName=,status.phase=Pending")
	// UnfinishedPods are the pods that run or wait to run.
	UnfinishedPods = Pods.Where("status.phase!=Succeeded,status.phase!=Failed")
)

func whole[T any](object *T) *T { return object }

func core(c kubernetes.Interface) rest.Interface         { return c.CoreV1().RESTClient() }
func apps(c kubernetes.Interface) rest.Interface         { return c.AppsV1().RESTClient() }
func policy(c kubernetes.Interface) rest.Interface       { return c.PolicyV1().RESTClient() }
func storage(c kubernetes.Interface) rest.Interface      { return c.StorageV1().RESTClient() }
func devices(c kubernetes.Interface) rest.Interface      { return c.ResourceV1().RESTClient() }
func coordination(c kubernetes.Interface) rest.Interface { return c.CoordinationV1().RESTClient() }
func runtimes(c kubernetes.Interface) rest.Interface     { return c.NodeV1().RESTClient() }
func scheduling(c kubernetes.Interface) rest.Interface   { return c.SchedulingV1().RESTClient() }
func admission(c kubernetes.Interface) rest.Interface {
	return c.AdmissionregistrationV1().RESTClient()
}
