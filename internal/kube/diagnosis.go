package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// The kinds that only the doctor reads.
var (
	Deployments       = Resource[appsv1.Deployment]{plural: "deployments", client: apps, trim: trimDeployment}
	DisruptionBudgets = Resource[policyv1.PodDisruptionBudget]{plural: "poddisruptionbudgets", client: policy, trim: trimBudget}
)

// UnfinishedPods are the pods that run or wait to.
var UnfinishedPods = Pods.Where("status.phase!=Succeeded,status.phase!=Failed")

func policy(c kubernetes.Interface) rest.Interface { return c.PolicyV1().RESTClient() }

func trimDeployment(deployment *appsv1.Deployment) *appsv1.Deployment {
	kept := &appsv1.Deployment{ObjectMeta: trimMeta(&deployment.ObjectMeta)}
	kept.Spec.Replicas, kept.Spec.Template.Labels = deployment.Spec.Replicas, deployment.Spec.Template.Labels
	kept.Status.ObservedGeneration, kept.Status.AvailableReplicas = deployment.Status.ObservedGeneration, deployment.Status.AvailableReplicas
	for _, c := range deployment.Spec.Template.Spec.Containers {
		kept.Spec.Template.Spec.Containers = append(kept.Spec.Template.Spec.Containers,
			corev1.Container{Name: c.Name, Image: c.Image, Command: c.Command, Args: c.Args})
	}
	return kept
}

func trimBudget(budget *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	kept := &policyv1.PodDisruptionBudget{ObjectMeta: identity(&budget.ObjectMeta)}
	kept.Spec.Selector, kept.Status.DisruptionsAllowed = budget.Spec.Selector, budget.Status.DisruptionsAllowed
	return kept
}
