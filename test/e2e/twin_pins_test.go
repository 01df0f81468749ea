package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/rig/clusterautoscaler"
	"github.com/nodewake/nodewake/test/rig/kubelet"
	"github.com/nodewake/nodewake/test/sample"
)

// Each workload is created twice in one cluster: before nodewake is installed, and after. The real scheduler, with the
// nodes that the autoscaler adds, must place every pod of both.
// A taint keeps each case's pool to itself, and the nodes outside the pools have room for all.
func TestAPinStrandsNoPodThatRunsWithoutNodewake(t *testing.T) {
	t.Parallel()
	cases, source := pinCases(), sample.New(11)
	for i := range 30 {
		cases = append(cases, drawPinCase(source, fmt.Sprint("drawn-", i)))
	}
	cluster := rig.NewCluster(t, rig.ClusterOptions{Scheduler: true, ControllerManager: true})
	tw := &pinTwins{
		site: site{aws: newAWS(t), cluster: cluster, config: "pools:\n"}, namespace: cluster.Namespace(t, nil),
		poolNodes: map[string]bool{}, port: 20000,
	}
	tw.addOutsideNodes(t)
	require.NoError(t, cluster.Apply(t.Context(),
		`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: expendable}, value: -100}`))
	kubelet.New(t, cluster, tw.aws, kubelet.Boot{})
	without, with := map[string][]*corev1.Pod{}, map[string][]*corev1.Pod{}
	for _, c := range cases {
		tw.addPool(t, c)
		without[c.name], with[c.name] = tw.prepare(t, c, "without"), tw.prepare(t, c, "with")
	}
	tw.awaitPoolNodes(t)
	tw.createAll(t, without)
	tw.awaitPlaced(t, without)

	own := "--namespace=" + cluster.Namespace(t, nil)
	tw.sync(t, own)
	scaler := clusterautoscaler.Options{Flags: []string{"--scan-interval=200ms"}}
	if !scaler.IsModel() {
		clusterautoscaler.New(t, cluster, tw.aws, scaler)
	}
	tw.serve(t, "", own)
	tw.createAll(t, with)
	drawn := map[bool]int{}
	for _, c := range cases {
		pod := with[c.name][0]
		pinned := pod.Spec.NodeSelector["pool"] == c.name
		if c.drawn {
			drawn[pinned]++
		} else {
			assert.Equal(t, c.pinned, pinned, "%s: %s", c.name, pod.Annotations[routing.NotPinnedAnnotation])
		}
		if pinned && scaler.IsModel() {
			tw.grow(t, c)
		}
	}
	tw.awaitPlaced(t, with)
	assert.GreaterOrEqual(t, min(drawn[true], drawn[false]), 8, "the drawn cases test both outcomes: %v", drawn)
}

type pinTwins struct {
	site

	namespace string
	// poolNodes says of each node that a pool starts with whether it is full.
	poolNodes map[string]bool
	// port is the last host port that a workload was given.
	port int
}

func zoneNames(letters string) (names []string) {
	for _, letter := range letters {
		names = append(names, rig.Region+string(letter))
	}
	return names
}

func (tw *pinTwins) addOutsideNodes(t *testing.T) {
	var node *corev1.Node
	for _, zone := range zoneNames("aaabbbccc") {
		node = tw.cluster.Node(t, rig.Node{Labels: map[string]string{corev1.LabelTopologyZone: zone}, Capacity: rig.Resources{"pods": "500"}})
	}
	database := rig.Pod(tw.namespace, "database", nil)
	database.Labels, database.Spec.NodeName = map[string]string{"app": "database"}, node.Name
	tw.create(t, database)
}

func (tw *pinTwins) addPool(t *testing.T, c pinCase) {
	tw.config += fmt.Sprintf("- {name: %[1]s, nodeSelector: {pool: %[1]s}, tolerations: [{key: pool, value: %[1]s}]}\n", c.name)
	for i, g := range c.groups {
		name := fmt.Sprint(c.name, "-", i)
		require.NoError(t, tw.aws.CreateNodeGroup(t.Context(), rig.NodeGroup{
			Name: name, Zones: zoneNames(g.zone), Max: int32(g.max),
			Labels: map[string]string{"pool": c.name}, Taints: []corev1.Taint{{Key: "pool", Value: c.name, Effect: corev1.TaintEffectNoSchedule}},
		}))
		if g.undiscovered {
			require.NoError(t, tw.aws.DeleteTags(t.Context(), name, autoscaler.DiscoveryTags(tw.aws.Cluster)...))
		}
		instances, err := tw.aws.Scale(t.Context(), name, int32(g.nodes))
		require.NoError(t, err)
		for _, instance := range instances {
			tw.poolNodes[kubelet.NodeName(instance)] = g.full
		}
	}
}

// awaitPoolNodes waits for the pools' first nodes, and fills those that are to be full.
func (tw *pinTwins) awaitPoolNodes(t *testing.T) {
	for name, full := range tw.poolNodes {
		var node *corev1.Node
		require.NoError(t, rig.Until(t.Context(), func() (err error) {
			if node, err = tw.cluster.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{}); err == nil && !nodemodel.IsOpen(node) {
				err = fmt.Errorf("node %s is not ready", name)
			}
			return err
		}))
		if full {
			filler := rig.Pod(tw.namespace, "filler-"+name, rig.Resources{"cpu": node.Status.Allocatable.Cpu().String()})
			filler.Spec.NodeName = name
			tw.create(t, filler)
		}
	}
}

// grow stands in for the real autoscaler, since the rig's model knows nothing of pod affinity or host ports.
// Each group that can be discovered gets a node for each replica, up to its maximum.
func (tw *pinTwins) grow(t *testing.T, c pinCase) {
	for i, g := range c.groups {
		if !g.undiscovered {
			_, err := tw.aws.Scale(t.Context(), fmt.Sprint(c.name, "-", i), int32(min(g.nodes+c.replicas, g.max)))
			require.NoError(t, err)
		}
	}
}

// prepare creates the claims of one twin's workload, and returns its pods.
func (tw *pinTwins) prepare(t *testing.T, c pinCase, twin string) (pods []*corev1.Pod) {
	tw.port++
	app, namespace := c.name+"-"+twin, tw.namespace
	if c.system {
		namespace = metav1.NamespaceSystem
	}
	for i := range c.replicas {
		pod := rig.Pod(namespace, fmt.Sprint(app, "-", i), rig.Resources{"cpu": "10m"})
		pod.Labels = map[string]string{"app": app, routing.PoolLabel: c.name}
		rule := strings.NewReplacer("APP", app, "PORT", fmt.Sprint(tw.port)).Replace(c.rule)
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+rule+"}"), &pod.Spec))
		if c.classZones+c.volumeZone != "" {
			tw.addClaim(t, c, mounting(pod.Name, pod))
		}
		pods = append(pods, pod)
	}
	return pods
}

// createAll replaces each pod with what the API server stored.
func (tw *pinTwins) createAll(t *testing.T, workloads map[string][]*corev1.Pod) {
	for _, pods := range workloads {
		for i, pod := range pods {
			pods[i] = tw.create(t, pod)
		}
	}
}

// awaitPlaced waits until every pod is bound to a node, and makes the volumes that they need for that.
func (tw *pinTwins) awaitPlaced(t *testing.T, workloads map[string][]*corev1.Pod) {
	ctx := t.Context()
	rig.Eventually(t, func(t *assert.CollectT) {
		tw.provisionVolumes(ctx, t)
		waiting, err := tw.cluster.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName="})
		require.NoError(t, err)
		for _, pod := range waiting.Items {
			if workloads[pod.Labels[routing.PoolLabel]] != nil {
				t.Errorf("%s, with the selector %v, has no node: %v", pod.Name, pod.Spec.NodeSelector, pod.Status.Conditions)
			}
		}
	})
}
