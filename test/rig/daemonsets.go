package rig

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EKSDaemonSets returns the two DaemonSets of a new EKS cluster, with the CPU that they really request.
func EKSDaemonSets() []*appsv1.DaemonSet {
	return []*appsv1.DaemonSet{daemonSet("aws-node", Resources{"cpu": "50m"}), daemonSet("kube-proxy", Resources{"cpu": "100m"})}
}

// DevicePlugin returns a DaemonSet that runs on nodes of these instance types, or with none on every Linux node.
func DevicePlugin(name string, instanceTypes ...string) *appsv1.DaemonSet {
	plugin := daemonSet(name, nil)
	if len(instanceTypes) > 0 {
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: instanceTypes},
		}}
		plugin.Spec.Template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}}
	}
	return plugin
}

func daemonSet(name string, requests Resources) *appsv1.DaemonSet {
	labels := map[string]string{"k8s-app": name}
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				PriorityClassName: "system-node-critical",
				NodeSelector:      map[string]string{corev1.LabelOSStable: "linux"},
				Tolerations:       []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
				Containers: []corev1.Container{
					{Name: name, Image: "example.invalid/" + name, Resources: corev1.ResourceRequirements{Requests: requests.List()}},
				},
			}},
		},
	}
}

// AddDaemonSets creates DaemonSets. Use it on a cluster of the test's own.
func (c *Cluster) AddDaemonSets(t testing.TB, daemonSets ...*appsv1.DaemonSet) {
	t.Helper()
	for _, d := range daemonSets {
		_, err := c.Client.AppsV1().DaemonSets(d.Namespace).Create(t.Context(), d, metav1.CreateOptions{})
		require.NoError(t, err)
	}
}
