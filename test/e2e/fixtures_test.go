package e2e

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/tagsync"
	"github.com/nodewake/nodewake/test/rig"
)

// pinningPools has a GPU taint that EKS does not tolerate by itself, so only routing gets pods past it.
const pinningPools = `
pools:
  - name: gpu
    match: [{resources: ["nvidia.com/*"]}]
    nodeSelector: {usage: gpu}
    tolerations: [{key: dedicated, operator: Equal, value: gpu, effect: NoSchedule}]
  - name: system
    match: [{namespaces: [kube-system]}]
    nodeSelector: {usage: system}
    tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
`

var (
	dedicatedToGPUs = corev1.Taint{Key: "dedicated", Value: "gpu", Effect: corev1.TaintEffectNoSchedule}
	onlyForAddons   = corev1.Taint{Key: "CriticalAddonsOnly", Value: "true", Effect: corev1.TaintEffectNoSchedule}
)

// gpuNodeGroup is a group of pinningPools' GPU pool.
func gpuNodeGroup(name, instanceType string) rig.NodeGroup {
	return rig.NodeGroup{
		Name: name, InstanceTypes: []string{instanceType}, AMIType: "AL2023_x86_64_NVIDIA",
		Labels: map[string]string{"usage": "gpu"}, Taints: []corev1.Taint{dedicatedToGPUs},
	}
}

// site is an AWS account with, optionally, its cluster and a config.
type site struct {
	aws     *rig.AWS
	cluster *rig.Cluster
	config  string
}

func (s site) command(t *testing.T, args ...string) rig.Command {
	t.Helper()
	command := rig.Command{Args: args, AWS: s.aws}
	if s.aws != nil {
		command.Args = append(command.Args, "--cluster", s.aws.Cluster)
	}
	if s.cluster != nil {
		command.Kubeconfig = s.cluster.Kubeconfig
	}
	if s.config != "" {
		command.Args = append(command.Args, "--config", rig.WriteFile(t, "nodewake.yaml", s.config))
	}
	return command
}

// trySync makes one pass, and returns its report by group.
func (s site) trySync(t *testing.T, args ...string) (map[string]tagsync.GroupReport, rig.Result) {
	t.Helper()
	result := rig.Run(t, s.command(t, append([]string{"sync", "--once", "-o", "json"}, args...)...))
	var report tagsync.Report
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	groups := map[string]tagsync.GroupReport{}
	for _, group := range report.Groups {
		groups[group.Name] = group
	}
	return groups, result
}

// sync is trySync for a pass that must succeed.
func (s site) sync(t *testing.T, args ...string) map[string]tagsync.GroupReport {
	t.Helper()
	groups, result := s.trySync(t, args...)
	require.Zero(t, result.ExitCode, result.Stderr)
	return groups
}

// templateTags returns a group's node-template tags, without the prefix of their keys.
func (s site) templateTags(t *testing.T, group string) map[string]string {
	t.Helper()
	tags, err := s.aws.Tags(t.Context(), group)
	require.NoError(t, err)
	template := map[string]string{}
	for key, value := range tags {
		if short, ok := strings.CutPrefix(key, autoscaler.TemplatePrefix); ok {
			template[short] = value
		}
	}
	return template
}

// join adds an instance to a group, and registers it as this node.
func (s site) join(t *testing.T, group string, node rig.Node) *corev1.Node {
	t.Helper()
	before, err := s.aws.Instances(t.Context(), group)
	require.NoError(t, err)
	instances, err := s.aws.Scale(t.Context(), group, int32(len(before))+1)
	require.NoError(t, err)
	instance := slices.DeleteFunc(instances, func(i rig.Instance) bool { return slices.Contains(before, i) })[0]
	labels := map[string]string{corev1.LabelInstanceTypeStable: instance.Type, corev1.LabelTopologyZone: instance.Zone}
	maps.Copy(labels, node.Labels)
	node.Labels, node.ProviderID = labels, instance.ProviderID()
	added, err := s.cluster.AddNode(t.Context(), node)
	require.NoError(t, err)
	return added
}

// empty takes a group, whose nodes these are, back to zero.
func (s site) empty(t *testing.T, group string, nodes ...*corev1.Node) {
	t.Helper()
	for _, node := range nodes {
		require.NoError(t, s.cluster.Client.CoreV1().Nodes().Delete(t.Context(), node.Name, metav1.DeleteOptions{}))
	}
	_, err := s.aws.Scale(t.Context(), group, 0)
	require.NoError(t, err)
}

// install leaves a config in the cluster as the chart does.
func (s site) install(t *testing.T, namespace, config string) {
	t.Helper()
	_, err := s.cluster.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "nodewake-config", Labels: map[string]string{"app.kubernetes.io/name": "nodewake"}},
		Data:       map[string]string{"config.yaml": config},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
}

// serve starts a webhook and registers it for the pods of one namespace, or with "" of all.
func (s site) serve(t *testing.T, podsOf string, args ...string) *rig.Daemon {
	t.Helper()
	dir := t.TempDir()
	bundle, err := rig.WriteServingPair(dir)
	require.NoError(t, err)
	s.aws = nil
	daemon := rig.Start(t, s.command(t, append([]string{"webhook", "--cert-dir", dir}, args...)...))
	s.cluster.Webhook(t, rig.Webhook{URL: daemon.URL(), CABundle: bundle, Namespace: podsOf})
	return daemon
}

func (s site) create(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	stored, err := s.cluster.CreatePod(t.Context(), pod)
	require.NoError(t, err)
	return stored
}

// preview returns the pod as the API server would store it.
func (s site) preview(t require.TestingT, pod *corev1.Pod) *corev1.Pod {
	stored, err := s.cluster.Client.CoreV1().Pods(pod.Namespace).
		Create(context.Background(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err)
	return stored
}
