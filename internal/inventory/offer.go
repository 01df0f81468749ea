package inventory

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodewake/nodewake/internal/fit"
)

// Offer says how an entry could give a pod a node. It is the zero value if it could not.
type Offer struct {
	// Running is set if a ready node could run the pod, were it empty.
	Running bool
	// Grows is set if a new node would be added for the pod.
	Grows bool
	// Starting is set if the group is at its maximum, and none of its nodes is ready yet.
	Starting bool
}

// Any reports whether the pod can get a node, though it may have to queue for it.
func (o Offer) Any() bool { return o != Offer{} }

// Offer says what the entry can do for a pod.
func (e *Entry) Offer(pod *fit.Pod) Offer {
	if e.Closed != "" || !pod.Fits(&e.Node) {
		return Offer{}
	}
	if !e.Ready {
		// The autoscaler judges an empty group by its template, which also has only the group's first zone.
		if template := e.ExpectedTemplate(); template != nil && !pod.Fits(template) {
			return Offer{}
		}
		return Offer{Grows: e.CanGrow(), Starting: e.Stuck == AtMaximum}
	}
	// It judges any other group by a live node, so a zone that has none is out of reach.
	if pod.Zonal() && !slices.ContainsFunc(e.Reach(), func(n fit.Node) bool { return pod.Suits(&n) }) {
		return Offer{}
	}
	return Offer{Running: true, Grows: e.CanGrow()}
}

// ExpectedTemplate returns the group's template as it will be after a sync, or nil.
func (e *Entry) ExpectedTemplate() *fit.Node { return cmp.Or(e.Synced, e.Template) }

// ReadyZones returns the zones that have a ready node.
func (inv *Inventory) ReadyZones() sets.Set[string] {
	zones := sets.New[string]()
	for i := range inv.Entries {
		entry := &inv.Entries[i]
		if !entry.Ready {
			continue
		}
		zones.Insert(entry.Node.Labels[corev1.LabelTopologyZone])
		for _, zone := range entry.Node.Zones {
			if len(entry.Running) == 0 || slices.ContainsFunc(entry.Running, func(r Running) bool { return r.Zone == zone.Name }) {
				zones.Insert(zone.Name)
			}
		}
	}
	return zones.Delete("")
}

// Reach returns the entry's node in each zone where it runs now, or where the autoscaler expects a new one.
func (e *Entry) Reach() []fit.Node {
	if e.Kind == Planned || len(e.Node.Zones) == 0 {
		return e.Node.InEachZone()
	}
	if len(e.Running) == 0 {
		return []fit.Node{e.Node.InZone(e.Node.Zones[0])}
	}
	nodes := make([]fit.Node, len(e.Running))
	for i, running := range e.Running {
		nodes[i] = e.inZone(running.Zone)
	}
	return nodes
}

// HasRoom reports whether a ready node was seen to have room for the pod.
func (e *Entry) HasRoom(pod *fit.Pod) bool {
	return slices.ContainsFunc(e.Running, func(running Running) bool {
		node := e.inZone(running.Zone)
		return slices.ContainsFunc(running.Free, func(free corev1.ResourceList) bool {
			node.Allocatable, node.Daemons = free, nil
			return pod.Fits(&node)
		})
	})
}

func (e *Entry) inZone(name string) fit.Node {
	if len(e.Node.Zones) == 0 {
		return e.Node
	}
	zone := fit.Zone{Name: name}
	if at := slices.IndexFunc(e.Node.Zones, func(z fit.Zone) bool { return z.Name == name }); at >= 0 {
		zone = e.Node.Zones[at]
	}
	return e.Node.InZone(zone)
}
