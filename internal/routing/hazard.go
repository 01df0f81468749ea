package routing

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
)

// Hazard is a way in which a pin could strand a pod. Its values are the causes in a metric.
type Hazard string

// The hazards that the pod itself shows.
const (
	Gated          Hazard = "gated"
	NodeAutoscaler Hazard = "node_autoscaler"
	MustSpread     Hazard = "must_spread"
	PodAffinity    Hazard = "pod_affinity"
)

// The hazards that verification finds.
const (
	NoInventory   Hazard = "no_inventory"
	NoFit         Hazard = "no_fit"
	CannotWake    Hazard = "cannot_wake"
	NoReadyNode   Hazard = "no_ready_node"
	PoolFull      Hazard = "pool_full"
	TooFewNodes   Hazard = "too_few_nodes"
	TooFewDomains Hazard = "too_few_domains"
	DaemonSetPod  Hazard = "daemonset_pod"
	UnknownVolume Hazard = "unknown_volume"
	UnknownDevice Hazard = "unknown_device"
)

// hazard says why it is unsafe to give the pod the decision's selector.
func hazard(pod *corev1.Pod, d *Decision, cluster *Cluster, now time.Time) (Hazard, string) {
	relations := fit.RelationsOf(&pod.Spec)
	switch {
	case len(pod.Spec.SchedulingGates) > 0:
		return Gated, "it has scheduling gates, and whatever lifts them may add a selector of its own"
	case autoscaler.IsClusterAutoscaler(pod.Labels, &pod.Spec), autoscaler.IsKarpenter(pod.Labels, &pod.Spec):
		return NodeAutoscaler, "it is a node autoscaler, which must run for any pool to grow"
	case isSystem(pod) && len(relations.AntiAffinity)+len(relations.Spread) > 0:
		return MustSpread, "it is a system pod whose replicas must be apart, which a small pool may not allow"
	case !d.Pool.Verified():
		return "", ""
	case len(relations.Affinity) > 0:
		return PodAffinity, "it must run near other pods, which may be outside the pool"
	case cluster.Inventory == nil:
		return "", ""
	case len(pod.Spec.ResourceClaims) > 0 && !claimsDeviceOf(d.Pool, pod, cluster):
		return UnknownDevice, "it claims DRA devices, and the pool's deviceClasses do not show that its nodes have them"
	}
	inv := cluster.Inventory()
	if !inv.Fresh(now) {
		return NoInventory, "the node inventory is missing or an hour old; check that nodewake sync is running"
	}
	return Verify(pod, &d.Additions, cluster, inv)
}

// isSystem reports whether the cluster may need the pod in order to work at all.
func isSystem(pod *corev1.Pod) bool { return pod.Namespace == metav1.NamespaceSystem }

func claimsDeviceOf(pool *config.Pool, pod *corev1.Pod, cluster *Cluster) bool {
	for i := range pool.Match {
		if cluster.claimsDevice(pod, pool.Match[i].DeviceClasses) {
			return true
		}
	}
	return false
}

// Selects reports whether a node with these labels belongs to the pool with this selector.
func Selects(selector, nodeLabels map[string]string) bool {
	for key, want := range selector {
		if have, ok := nodeLabels[key]; !ok || have != want {
			return false
		}
	}
	return true
}
