package e2e

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/tagsync"
	"github.com/nodewake/nodewake/test/rig"
)

// caseLabel keeps each case's pods to its own group, so that all cases can share one autoscaler.
const caseLabel = "case"

func (c wakeCase) pod(namespace string, replica int) *corev1.Pod {
	pod := rig.Pod(namespace, fmt.Sprintf("%s-%d", c.name, replica), c.asks)
	pod.Spec.NodeSelector = map[string]string{caseLabel: c.name}
	maps.Copy(pod.Spec.NodeSelector, c.selects)
	if c.tolerates != "" {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: c.tolerates, Operator: corev1.TolerationOpExists}}
	}
	return pod
}

// nodesFor packs the case's pods onto the autoscaler's template.
func (c wakeCase) nodesFor(group autoscaler.Group) int32 {
	pod, nodes := fit.NewPod(c.pod("default", 0)), int32(0)
	for left := max(c.pods, 1); left > 0; nodes++ {
		node := group.Template()
		if !pod.Fits(&node) {
			return 0
		}
		for ; left > 0 && pod.Fits(&node); left-- {
			node.Daemons = pod.Requests.AddTo(node.Daemons)
		}
	}
	return nodes
}

// syncWakeCases creates every case's group, lets nodewake see the nodes that some had, and leaves all at zero.
func syncWakeCases(t *testing.T, cluster *rig.Cluster) (site, map[string]tagsync.GroupReport) {
	t.Helper()
	s := site{aws: newAWS(t), cluster: cluster}
	nodes := map[string]*corev1.Node{}
	for _, c := range wakeCases() {
		group := c.group
		group.Name, group.Labels = c.name, map[string]string{caseLabel: c.name}
		maps.Copy(group.Labels, c.group.Labels)
		require.NoError(t, s.aws.CreateNodeGroup(t.Context(), group))
		if c.asgTags != nil {
			require.NoError(t, s.aws.PutTags(t.Context(), c.name, c.asgTags))
		}
		if c.hadNode != nil {
			nodes[c.name] = s.join(t, c.name, *c.hadNode)
		}
	}
	s.sync(t)
	for group, node := range nodes {
		s.empty(t, group, node)
	}
	return s, s.sync(t)
}

func TestGroupsWakeForThePodsThatTheyCanRun(t *testing.T) {
	t.Parallel()
	s, reports := syncWakeCases(t, rig.NewCluster(t, rig.ClusterOptions{}))
	clients := &cloud.Clients{Region: rig.Region, EKS: s.aws.EKS, AutoScaling: s.aws.AutoScaling, EC2: s.aws.EC2}
	read, err := cloud.NewReader(clients, s.aws.Cluster).Groups(t.Context(), false)
	require.NoError(t, err)
	groups := map[string]*cloud.Group{}
	for _, g := range read {
		groups[g.Name] = g
	}

	cases, rightWhenCopied := wakeCases(), 0
	require.GreaterOrEqual(t, len(cases), 30)
	for _, c := range cases {
		g := groups[c.name]
		assert.Empty(t, reports[c.name].Set, "%s: returning to zero changes no tag", c.name)
		seen := g.AsAutoscalerSees(g.Tags)
		assert.Equal(t, c.want, c.nodesFor(seen), "%s, with the EKS API", c.name)
		seen.Nodegroup = nil
		assert.Equal(t, c.want, c.nodesFor(seen), "%s, without the EKS API", c.name)

		copied := maps.Clone(g.Tags)
		maps.DeleteFunc(copied, func(key, _ string) bool {
			source, ours := reports[c.name].Sources[key]
			return ours && source != nodemodel.Declared
		})
		if c.nodesFor(g.AsAutoscalerSees(copied)) == c.want {
			rightWhenCopied++
		}
	}
	t.Logf("of %d cases, %d are right with only labels and taints copied", len(cases), rightWhenCopied)
}

// This test exists only when CLUSTER_AUTOSCALER names a binary, which is no part of the project.
func TestGroupsWakeUnderARealAutoscaler(t *testing.T) {
	t.Parallel()
	binary := os.Getenv("CLUSTER_AUTOSCALER")
	if binary == "" {
		t.Skip("set CLUSTER_AUTOSCALER to the path of a Cluster Autoscaler binary")
	}
	for name, mayCallEKS := range map[string]bool{"with the EKS API": true, "without the EKS API": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, _ := syncWakeCases(t, rig.NewCluster(t, rig.ClusterOptions{Scheduler: true}))
			if !mayCallEKS {
				s.aws.Inject(rig.Fault{Action: "eks:*", Failure: rig.Denied})
			}
			namespace := s.cluster.Namespace(t, nil)
			want := map[string]int32{}
			for _, c := range wakeCases() {
				want[c.name] = c.want
				for replica := range max(c.pods, 1) {
					s.create(t, c.pod(namespace, replica))
				}
			}
			daemon := startAutoscaler(t, s, binary)
			loops := func(t require.TestingT) float64 {
				count, err := daemon.Metric("cluster_autoscaler_function_duration_seconds_count", `function="main"`)
				require.NoError(t, err)
				return count
			}
			sizes := func(t require.TestingT) map[string]int32 {
				got := map[string]int32{}
				for name := range want {
					asg, err := s.aws.ASG(context.Background(), name)
					require.NoError(t, err)
					got[name] = aws.ToInt32(asg.DesiredCapacity)
				}
				return got
			}
			rig.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, sizes(t)) })
			// A loop grows one group, so a wrong one may be still to come.
			settled := loops(t) + 5
			rig.Eventually(t, func(t *assert.CollectT) { assert.GreaterOrEqual(t, loops(t), settled) })
			assert.Equal(t, want, sizes(t))
		})
	}
}

func startAutoscaler(t *testing.T, s site, binary string) *rig.Daemon {
	t.Helper()
	address := rig.FreeAddress()
	process := rig.Launch(t, rig.Command{Program: binary, AWS: s.aws, Args: []string{
		"--cloud-provider=aws", "--cloud-config=" + rig.WriteFile(t, "cloud.ini", s.aws.AutoscalerCloudConfig()),
		"--kubeconfig=" + s.cluster.Kubeconfig, "--address=" + address, "--leader-elect=false",
		"--node-group-auto-discovery=asg:tag=" + strings.Join(autoscaler.DiscoveryTags(s.aws.Cluster), ","),
		"--scan-interval=1s", "--scale-down-enabled=false",
	}})
	return &rig.Daemon{Process: process, MetricsAddress: address}
}
