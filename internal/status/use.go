package status

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/workload"
)

// Workload is a pod's controller, or the pod itself if it has none.
type Workload struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

func (w Workload) compare(other Workload) int {
	return cmp.Or(cmp.Compare(w.Namespace, other.Namespace), cmp.Compare(w.Name, other.Name), cmp.Compare(w.Kind, other.Kind))
}

func workloadOf(pod *corev1.Pod) Workload {
	kind, name := workload.Of(pod)
	return Workload{Namespace: pod.Namespace, Kind: kind, Name: name}
}

// Use is what one workload runs on a group.
type Use struct {
	Workload

	Pods    int   `json:"pods"`
	Devices int64 `json:"devices,omitempty"`
}

type usesByWorkload map[Workload]Use

func (u usesByWorkload) add(use Use) {
	before := u[use.Workload]
	u[use.Workload] = Use{Workload: use.Workload, Pods: before.Pods + use.Pods, Devices: before.Devices + use.Devices}
}

func (u usesByWorkload) largestFirst() []Use {
	return slices.SortedFunc(maps.Values(u), func(x, y Use) int {
		return cmp.Or(cmp.Compare(y.Devices, x.Devices), cmp.Compare(y.Pods, x.Pods), x.compare(y.Workload))
	})
}

// addUse counts the devices of the nodes, and the workloads on them. DaemonSets are on every node, and so explain none.
func (b *builder) addUse(row *Group, nodes []*corev1.Node) {
	if b.Snapshot.Pods.Err != nil || b.Snapshot.Nodes.Err != nil {
		row.useUnknown = row.Nodes == nil || *row.Nodes > 0
		return
	}
	uses := usesByWorkload{}
	for _, node := range nodes {
		devices := b.devicesOf(node)
		for _, pod := range b.Snapshot.PodsOn(node) {
			taken := devices.take(pod)
			if taken > 0 || !fit.IsDaemon(pod) && !fit.IsMirror(pod) {
				uses.add(Use{Workload: workloadOf(pod), Pods: 1, Devices: taken})
			}
		}
		row.Devices = addDevices(row.Devices, devices.counts...)
	}
	row.UsedBy = uses.largestFirst()
}

// addDevices keeps the list in order of resource.
func addDevices(list []Devices, more ...Devices) []Devices {
	for _, d := range more {
		at, found := slices.BinarySearchFunc(list, d, func(x, y Devices) int { return cmp.Compare(x.Resource, y.Resource) })
		if !found {
			list = slices.Insert(list, at, Devices{Resource: d.Resource})
		}
		list[at].InUse += d.InUse
		list[at].Total += d.Total
	}
	return list
}

// nodeDevices counts the use of one node's accelerators, pod by pod.
type nodeDevices struct {
	counts []Devices
	// coresPerDevice is set where the same hardware is also offered by the core. cores is how many of those are requested.
	coresPerDevice, cores int64
	// requestsOf is set if the node offers no device as a resource, so that pods can only have one through a DRA claim.
	requestsOf func(namespace string, reference corev1.PodResourceClaim) []resourcev1.DeviceRequest
	// sharedClaims are the claims that have been counted, of those that several pods may name.
	sharedClaims sets.Set[string]
}

func (b *builder) devicesOf(node *corev1.Node) *nodeDevices {
	n, offered := &nodeDevices{}, node.Status.Allocatable
	for name, quantity := range offered {
		vendor := accelerator.VendorOf(name)
		if vendor == nil || quantity.Sign() <= 0 || vendor.Cores != "" && name != vendor.Device {
			continue
		}
		n.counts = append(n.counts, Devices{Resource: name, Total: quantity.Value()})
		if vendor.Cores != "" {
			n.coresPerDevice = offered.Name(vendor.Cores, "").Value() / quantity.Value()
		}
	}
	if g := b.Snapshot.GroupOf(node); len(n.counts) == 0 && g != nil && g.Device() != "" {
		n.counts = []Devices{{Resource: g.Device(), Total: g.Type().Accelerators[g.Device()]}}
		n.requestsOf, n.sharedClaims = b.Snapshot.Routing.DeviceRequests, sets.New[string]()
	}
	return n
}

// take counts a pod's devices as in use, and returns how many they are.
func (n *nodeDevices) take(pod *corev1.Pod) (taken int64) {
	if len(n.counts) == 0 {
		return 0
	}
	requests := corev1.ResourceList(fit.RequestsOf(pod))
	for i := range n.counts {
		d := &n.counts[i]
		wanted := requests.Name(d.Resource, "").Value() + n.claimedBy(pod, d.Total)
		if n.coresPerDevice > 0 {
			before := n.devicesForCores()
			n.cores += requests.Name(accelerator.VendorOf(d.Resource).Cores, "").Value()
			wanted += n.devicesForCores() - before
		}
		wanted = min(wanted, d.Total-d.InUse)
		d.InUse += wanted
		taken += wanted
	}
	return taken
}

func (n *nodeDevices) devicesForCores() int64 {
	return (n.cores + n.coresPerDevice - 1) / n.coresPerDevice
}

// claimedBy counts what the pod's DRA claims ask for, on a node with so many devices.
func (n *nodeDevices) claimedBy(pod *corev1.Pod, all int64) (claimed int64) {
	if n.requestsOf == nil {
		return 0
	}
	for _, reference := range pod.Spec.ResourceClaims {
		if name := reference.ResourceClaimName; name != nil {
			key := pod.Namespace + "/" + *name
			if n.sharedClaims.Has(key) {
				continue
			}
			n.sharedClaims.Insert(key)
		}
		for _, request := range n.requestsOf(pod.Namespace, reference) {
			switch exact := request.Exactly; {
			case exact == nil:
				claimed++ // It is one of several alternatives, each of at least one device.
			case exact.AllocationMode == resourcev1.DeviceAllocationModeAll:
				claimed += all
			default:
				claimed += min(max(exact.Count, 1), all)
			}
		}
	}
	return claimed
}
