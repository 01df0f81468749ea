package scenario

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/rig"
)

const (
	// pluginLabel says which of the DaemonSets below runs on a node.
	pluginLabel = "plugin"
	draDriver   = "gpu.nvidia.com"

	daemonSet = `---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %[1]s, namespace: kube-system}
spec:
  selector: {matchLabels: {name: %[1]s}}
  template:
    metadata: {labels: {name: %[1]s}}
    spec:
      nodeSelector: {plugin: %[2]s}
      tolerations: [{operator: Exists}]
      containers: [{name: plugin, image: %[3]q}]
`
	deviceClass = `---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'"}}]
`
)

// devicePlugins holds the objects by which nodewake can tell what will offer a node's devices. The kubelets play their part.
var devicePlugins = deviceClass +
	fmt.Sprintf(daemonSet, "nvidia-device-plugin", "nvidia", "nvcr.io/nvidia/k8s-device-plugin:v0.17.0") +
	fmt.Sprintf(daemonSet, "neuron-device-plugin", "neuron", "public.ecr.aws/neuron/neuron-device-plugin:2.24.23.0") +
	fmt.Sprintf(daemonSet, "nvidia-dra-driver-gpu-kubelet-plugin", "dra", "nvcr.io/nvidia/k8s-dra-driver-gpu:v25.8.0")

// Pod returns one of the scenario's pods. It names its own nodes, so that it is the same pod with and without nodewake.
func (s Scenario) Pod(index int) *corev1.Pod {
	pod := rig.Pod(s.Name, fmt.Sprint("pod-", index), s.Asks)
	pod.Spec.NodeSelector = map[string]string{poolLabel: s.Name}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: poolLabel, Value: s.Name, Effect: corev1.TaintEffectNoSchedule}}
	if s.DRA {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new(pod.Name)}}
		pod.Spec.Containers[0].Resources.Claims = []corev1.ResourceClaim{{Name: "gpu"}}
	}
	return pod
}

// prepareNamespace creates the namespace, the pods' claims, and the pods that run from the start.
func (s *Site) prepareNamespace(ctx context.Context, scenario Scenario) error {
	_, err := s.Client.CoreV1().Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: scenario.Name}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	for i := 0; scenario.DRA && i < scenario.Pods; i++ {
		claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: scenario.Pod(i).Name}}
		claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{
			{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: draDriver}},
		}
		if _, err := s.Client.ResourceV1().ResourceClaims(scenario.Name).Create(ctx, claim, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	if scenario.IdleTimeout == 0 {
		return nil
	}
	if err := s.CreatePods(ctx, scenario); err != nil {
		return err
	}
	return rig.Until(ctx, func() error { return s.checkRunning(ctx, scenario) })
}

// CreatePods creates the scenario's pods, at its interval.
func (s *Site) CreatePods(ctx context.Context, scenario Scenario) error {
	for i := range scenario.Pods {
		if _, err := s.CreatePod(ctx, scenario.Pod(i)); err != nil {
			return err
		}
		if i < scenario.Pods-1 {
			time.Sleep(s.scaled(scenario.Interval))
		}
	}
	return nil
}

func (s *Site) checkRunning(ctx context.Context, scenario Scenario) error {
	running, err := s.Client.CoreV1().Pods(scenario.Name).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})
	if err == nil && len(running.Items) < scenario.Pods {
		err = fmt.Errorf("%d of %d pods run", len(running.Items), scenario.Pods)
	}
	return err
}
