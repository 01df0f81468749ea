package doctor

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
)

// checkUnroutedPods finds the pods that routing would change, that had no review, and that are not on their pool's nodes.
func checkUnroutedPods(c *check, found *configuration) {
	if c.Config.Mode == config.Audit || !c.canRead(c.Pods.Err, c.Namespaces.Err, c.Nodes.Err) {
		return
	}
	c.canRead(c.DeviceClaims.Err, c.DeviceClaimTemplates.Err)
	scopes, nodes := scopesOf(found), kube.Index(c.Nodes.Value)
	for pool, pods := range c.routed() {
		var since, before []routedPod
		for _, pod := range pods {
			node := nodes("", pod.Spec.NodeName)
			switch {
			case !pod.lacksPlacement && !pod.lacksTolerations, metav1.HasAnnotation(pod.ObjectMeta, routing.RoutedAnnotation):
			case node != nil && routing.Selects(pool.NodeSelector, node.Labels):
			case !slices.ContainsFunc(scopes, func(s scope) bool { return s.covers(c.Routing.NamespaceLabels(pod.Namespace), pod.Labels) }):
			case pod.CreationTimestamp.Before(&found.CreationTimestamp), metav1.HasAnnotation(pod.ObjectMeta, routing.WouldRouteAnnotation):
				before = append(before, pod)
			default:
				since = append(since, pod)
			}
		}
		severity := Warning
		if pool.Placement == config.Preferred && !slices.ContainsFunc(since, routedPod.stuck) {
			severity = Info
		}
		reportUnrouted(c, severity, pool, since, "got no routing, because the webhook was unavailable or the pool was added later")
		reportUnrouted(c, Info, pool, before, "started before routing did")
	}
}

func (p routedPod) stuck() bool { return p.lacksTolerations && autoscaler.AwaitsNode(p.Pod) }

func reportUnrouted(c *check, severity Severity, pool *config.Pool, pods []routedPod, how string) {
	if len(pods) == 0 {
		return
	}
	names := make([]string, len(pods))
	remedy := advise("Only a new pod can be routed, so create each one again")
	for i, pod := range slices.Backward(pods) {
		names[i] = nameOf(pod)
		// Deleting a pod with no controller would lose it, and deleting a Job's would lose its work.
		if owner := cmp.Or(metav1.GetControllerOfNoCopy(pod), &metav1.OwnerReference{}); owner.Kind == "ReplicaSet" {
			remedy = advise("Only a new pod can be routed, so restart them at a good time").
				run(c.kubectl(pod.Namespace, "delete", "pod", pod.Name)...)
		}
	}
	c.report(severity, pool.Name, fmt.Sprintf("%s of the pool %s: %s.", text.Count(len(pods), "pod"), how, listNames(names)), remedy)
}
