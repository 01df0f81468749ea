package verdict

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/steering"
)

// deviceClaims is what a pod asks for through DRA.
type deviceClaims struct {
	hasClaims bool
	// counts holds the whole accelerators that it needs at least.
	counts map[corev1.ResourceName]int64
	// selective is set if it asks for more than a count of whole accelerators.
	selective bool
}

// checkDeviceClaims reads the pod's DRA claims, and finds one that keeps it off every node.
func (q *inquiry) checkDeviceClaims() *finding {
	for _, reference := range q.object.Spec.ResourceClaims {
		q.devices.hasClaims = true
		switch kind, name, spec := q.findDeviceClaim(reference); {
		case spec != nil:
			q.devices.add(spec.Devices.Requests)
		case q.Snapshot.ReferenceErr(cluster.DeviceReferences) != nil:
			q.devices.selective = true
			q.doubt(found(NotChecked, "the %s %s could not be read", kind, name))
			return nil
		default:
			return found(ClaimMissing, "the pod needs the %s %s, which does not exist", kind, name).
				withFix("create the %s %s in the namespace %s", kind, name, q.object.Namespace)
		}
	}
	if q.devices.selective {
		q.doubt(found(NotChecked, "only a live node can show whether its devices match the pod's DRA claim"))
	}
	return nil
}

// findDeviceClaim returns a nil spec if the claim or its template is not found. It notes a claim that is tied to one node.
func (q *inquiry) findDeviceClaim(reference corev1.PodResourceClaim) (kind, name string, spec *resourcev1.ResourceClaimSpec) {
	if reference.ResourceClaimName == nil {
		name = ptr.Deref(reference.ResourceClaimTemplateName, "")
		if template := q.Routing.DeviceClaimTemplates.Find(q.object.Namespace, name); template != nil {
			spec = &template.Spec.Spec
		}
		return "ResourceClaimTemplate", name, spec
	}
	name = *reference.ResourceClaimName
	if claim := q.Routing.DeviceClaims.Find(q.object.Namespace, name); claim != nil {
		spec = &claim.Spec
		if isOnOneNode(claim) {
			q.passedOver = found(ClaimInUse, "the ResourceClaim %s has its devices on one node, so a new node would not help", name).
				withFix("make room on that node, or give the pod a claim of its own from a ResourceClaimTemplate")
		}
	}
	return "ResourceClaim", name, spec
}

func isOnOneNode(claim *resourcev1.ResourceClaim) bool {
	allocation := claim.Status.Allocation
	return allocation != nil && allocation.NodeSelector != nil &&
		slices.ContainsFunc(allocation.NodeSelector.NodeSelectorTerms, func(t corev1.NodeSelectorTerm) bool { return len(t.MatchFields) > 0 })
}

func (d *deviceClaims) add(requests []resourcev1.DeviceRequest) {
	if d.counts == nil {
		d.counts = map[corev1.ResourceName]int64{}
	}
	for _, request := range requests {
		exact := cmp.Or(request.Exactly, &resourcev1.ExactDeviceRequest{})
		device := accelerator.DeviceOfClass(exact.DeviceClassName)
		if device != "" {
			d.counts[device] += max(exact.Count, 1)
		} else if strings.HasSuffix(exact.DeviceClassName, ".nvidia.com") {
			// A slice or a channel needs some GPU.
			d.counts[accelerator.NvidiaGPU] = max(d.counts[accelerator.NvidiaGPU], 1)
		}
		d.selective = d.selective || device == "" || len(exact.Selectors) > 0 || exact.AllocationMode == resourcev1.DeviceAllocationModeAll ||
			exact.Capacity != nil || exact.AdminAccess != nil && *exact.AdminAccess
	}
}

// shortfall says how a node lacks the claimed accelerators, as a clause whose subject is the pod.
func (d *deviceClaims) shortfall(node *fit.Node) *finding {
	for _, vendor := range accelerator.Vendors {
		if want, has := d.counts[vendor.Device], node.Allocatable[vendor.Device]; want > has.Value() {
			return found(NoGroupFits, "claims %d %s through DRA, %s has %d", want, vendor.Device, node.Describe(), has.Value())
		}
	}
	return nil
}

const installDriver = "install the vendor's DRA driver"

// checkDevicesWake says why the autoscaler would not grow the group for a pod with DRA claims.
func (q *inquiry) checkDevicesWake(c *candidate) *finding {
	if !q.devices.hasClaims {
		return nil
	}
	switch seesClaims := q.autoscaler.Flags.SeesDeviceClaims(q.autoscaler.Minor); {
	case seesClaims && !c.entry.Ready:
		return q.checkStandIn(c)
	case !seesClaims && c.entry.Ready:
		c.doubt = found(DeviceClaim, "this autoscaler ignores DRA claims, so it adds no node while one has CPU and memory to spare").
			withFix("run Cluster Autoscaler 1.35 or later")
	case c.entry.Ready && !c.entry.Health.DRADriver && len(q.devices.counts) > 0:
		c.doubt = found(DeviceClaim, "no DRA driver for the group's devices is among the cluster's DaemonSets").withFix(installDriver)
	}
	return nil
}

// checkStandIn says why the syncer would send no stand-in for the pod.
// An empty group needs one, because the autoscaler knows a group's DRA devices only from a live node.
func (q *inquiry) checkStandIn(c *candidate) *finding {
	const (
		problem = "the autoscaler sees no DRA devices in an empty group, and nodewake "
		keepOne = "keep one node in the group"
	)
	signalRead := q.canRead(cluster.SteeringSignal)
	switch state, obstacle := q.Snapshot.Steering(), steering.ObstacleOf(q.object); {
	case c.entry.SelfManaged:
		return found(DeviceClaim, problem+"wakes only managed groups").withFix(keepOne)
	case obstacle != "":
		return found(DeviceClaim, problem+"does not steer the pod, because %s", obstacle.Message()).withFix(keepOne)
	case q.devices.selective:
		c.uncertain = q.Snapshot.ReferenceErr(cluster.DeviceReferences) != nil
		return found(DeviceClaim, problem+"wakes one only for a count of whole devices").withFix(keepOne + ", or claim devices with no selector")
	case !signalRead || state.Reason == steering.Unknown:
		c.uncertain = true
		return found(DeviceClaim, problem+"could not read whether a syncer steers it")
	case !state.Steers():
		return found(DeviceClaim, problem+"does not steer it: %s", cmp.Or(state.Message, string(state.Reason))).
			withFix("run nodewake sync with waking on, or " + keepOne)
	case !c.entry.Health.DRADriver:
		return found(DeviceClaim, problem+"found no DRA driver for its devices").withFix(installDriver)
	case q.devices.shortfall(c.entry.Template) != nil:
		return found(DeviceClaim, problem+"cannot ask for them, since the group's tags do not offer them").withFix(keepOne)
	case routing.Route(q.Snapshot.Config, q.object, &q.Routing, q.now).Pool == nil:
		return found(DeviceClaim, problem+"steers only the pods of a pool").
			withFix("give a pool a match for the pod's device class, or " + keepOne)
	default:
		c.steered = true
		return nil
	}
}

// offeredBy counts a node's accelerators of the claimed kinds.
func (d *deviceClaims) offeredBy(entry *inventory.Entry) (total int64) {
	for device := range d.counts {
		has := entry.Node.Allocatable[device]
		total += has.Value()
	}
	return total
}
