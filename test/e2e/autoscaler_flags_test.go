package e2e

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/test/rig"
)

// The same cluster grows under a real autoscaler: without nodewake, with the chart, and with the flags that the chart leaves out.
func TestChartFlagsLeaveNoWorkingSetupWorse(t *testing.T) {
	t.Parallel()
	binary := os.Getenv("CLUSTER_AUTOSCALER")
	if binary == "" {
		t.Skip("set CLUSTER_AUTOSCALER to the path of a Cluster Autoscaler binary")
	}
	minor := kubernetesMinorOf(t, binary)
	for _, twin := range []struct {
		name, values string
		want         func(flagOutcomes) []int32
	}{
		{"without nodewake", "", func(o flagOutcomes) []int32 { return o.without }},
		{"with the chart", "autoscaler: {enabled: true}", func(o flagOutcomes) []int32 { return o.chart }},
		{
			"with a balancing label and a short cache",
			"autoscaler: {enabled: true, balancingLabel: nodewake.io/balance-group, extraArgs: [--node-info-cache-expire-time=1s]}",
			func(o flagOutcomes) []int32 { return o.optedIn },
		},
	} {
		t.Run(twin.name, func(t *testing.T) {
			s := flagSite{site: site{aws: newAWS(t), cluster: rig.NewCluster(t, rig.ClusterOptions{Scheduler: true})}}
			want, idle := map[string][]int32{}, map[string]*corev1.Node{}
			for _, c := range flagCases() {
				if want[c.name] = twin.want(c.want); c.wantFrom136 != nil && minor >= 36 {
					want[c.name] = twin.want(*c.wantFrom136)
				}
				maps.Copy(idle, s.addGroups(t, c))
			}
			flags := s.flags(t, twin.values)
			// The autoscaler must see all pods of a case at once, or it would place them one by one.
			for _, c := range flagCases() {
				if !c.startsAfterRemoval() {
					s.addPods(t, c)
				}
			}
			s.awaitUnschedulable(t)
			s.start(t, binary, flags)
			for group, node := range idle {
				s.awaitRemoval(t, group, node)
			}
			// Loops follow each other at once after a removal, and the short cache needs a second to expire.
			s.awaitLoops(t, 10)

			for _, c := range flagCases() {
				if c.startsAfterRemoval() {
					s.addPods(t, c)
				}
			}
			s.awaitUnschedulable(t)
			rig.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, s.sizes(t)) })
			// A loop grows one set of groups, so a wrong one may be still to come.
			s.awaitLoops(t, 5)
			assert.Equal(t, want, s.sizes(t))
		})
	}
}

// kubernetesMinorOf returns the minor version of the Kubernetes libraries in a Go binary.
func kubernetesMinorOf(t *testing.T, binary string) uint {
	info, err := buildinfo.ReadFile(binary)
	require.NoError(t, err)
	at := slices.IndexFunc(info.Deps, func(m *debug.Module) bool { return m.Path == "k8s.io/api" })
	require.GreaterOrEqual(t, at, 0)
	return version.MustParseGeneric(info.Deps[at].Version).Minor()
}

type flagSite struct {
	site
	autoscaler *rig.Daemon
}

func (c flagCase) groupName(i int) string { return fmt.Sprintf("%s-%d", c.name, i) }

func (c flagCase) startsAfterRemoval() bool { return c.groups[0].history == hadNode }

// addGroups creates a case's groups and nodes. It returns the nodes that the autoscaler is to remove, by group.
func (s *flagSite) addGroups(t *testing.T, c flagCase) map[string]*corev1.Node {
	idle := map[string]*corev1.Node{}
	for i, g := range c.groups {
		labels := map[string]string{caseLabel: c.name}
		maps.Copy(labels, g.Labels)
		g.Name, g.Labels = c.groupName(i), maps.Clone(labels)
		require.NoError(t, s.aws.CreateNodeGroup(t.Context(), g.NodeGroup))
		if g.asgTags != nil {
			require.NoError(t, s.aws.PutTags(t.Context(), g.Name, g.asgTags))
		}
		if g.history == neverHadNode {
			continue
		}
		maps.Copy(labels, g.nodeLabels)
		labels[autoscaler.LabelNodegroup], labels[autoscaler.LabelCapacityType] = g.Name, string(cmp.Or(g.CapacityType, "ON_DEMAND"))
		node := s.join(t, g.Name, rig.Node{
			Labels:      labels,
			Capacity:    rig.Resources{"cpu": "2", "memory": "7820Mi", "pods": "29", "ephemeral-storage": "20Gi"},
			Allocatable: rig.Resources{"cpu": "1930m", "memory": "7146Mi", "ephemeral-storage": "17Gi"},
		})
		if c.claimsDevice {
			require.NoError(t, s.cluster.Apply(t.Context(), fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice,
  metadata: {name: %[1]s}, spec: {driver: gpu.example.com, nodeName: %[1]s, devices: [{name: gpu-0}],
  pool: {name: %[1]s, generation: 1, resourceSliceCount: 1}}}`, node.Name)))
		}
		if g.history == hadNode {
			idle[g.Name] = node
			continue
		}
		busy := rig.Pod("default", "busy-"+g.Name, rig.Resources{"cpu": "1500m"})
		busy.Spec.NodeName = node.Name
		s.create(t, busy)
	}
	return idle
}

// flags syncs the tags, installs the chart with these values and returns its autoscaler's flags. With no values it does neither.
func (s *flagSite) flags(t *testing.T, values string) []string {
	if values == "" {
		return []string{
			"--cloud-provider=aws", "--expander=least-waste", "--balance-similar-node-groups",
			"--node-group-auto-discovery=asg:tag=" + strings.Join(autoscaler.DiscoveryTags(s.aws.Cluster), ","),
		}
	}
	s.sync(t)
	release := chartRelease{Cluster: s.cluster, account: s.aws}
	release.upgrade(t, values)
	return release.podSpec(t, "autoscaler").Containers[0].Args
}

func (s *flagSite) start(t *testing.T, binary string, flags []string) {
	address := rig.FreeAddress()
	s.autoscaler = &rig.Daemon{MetricsAddress: address, Process: rig.Launch(t, rig.Command{Program: binary, AWS: s.aws, Args: append(flags,
		"--kubeconfig="+s.cluster.Kubeconfig, "--address="+address, "--leader-elect=false",
		"--cloud-config="+rig.WriteFile(t, "cloud.ini", s.aws.AutoscalerCloudConfig()),
		"--scan-interval=1s", "--scale-down-unneeded-time=1s", "--scale-down-delay-after-add=1s", "--node-delete-delay-after-taint=0s",
	)})}
}

// awaitRemoval waits until the autoscaler has ended a group's only instance, and then deletes its node as Kubernetes would.
func (s *flagSite) awaitRemoval(t *testing.T, group string, node *corev1.Node) {
	rig.Eventually(t, func(t *assert.CollectT) {
		desired, err := s.aws.DesiredCapacity(context.Background(), group)
		require.NoError(t, err)
		assert.Zero(t, desired, group)
	})
	require.NoError(t, s.cluster.Client.CoreV1().Nodes().Delete(t.Context(), node.Name, metav1.DeleteOptions{}))
	require.NoError(t, s.cluster.Client.ResourceV1().ResourceSlices().DeleteCollection(t.Context(),
		metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name}))
}

func (s *flagSite) awaitLoops(t *testing.T, more float64) {
	loops := func(t require.TestingT) float64 {
		count, err := s.autoscaler.Metric("cluster_autoscaler_function_duration_seconds_count", `function="main"`)
		require.NoError(t, err)
		return count
	}
	target := loops(t) + more
	rig.Eventually(t, func(t *assert.CollectT) { assert.GreaterOrEqual(t, loops(t), target) })
}

func (s *flagSite) addPods(t *testing.T, c flagCase) {
	for i := range c.pods {
		asks := rig.Resources{"cpu": "1500m", "memory": "1Gi"}
		maps.Copy(asks, c.asks)
		pod := rig.Pod("default", fmt.Sprintf("%s-%d", c.name, i), asks)
		pod.Spec.NodeSelector = map[string]string{caseLabel: c.name}
		maps.Copy(pod.Spec.NodeSelector, c.selects)
		if c.claimsDevice {
			require.NoError(t, s.cluster.Apply(t.Context(), `{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {}}`))
			require.NoError(t, s.cluster.Apply(t.Context(), `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim,
  metadata: {name: `+pod.Name+`, namespace: default}, spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}`))
			pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &pod.Name}}
		}
		s.create(t, pod)
	}
}

func (s *flagSite) awaitUnschedulable(t *testing.T) {
	rig.Eventually(t, func(t *assert.CollectT) {
		pods, err := s.cluster.Client.CoreV1().Pods("default").List(context.Background(), metav1.ListOptions{FieldSelector: "spec.nodeName="})
		require.NoError(t, err)
		for _, pod := range pods.Items {
			assert.NotEmpty(t, pod.Status.Conditions, pod.Name)
		}
	})
}

func (s *flagSite) sizes(t require.TestingT) map[string][]int32 {
	sizes := map[string][]int32{}
	for _, c := range flagCases() {
		for i := range c.groups {
			desired, err := s.aws.DesiredCapacity(context.Background(), c.groupName(i))
			require.NoError(t, err)
			sizes[c.name] = append(sizes[c.name], desired)
		}
		slices.Sort(sizes[c.name])
	}
	return sizes
}
