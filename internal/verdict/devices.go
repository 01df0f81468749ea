package verdict

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/steering"
)

// deviceClaims is what a pod asks for through DRA.
type deviceClaims struct {
	any bool
	// counts holds the whole accelerators that it needs at least.
	counts map[corev1.ResourceName]int64
	// selective is set if it asks for more than a count of whole accelerators.
	selective bool
}

// checkDeviceClaims reads the pod's DRA claims, and finds one that keeps it off every node.
func (q *inquiry) checkDeviceClaims() *finding {
	namespace := q.object.Namespace
	for _, reference := range q.object.Spec.ResourceClaims {
		q.devices.any = true
		kind, name := "ResourceClaim", reference.ResourceClaimName
		var spec *resourcev1.ResourceClaimSpec
		if name == nil {
			kind, name = "ResourceClaimTemplate", cmp.Or(reference.ResourceClaimTemplateName, new(""))
			if find := q.Routing.DeviceClaimTemplates; find != nil && find(namespace, *name) != nil {
				spec = &find(namespace, *name).Spec.Spec
			}
		} else if find := q.Routing.DeviceClaims; find != nil && find(namespace, *name) != nil {
			claim := find(namespace, *name)
			if spec = &claim.Spec; isOnOneNode(claim) {
				q.passedOver = found(ClaimInUse, "the ResourceClaim %s has its devices on one node, so a new node would not help", *name).
					withFix("make room on that node, or give the pod a claim of its own from a ResourceClaimTemplate")
			}
		}
		switch {
		case spec != nil:
			q.devices.add(spec.Devices.Requests)
		case q.Snapshot.ReferenceErr(cluster.DeviceReferences) != nil:
			q.devices.selective = true
			q.doubt(found(NotChecked, "the %s %s could not be read", kind, *name))
			return nil
		default:
			return found(ClaimMissing, "the pod needs the %s %s, which does not exist", kind, *name).
				withFix("create the %s %s in the namespace %s", kind, *name, namespace)
		}
	}
	if q.devices.selective {
		q.doubt(found(NotChecked, "only a live node can show whether its devices match the pod's DRA claim"))
	}
	return nil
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

// simulatesDRA reports whether the autoscaler looks at claims. It always does from 1.35.
func (q *inquiry) simulatesDRA() bool {
	minor := q.autoscaler.Minor
	return minor == 0 || minor >= 35 || minor >= 32 && q.autoscaler.Flags.Enabled("enable-dynamic-resource-allocation", false)
}

const installDriver = "install the vendor's DRA driver"

// checkDevicesWake says why the autoscaler would not grow the group for a pod with DRA claims.
// It knows a group's devices only from a live node, so an empty group needs a stand-in from the syncer.
func (q *inquiry) checkDevicesWake(c *candidate) *finding {
	switch {
	case !q.devices.any:
		return nil
	case !q.simulatesDRA() && c.entry.Ready:
		c.doubt = found(DeviceClaim, "this autoscaler ignores DRA claims, so it adds no node while one has CPU and memory to spare").
			withFix("run Cluster Autoscaler 1.35 or later")
		return nil
	case c.entry.Ready && !c.entry.Health.DRADriver && len(q.devices.counts) > 0:
		c.doubt = found(DeviceClaim, "no DRA driver for the group's devices is among the cluster's DaemonSets").withFix(installDriver)
		return nil
	case !q.simulatesDRA(), c.entry.Ready:
		return nil
	}
	const (
		problem = "the autoscaler sees no DRA devices in an empty group, and nodewake "
		keepOne = "keep one node in the group"
	)
	_ = q.need(cluster.SteeringSignal) // The state says so if the signal could not be read.
	switch state, obstacle := q.Snapshot.Steering(), steering.ObstacleOf(q.object); {
	case c.entry.SelfManaged:
		return found(DeviceClaim, problem+"wakes only managed groups").withFix(keepOne)
	case obstacle != "":
		return found(DeviceClaim, problem+"does not steer the pod, because %s", obstacle.Message()).withFix(keepOne)
	case q.devices.selective:
		c.uncertain = q.Snapshot.ReferenceErr(cluster.DeviceReferences) != nil
		return found(DeviceClaim, problem+"wakes one only for a count of whole devices").withFix(keepOne + ", or claim devices with no selector")
	case state.Reason == steering.Unknown || q.Snapshot.Parts&cluster.SteeringSignal == 0:
		c.uncertain = true
		return found(DeviceClaim, problem+"could not read whether a syncer steers it")
	case !state.Steers():
		return found(DeviceClaim, problem+"does not steer it: %s", cmp.Or(state.Message, string(state.Reason))).
			withFix("run nodewake sync with waking on, or " + keepOne)
	case !c.entry.Health.DRADriver:
		return found(DeviceClaim, problem+"found no DRA driver for its devices").withFix(installDriver)
	case q.devices.shortfall(c.entry.Template) != nil:
		return found(DeviceClaim, problem+"cannot ask for them, since the group's tags do not offer them").withFix(keepOne)
	case !q.hasPool():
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
