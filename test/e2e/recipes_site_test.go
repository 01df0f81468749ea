package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/rig/clusterautoscaler"
	"github.com/nodewake/nodewake/test/rig/kubelet"
	"github.com/nodewake/nodewake/test/scenario"
)

// recipeSite is a cluster and an account with the node groups of one example.
type recipeSite struct {
	*scenario.Site
	folder string
}

// readExample returns the YAML documents of an example's file.
func readExample(t *testing.T, folder, file string) []string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(rig.Root(), "examples", folder, file))
	require.NoError(t, err)
	return strings.Split(string(content), "\n---\n")
}

// newRecipeSite creates the example's node groups. When the test ends, it leaves the cluster ready for the next example.
func newRecipeSite(t *testing.T, cluster *rig.Cluster, folder string) *recipeSite {
	t.Helper()
	t.Cleanup(func() {
		ctx, now := context.Background(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
		_, err := cluster.Helm(ctx, "uninstall", "nodewake", "--namespace", scenario.Namespace, "--ignore-not-found")
		assert.NoError(t, err)
		namespaces, err := cluster.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
		require.NoError(t, err)
		for _, namespace := range namespaces.Items {
			assert.NoError(t, cluster.Client.CoreV1().Pods(namespace.Name).DeleteCollection(ctx, now, metav1.ListOptions{}))
			assert.NoError(t, cluster.Client.CoordinationV1().Leases(namespace.Name).DeleteCollection(ctx, now, metav1.ListOptions{}))
		}
		assert.NoError(t, cluster.Client.CoreV1().Nodes().DeleteCollection(ctx, now, metav1.ListOptions{}))
	})
	account := newAWS(t, eksctlGroups(t, readExample(t, folder, "nodegroups.yaml")[0])...)
	site := &scenario.Site{Cluster: cluster, AWS: account, Kubelets: kubelet.New(t, cluster, account, kubelet.Boot{})}
	t.Cleanup(func() {
		site.Close()
		if t.Failed() && site.Syncer != nil {
			t.Log(site.Syncer.Logs())
		}
	})
	return &recipeSite{site, folder}
}

// eksctlGroups returns the node groups that eksctl creates from a ClusterConfig.
func eksctlGroups(t *testing.T, document string) (groups []rig.NodeGroup) {
	t.Helper()
	var file struct {
		ManagedNodeGroups []struct {
			Name, InstanceType               string
			InstanceTypes, AvailabilityZones []string
			MinSize, MaxSize, VolumeSize     int32
			Spot                             bool
			Labels, Tags                     map[string]string
			Taints                           []corev1.Taint
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(document), &file))
	for _, g := range file.ManagedNodeGroups {
		group := rig.NodeGroup{
			Name: g.Name, InstanceTypes: g.InstanceTypes, Zones: g.AvailabilityZones, Min: g.MinSize, Max: g.MaxSize,
			DiskGiB: g.VolumeSize, Labels: g.Labels, Tags: g.Tags, Taints: g.Taints,
		}
		if g.InstanceType != "" {
			group.InstanceTypes = []string{g.InstanceType}
		}
		if g.Spot {
			group.CapacityType = ekstypes.CapacityTypesSpot
		}
		if g.Labels["usage"] == "gpu" {
			group.AMIType = ekstypes.AMITypesAl2023X8664Nvidia
		}
		groups = append(groups, group)
	}
	return groups
}

// applyWorkload creates the workload's objects, except for its Jobs, which it returns. No controller runs here to make their pods.
func (s *recipeSite) applyWorkload(t *testing.T) (jobs []*batchv1.Job) {
	t.Helper()
	for _, document := range readExample(t, s.folder, "workload.yaml") {
		if !strings.Contains(document, "\nkind: Job\n") {
			require.NoError(t, s.Apply(t.Context(), document))
			continue
		}
		job := &batchv1.Job{}
		require.NoError(t, yaml.UnmarshalStrict([]byte(document), job))
		jobs = append(jobs, job)
	}
	return jobs
}

func podsOfJob(job *batchv1.Job) (pods []*corev1.Pod) {
	for i := range ptr.Deref(job.Spec.Parallelism, 1) {
		pods = append(pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: fmt.Sprint(job.Name, "-", i)},
			Spec:       job.Spec.Template.Spec,
		})
	}
	return pods
}

// start installs the chart with the example's values, and runs its components until the syncer steers and the Job's pods are pinned.
func (s *recipeSite) start(t *testing.T, job *batchv1.Job) {
	t.Helper()
	ctx := t.Context()
	options := clusterautoscaler.Options{
		Installed: types.NamespacedName{Namespace: scenario.Namespace, Name: "nodewake-autoscaler"},
		Timers:    clusterautoscaler.Timers{Refresh: time.Second, NewPodWait: 100 * time.Millisecond},
	}
	version, err := options.Version()
	require.NoError(t, err)
	_, err = s.Helm(ctx, "install", "nodewake", filepath.Join(rig.Root(), "manifests", "chart"),
		"--namespace", scenario.Namespace, "--create-namespace", "--values", filepath.Join(rig.Root(), "examples", s.folder, "values.yaml"),
		"--set", "cluster="+s.AWS.Cluster, "--set", "region="+rig.Region, "--set", "autoscaler.enabled=true",
		"--set", "autoscaler.image.tag="+version, "--set", "autoscaler.extraArgs={--scan-interval=300ms}")
	require.NoError(t, err)

	s.Syncer, err = s.StartComponent(ctx, "sync")
	require.NoError(t, err)
	rig.Eventually(t, func(c *assert.CollectT) {
		passes, err := s.Syncer.Metric("nodewake_sync_passes_total", `result="success"`)
		assert.NoError(c, err)
		assert.Positive(c, passes)
	})
	address := rig.FreeAddress()
	s.Webhook, err = s.StartComponent(ctx, "webhook", "--listen="+address, "--url=https://"+address+"/mutate")
	require.NoError(t, err)
	s.Autoscaler = clusterautoscaler.New(t, s.Cluster, s.AWS, options)
	require.NoError(t, s.AwaitSteering(ctx, steering.Steering))
	rig.Eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, site{cluster: s.Cluster}.preview(c, podsOfJob(job)[0]).Annotations, routing.RoutedAnnotation)
	})
}

// groupRunning returns the group of the pod's node, or "" while the pod waits.
func (s *recipeSite) groupRunning(ctx context.Context, t require.TestingT, pod *corev1.Pod) string {
	pod, err := s.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	require.NoError(t, err)
	if pod.Spec.NodeName == "" {
		return ""
	}
	node, err := s.Client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
	require.NoError(t, err)
	return node.Labels[autoscaler.LabelNodegroup]
}
