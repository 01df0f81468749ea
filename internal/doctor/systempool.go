package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/routing"
)

// systemPoolOf returns the pool that takes kube-system's pods by their namespace, or else the one named system. It must select nodes.
func systemPoolOf(cfg *config.Config) *config.Pool {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem}}
	pool := cfg.Pool("system")
	d := routing.Route(cfg, pod, &routing.Cluster{}, time.Time{})
	if d.Pool != nil && (d.Rule.Match.Namespaces != nil || d.Rule.Match.NamespaceSelector != nil) {
		pool = d.Pool
	}
	if pool == nil || len(pool.NodeSelector) == 0 {
		return nil
	}
	return pool
}

// systemFamilies returns a pattern such as m5.* for each instance family in the system pool.
func systemFamilies(s *cluster.Snapshot) []string {
	pool := systemPoolOf(s.Config)
	if pool == nil {
		return nil
	}
	patterns := map[string]bool{}
	note := func(labels map[string]string) {
		if instanceType := labels[corev1.LabelInstanceTypeStable]; instanceType != "" && routing.Selects(pool.NodeSelector, labels) {
			patterns[cloud.Family(instanceType)+".*"] = true
		}
	}
	for _, node := range s.Nodes.Value {
		note(node.Labels)
	}
	for _, g := range s.Groups {
		note(g.Node.Labels)
	}
	return slices.Sorted(maps.Keys(patterns))
}

func readSystemSizes(ctx context.Context, source *cluster.Source, s *cluster.Snapshot, d *Details) {
	if err := source.AWS.Err; err != nil {
		d.Sizes.Err = err
	} else if patterns := systemFamilies(s); len(patterns) > 0 {
		d.Sizes = cluster.ReadOf(source.AWS.Value.InstanceTypesLike(ctx, patterns))
	}
}

func systemPool(c *check) {
	pool := systemPoolOf(c.Config)
	if pool == nil || !c.canRead(c.Nodes.Err, c.Pods.Err, c.DaemonSets.Err) {
		return
	}
	c.canRead(c.Namespaces.Err)
	nodes, live := c.systemNodes(pool)
	pods := c.systemPods(pool, nodes, live)
	if len(nodes) == 0 {
		if pool.Placement == config.Required && c.anyEntry(acceptsPodsOf(pool)) {
			c.report(Warning, pool.Name, "The pool has no ready node, so system pods run elsewhere or wait.",
				advise("Give its group a minimum size of 2: the autoscaler itself must run somewhere"))
		}
		return
	}

	slices.SortFunc(nodes, byRoom)
	pods = fit.LargestFirst(pods, &nodes[len(nodes)-1])
	left := nodes[:len(nodes)-1]
	lost := "With one of " + describeNodes(nodes) + " lost"
	switch {
	case packs(pods, left):
		c.report(Info, pool.Name, fmt.Sprintf("%s, the system pods still fit. %s", lost, describeFit(pods, left)),
			advise("None is needed. Run doctor again when you add pods to kube-system"))
	case packs(pods, nodes):
		c.report(Warning, pool.Name, fmt.Sprintf("%s, the system pods do not fit. %s", lost, describeFit(pods, left)), c.resize(pods, nodes))
	default:
		message := fmt.Sprintf("The system pods do not fit on %s, even with none lost. %s", describeNodes(nodes), describeFit(pods, nodes))
		c.report(Warning, pool.Name, message, c.resize(pods, nodes))
	}
}

// systemNodes returns the pool's ready nodes or, while there are none, those that its groups are starting.
func (c *check) systemNodes(pool *config.Pool) (nodes []fit.Node, live []*corev1.Node) {
	for _, node := range c.Nodes.Value {
		if nodemodel.IsOpen(node) && routing.Selects(pool.NodeSelector, node.Labels) {
			shape := fit.Node{Labels: node.Labels, Allocatable: node.Status.Allocatable, Taints: node.Spec.Taints}
			nodes, live = append(nodes, shape.WithDaemons(c.Daemons)), append(live, node)
		}
	}
	if len(nodes) > 0 {
		return nodes, live
	}
	for _, g := range c.modelledGroups() {
		if routing.Selects(pool.NodeSelector, g.Node.Labels) {
			nodes = append(nodes, slices.Repeat([]fit.Node{g.Node}, max(int(aws.ToInt32(g.ASG.DesiredCapacity))-len(g.Nodes), 0))...)
		}
	}
	return nodes, nil
}

// systemPods returns the requests of the pods that routing sends to the pool, and of those that select it by themselves.
func (f *facts) systemPods(pool *config.Pool, nodes []fit.Node, live []*corev1.Node) []*fit.Pod {
	pods := map[*corev1.Pod]bool{}
	for _, pod := range f.routed()[pool] {
		// A pod may rule the pool's nodes out by a label that the pool does not mention.
		wanted := selectedBy(pod.Spec.NodeSelector, pod.Spec.Affinity)
		if slices.ContainsFunc(nodes, func(n fit.Node) bool { return wanted(&n) }) {
			pods[pod.Pod] = true
		}
	}
	for _, node := range live {
		for _, pod := range f.livePods(node) {
			belongs := pod.Namespace == metav1.NamespaceSystem || pod.Labels[routing.AppLabel] == routing.OwnApp ||
				routing.Selects(pool.NodeSelector, pod.Spec.NodeSelector)
			if belongs && !fit.IsMirror(pod) && !fit.IsDaemon(pod) {
				pods[pod] = true
			}
		}
	}
	requests := make([]*fit.Pod, 0, len(pods))
	for pod := range pods {
		requests = append(requests, &fit.Pod{Requests: basic(fit.RequestsOf(pod).Of)})
	}
	return requests
}
