package wake

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// draResource counts a node's whole devices, and a pod's DRA claims for them, as if they were a resource.
const draResource corev1.ResourceName = "nodewake.io/claimed-devices"

// claimedDevices is what a pod's DRA claims add up to.
type claimedDevices struct {
	device corev1.ResourceName
	count  int64
}

// claimUsers counts the waiting pods that name each claim. Pods that share one must get the same node.
type claimUsers map[types.NamespacedName]int

func countClaimUsers(pods []*pod) claimUsers {
	users := claimUsers{}
	for _, p := range pods {
		for _, reference := range p.Object.Spec.ResourceClaims {
			if reference.ResourceClaimName != nil {
				users[types.NamespacedName{Namespace: p.Object.Namespace, Name: *reference.ResourceClaimName}]++
			}
		}
	}
	return users
}

// claimedDevices counts a pod's devices if all its claims ask for a number of whole devices of one kind. If not, it says why.
func (d *decision) claimedDevices(pod *corev1.Pod, users claimUsers) (claimed claimedDevices, obstacle string) {
	for _, reference := range pod.Spec.ResourceClaims {
		requests := d.Snapshot.Routing.DeviceRequests(pod.Namespace, reference)
		if len(requests) == 0 {
			return claimedDevices{}, "its device claim " + reference.Name + " cannot be read"
		}
		if name := ptr.Deref(reference.ResourceClaimName, ""); name != "" && pod.Spec.NodeName == "" {
			claim := d.Snapshot.Routing.DeviceClaims(pod.Namespace, name)
			if claim.Status.Allocation != nil || users[types.NamespacedName{Namespace: pod.Namespace, Name: name}] > 1 {
				return claimedDevices{}, "it shares its device claim " + reference.Name + " with other pods"
			}
		}
		for _, request := range requests {
			device, count := countOf(request.Exactly)
			if device == "" || claimed.device != "" && claimed.device != device {
				return claimedDevices{}, "its device claim " + reference.Name + " asks for more than a number of whole devices"
			}
			claimed = claimedDevices{device, claimed.count + count}
		}
	}
	return claimed, ""
}

func countOf(request *resourcev1.ExactDeviceRequest) (device corev1.ResourceName, count int64) {
	if request == nil || request.AllocationMode == resourcev1.DeviceAllocationModeAll || len(request.Selectors) > 0 ||
		request.Capacity != nil || ptr.Deref(request.AdminAccess, false) {
		return "", 0
	}
	return accelerator.DeviceOfClass(request.DeviceClassName), max(request.Count, 1)
}

// offersThroughDRA reports whether the group has the device, and a DRA driver for it can run there.
func (d *decision) offersThroughDRA(g *group, device corev1.ResourceName) bool {
	if g.Device() != device {
		return false
	}
	if d.drivers[g] == nil {
		var suited []*appsv1.DaemonSet
		for i, daemon := range d.Snapshot.Daemons {
			if daemonSet := d.Snapshot.DaemonSets.Value[i]; mayRunOn(daemon, &daemonSet.Spec.Template.Spec, g) {
				suited = append(suited, daemonSet)
			}
		}
		d.drivers[g] = nodemodel.NewPlugins(suited)
	}
	return d.drivers[g].HasDRADriver(device)
}

// mayRunOn overlooks the labels that feature discovery adds to a running node, until the group has had a node that shows them.
func mayRunOn(daemon *fit.Pod, spec *corev1.PodSpec, g *group) bool {
	addedLater := func(r corev1.NodeSelectorRequirement) bool {
		_, known := g.Node.Labels[r.Key]
		return !known && nodemodel.AddedAtRuntime(r.Key)
	}
	mayMatch := func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return !addedLater(r) && !fit.Satisfies(g.Node.Labels, r)
		})
	}
	return !slices.ContainsFunc(daemon.Misfits(&g.Node), func(m fit.Misfit) bool {
		switch {
		case m.Cause == fit.Resource:
			return false
		case len(g.Plan.Model.SampleNodes) > 0:
			return true
		case m.Cause == fit.Affinity:
			return !slices.ContainsFunc(fit.RequiredAffinity(spec).NodeSelectorTerms, mayMatch)
		default:
			return m.Cause != fit.Label || !addedLater(corev1.NodeSelectorRequirement{Key: m.Key})
		}
	})
}

// newNode is what an empty node of the group offers to a pod with these claims.
func (g *group) newNode(claimed claimedDevices) *fit.Node {
	if claimed.count == 0 {
		return &g.Node
	}
	node := g.Node
	node.Allocatable = g.withDevices(node.Allocatable)
	return &node
}

// withDevices adds the group's devices as the resource that DRA claims take. The group may be nil.
func (g *group) withDevices(allocatable corev1.ResourceList) corev1.ResourceList {
	if g == nil || g.Device() == "" {
		return allocatable
	}
	offered := corev1.ResourceList{draResource: quantity(g.Type().Accelerators[g.Device()])}
	maps.Copy(offered, allocatable)
	return offered
}

func quantity(count int64) resource.Quantity { return *resource.NewQuantity(count, resource.DecimalSI) }
