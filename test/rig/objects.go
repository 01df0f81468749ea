package rig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// CreateNamespace creates a namespace with a fresh name.
func (c *Cluster) CreateNamespace(ctx context.Context, labels map[string]string) (string, error) {
	name := "test-" + rand.String(8)
	_, err := c.Client.CoreV1().Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}, metav1.CreateOptions{})
	return name, err
}

// Resources is a resource list in short: {"cpu": "4", "nvidia.com/gpu": "1"}.
type Resources map[corev1.ResourceName]string

// List parses the quantities, and panics on a wrong one.
func (r Resources) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, quantity := range r {
		list[name] = resource.MustParse(quantity)
	}
	return list
}

// Node describes a Ready node that has no kubelet. Every field is optional.
type Node struct {
	Name   string
	Labels map[string]string
	Taints []corev1.Taint
	// Capacity is laid over 8 CPUs, 32Gi and 110 pods, and Allocatable over that.
	Capacity, Allocatable Resources
	ProviderID            string
	// ReadySince is an hour ago by default.
	ReadySince time.Time
}

// Object returns the node as Kubernetes holds it.
func (n Node) Object() *corev1.Node {
	name := cmp.Or(n.Name, "node-"+rand.String(8))
	labels := map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
	maps.Copy(labels, n.Labels)
	capacity := Resources{"cpu": "8", "memory": "32Gi", "pods": "110"}.List()
	maps.Copy(capacity, n.Capacity.List())
	allocatable := capacity.DeepCopy()
	maps.Copy(allocatable, n.Allocatable.List())

	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: n.Taints, ProviderID: n.ProviderID},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: allocatable,
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(),
				LastTransitionTime: metav1.NewTime(cmp.Or(n.ReadySince, time.Now().Add(-time.Hour))),
			}},
		},
	}
}

// AddNode registers a node, on which the scheduler will place pods.
func (c *Cluster) AddNode(ctx context.Context, node Node) (*corev1.Node, error) {
	return c.Client.CoreV1().Nodes().Create(ctx, node.Object(), metav1.CreateOptions{})
}

// Pod returns a pod with one container that asks for the resources.
func Pod(namespace, name string, resources Resources) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PodSpec{
			// With no kubelet to confirm it, a graceful deletion would never end.
			TerminationGracePeriodSeconds: new(int64(0)),
			Containers: []corev1.Container{{
				Name: "main", Image: "example.invalid/app",
				Resources: corev1.ResourceRequirements{Limits: resources.List()},
			}},
		},
	}
}

// CreatePod creates a pod and returns it as the API server stored it.
func (c *Cluster) CreatePod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	return c.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
}

// AwaitScheduled waits for the scheduler to place a pod, and names the node.
func (c *Cluster) AwaitScheduled(ctx context.Context, pod *corev1.Pod) (node string, err error) {
	err = Until(ctx, func() error {
		live, err := c.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if node = live.Spec.NodeName; node == "" {
			return fmt.Errorf("pod %s/%s has no node: %+v", pod.Namespace, pod.Name, live.Status.Conditions)
		}
		return nil
	})
	return node, err
}
