package clusterautoscaler

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	appsv1 "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/test/rig"
)

// launch is what the autoscaler's pod would be started with.
type launch struct {
	flags      []string
	kubeconfig string
}

var asRig = metav1.ApplyOptions{FieldManager: "rig", Force: true}

// install leaves a Deployment as the autoscaler's own chart would.
func install(ctx context.Context, cluster *rig.Cluster, account *rig.AWS, version string, flags []string) (launch, error) {
	flags = append([]string{
		"--cloud-provider=aws", "--namespace=" + metav1.NamespaceSystem,
		"--node-group-auto-discovery=asg:tag=" + strings.Join(autoscaler.DiscoveryTags(account.Cluster), ","),
	}, flags...)
	name := types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler"}
	labels := map[string]string{"app.kubernetes.io/name": "aws-cluster-autoscaler"}
	container := corev1.Container().WithName("aws-cluster-autoscaler").
		WithImage("registry.k8s.io/autoscaling/cluster-autoscaler:" + version).WithCommand("./cluster-autoscaler").WithArgs(flags...)
	deployment := appsv1.Deployment(name.Name, name.Namespace).WithLabels(labels).WithSpec(appsv1.DeploymentSpec().
		WithSelector(applymeta.LabelSelector().WithMatchLabels(labels)).
		WithTemplate(corev1.PodTemplateSpec().WithLabels(labels).WithSpec(corev1.PodSpec().WithContainers(container))))
	if _, err := cluster.Client.AppsV1().Deployments(name.Namespace).Apply(ctx, deployment, asRig); err != nil {
		return launch{}, err
	}
	return launch{flags, cluster.Kubeconfig}, markAvailable(ctx, cluster, name)
}

func readInstalled(ctx context.Context, cluster *rig.Cluster, name types.NamespacedName) (launch, error) {
	deployment, err := cluster.Client.AppsV1().Deployments(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return launch{}, err
	}
	pod := deployment.Spec.Template.Spec
	kubeconfig, err := cluster.KubeconfigFor(ctx, name.Namespace, pod.ServiceAccountName)
	if err != nil {
		return launch{}, err
	}
	return launch{pod.Containers[0].Args, kubeconfig}, markAvailable(ctx, cluster, name)
}

// markAvailable writes the status that a controller manager would, in case the cluster has none.
func markAvailable(ctx context.Context, cluster *rig.Cluster, name types.NamespacedName) error {
	status := appsv1.DeploymentStatus().WithReplicas(1).WithUpdatedReplicas(1).WithReadyReplicas(1).WithAvailableReplicas(1)
	_, err := cluster.Client.AppsV1().Deployments(name.Namespace).
		ApplyStatus(ctx, appsv1.Deployment(name.Name, name.Namespace).WithStatus(status), asRig)
	return err
}
