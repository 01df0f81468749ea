package registration

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
)

// ProbeLabel marks a dry-run pod that tests whether the webhook can be reached.
// The webhook answers with an annotation of the same name.
const ProbeLabel = "nodewake.io/probe"

// ErrUnreached means that the API server admitted the dry-run pod without a review.
var ErrUnreached = errors.New("a dry-run pod came back unreviewed: check that a replica is ready, " +
	"and that security groups and network policies let the control plane reach its port")

// Probe proves that the API server reaches the webhook, whatever the pools and the mode.
// It needs the right to create pods in namespace, and stores nothing. After any error
// other than ErrUnreached, it is unknown whether the webhook can be reached.
func Probe(ctx context.Context, client kubernetes.Interface, namespace string) error {
	pod, err := client.CoreV1().Pods(namespace).Create(ctx, probePod(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return fmt.Errorf("create a dry-run pod in namespace %s: %w", namespace, err)
	}
	if !metav1.HasAnnotation(pod.ObjectMeta, ProbeLabel) {
		return ErrUnreached
	}
	return nil
}

// probePod names the resources that a quota asks for.
func probePod() *corev1.Pod {
	resources := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi")}
	spec := kube.PauseSpec("probe")
	spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: resources, Limits: resources}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "nodewake-probe-",
			Labels:       map[string]string{ProbeLabel: "true", routing.AppLabel: routing.OwnApp},
		},
		Spec: spec,
	}
}
