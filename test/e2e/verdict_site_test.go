package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/explain"
	"github.com/nodewake/nodewake/internal/verdict"
	"github.com/nodewake/nodewake/test/rig"
)

// verdictCase is one waiting pod with a group of its own. Both have the case's name.
type verdictCase struct {
	name  string
	group rig.NodeGroup
	// fullNode gives the group a node whose CPU is taken by a pod with the label busy=NAME.
	fullNode *rig.Node
	objects  string
	prepare  func(t *testing.T, s *verdictSite)
	asks     rig.Resources
	// pod is laid over the pod, as YAML.
	pod string

	state       verdict.State
	reason      verdict.Reason
	says        string
	fits, wakes bool
	// launchFails is set where the autoscaler may ask for a node that would not serve the pod.
	launchFails bool

	// A case's fix is what the verdict advises: a change to the site, or the pod again with fixedPod in place of pod.
	fix      func(t *testing.T, s *verdictSite)
	fixedPod string
}

// verdictSite is a cluster with a scheduler, and the Deployment of an autoscaler that does not run yet.
type verdictSite struct {
	site

	// namespace holds the inventory.
	namespace string
}

func autoscalerDeployment(version string, flags ...string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: cluster-autoscaler, namespace: kube-system}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: aws-cluster-autoscaler}}
  template:
    metadata: {labels: {app.kubernetes.io/name: aws-cluster-autoscaler}}
    spec:
      containers:
        - name: aws-cluster-autoscaler
          image: registry.k8s.io/autoscaling/cluster-autoscaler:%s
          args: ["--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled", %s]
`, version, strings.Join(flags, ", "))
}

func newVerdictSite(t *testing.T, version string, cases []verdictCase) *verdictSite {
	t.Helper()
	s := &verdictSite{site: site{aws: newAWS(t), cluster: rig.NewCluster(t, rig.ClusterOptions{Scheduler: true}), config: "pools: []"}}
	s.namespace = s.cluster.Namespace(t, nil)
	s.cluster.AddDaemonSets(t, append(rig.EKSDaemonSets(), rig.DevicePlugin("nvidia-device-plugin", "g5.xlarge"))...)
	objects := []string{autoscalerDeployment(version)}
	for _, c := range cases {
		group := c.group
		group.Name, group.Labels = c.name, map[string]string{caseLabel: c.name}
		require.NoError(t, s.aws.CreateNodeGroup(t.Context(), group))
		objects = append(objects, c.objects)
	}
	require.NoError(t, s.cluster.Apply(t.Context(), strings.Join(objects, "\n---\n")))
	for _, c := range cases {
		if c.fullNode != nil {
			s.addFullNode(t, c.name, *c.fullNode)
		}
		if c.prepare != nil {
			c.prepare(t, s)
		}
	}
	for _, c := range cases {
		s.addPod(t, c, c.pod)
	}
	s.settle(t, cases)
	return s
}

func (s *verdictSite) addFullNode(t *testing.T, group string, node rig.Node) {
	capacity := rig.Resources{"cpu": "2", "memory": "7Gi"}
	maps.Copy(capacity, node.Capacity)
	node.Labels, node.Capacity = map[string]string{caseLabel: group}, capacity
	busy := rig.Pod("default", "busy-"+group, rig.Resources{"cpu": capacity["cpu"]})
	busy.Labels, busy.Spec.NodeName = map[string]string{"busy": group}, s.join(t, group, node).Name
	s.create(t, busy)
	// A kubelet creates this, and an autoscaler that counts volumes fails without it.
	csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: busy.Spec.NodeName}}
	_, err := s.cluster.Client.StorageV1().CSINodes().Create(t.Context(), csiNode, metav1.CreateOptions{})
	require.NoError(t, err)
}

func (s *verdictSite) addPod(t *testing.T, c verdictCase, overlay string) {
	asks := rig.Resources{"cpu": "1"}
	maps.Copy(asks, c.asks)
	pod := rig.Pod("default", c.name, asks)
	pod.Spec.NodeSelector = map[string]string{caseLabel: c.name}
	require.NoError(t, yaml.UnmarshalStrict([]byte(cmp.Or(overlay, "{}")), pod), c.name)
	s.create(t, pod)
}

// settle waits for the scheduler to look at each pod that it will look at, and then syncs.
func (s *verdictSite) settle(t *testing.T, cases []verdictCase) {
	t.Helper()
	for _, c := range cases {
		require.NoError(t, rig.Until(t.Context(), func() error {
			pod, err := s.cluster.Client.CoreV1().Pods("default").Get(t.Context(), c.name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			// The scheduler does not queue a pod whose DRA claim is missing.
			ignored := pod.Spec.SchedulerName != corev1.DefaultSchedulerName || len(pod.Spec.SchedulingGates) > 0 || c.name == "dra-missing"
			if !ignored && pod.Spec.NodeName == "" && autoscaler.Unschedulable(pod) == nil {
				return fmt.Errorf("the scheduler has not looked at %s", c.name)
			}
			return nil
		}))
	}
	s.sync(t, "--namespace="+s.namespace)
}

// explainCases returns the explanation of each case's pod by name.
func explainCases(t *testing.T, s site, cases []verdictCase) (map[string]explain.Explanation, rig.Result) {
	t.Helper()
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	report, result := s.explain(t, "", names...)
	byName := map[string]explain.Explanation{}
	for _, x := range report {
		byName[x.Name] = x
	}
	return byName, result
}

func groupOf(x explain.Explanation, name string) verdict.Group {
	for _, group := range x.Groups {
		if group.Name == name {
			return group
		}
	}
	return verdict.Group{}
}
