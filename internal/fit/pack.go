package fit

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Packer places each pod on the first node that has room for it. It checks what [Pod.Fits] checks,
// so it knows nothing of pod affinity or host ports. The zero value has no nodes.
type Packer struct {
	// resources gives the meaning of each index in an amounts value.
	resources []corev1.ResourceName
	shapes    []*shape
}

// Bin is one node of a [Packer], with the pods that were placed on it.
type Bin struct {
	Node *Node
	Pods []*Pod

	requested corev1.ResourceList
	free      amounts
}

// FitsOn reports whether the pods of the bin could all run on one such node.
func (b *Bin) FitsOn(node *Node) bool {
	return (&Pod{Requests: Requests(b.requested)}).checkRoom(node, stop) &&
		!slices.ContainsFunc(b.Pods, func(pod *Pod) bool { return !pod.Suits(node) })
}

// shape holds the bins that share labels and taints, so that a pod is checked once for all of them.
type shape struct {
	node *Node
	bins []*Bin
	// tooFull counts, for each request, the leading bins that have no room for it. Room never grows.
	tooFull map[string]int
}

// amounts holds thousandths of each resource. Missing entries at the end are zero.
type amounts []int64

// Add adds count nodes that run nothing but DaemonSets.
func (p *Packer) Add(node *Node, count int) {
	for range count {
		p.AddInUse(node, node.Allocatable, node.Daemons)
	}
}

// AddInUse adds one node that has the labels and taints of like, and resources of its own.
func (p *Packer) AddInUse(like *Node, allocatable, used corev1.ResourceList) {
	for name := range allocatable {
		if !slices.Contains(p.resources, name) {
			p.resources = append(p.resources, name)
		}
	}
	bin := &Bin{Node: like, free: make(amounts, len(p.resources))}
	for i, name := range p.resources {
		bin.free[i] = max(thousandths(allocatable[name])-thousandths(used[name]), 0)
	}
	at := slices.IndexFunc(p.shapes, func(s *shape) bool { return s.node == like })
	if at < 0 {
		at, p.shapes = len(p.shapes), append(p.shapes, &shape{node: like, tooFull: map[string]int{}})
	}
	p.shapes[at].bins = append(p.shapes[at].bins, bin)
}

// Place puts the pod on a node and returns that node's bin, or nil if none can take it.
func (p *Packer) Place(pod *Pod) *Bin {
	need := make(amounts, len(p.resources))
	for name, quantity := range pod.Requests {
		i := slices.Index(p.resources, name)
		if i < 0 {
			return nil
		}
		need[i] = thousandths(quantity)
	}
	key := fmt.Sprint(need)
	for _, s := range p.shapes {
		at := s.tooFull[key]
		if at == len(s.bins) || !pod.Suits(s.node) {
			continue
		}
		for at < len(s.bins) && !s.bins[at].free.take(need) {
			at++
		}
		if s.tooFull[key] = at; at < len(s.bins) {
			bin := s.bins[at]
			bin.Pods, bin.requested = append(bin.Pods, pod), pod.Requests.AddTo(bin.requested)
			return bin
		}
	}
	return nil
}

// PlaceOrAdd is Place, but adds one node like the given one if the pod needs it and fits it.
func (p *Packer) PlaceOrAdd(pod *Pod, node *Node) *Bin {
	if bin := p.Place(pod); bin != nil || !pod.Fits(node) {
		return bin
	}
	p.Add(node, 1)
	return p.Place(pod)
}

// Bins returns every node, with or without pods.
func (p *Packer) Bins() []*Bin {
	var bins []*Bin
	for _, s := range p.shapes {
		bins = append(bins, s.bins...)
	}
	return bins
}

// PodsPerNode returns how many copies of the pod such a node has room for.
func PodsPerNode(pod *Pod, node *Node) int {
	most := int64(math.MaxInt32)
	for name, quantity := range pod.Requests {
		most = min(most, thousandths(node.Free(name))/max(thousandths(quantity), 1))
	}
	return int(most)
}

// LargestFirst returns the pods in the order that packs best: by the largest share of any resource of the node.
func LargestFirst(pods []*Pod, node *Node) []*Pod {
	type size struct{ largest, sum float64 }
	sizes := make(map[*Pod]size, len(pods))
	for _, pod := range pods {
		var largest, sum float64
		for name, quantity := range pod.Requests {
			share := float64(thousandths(quantity)) / float64(max(thousandths(node.Free(name)), 1))
			// Whole millionths add up to the same sum in any order.
			largest, sum = max(largest, share), sum+float64(int64(min(share, 1)*1e6))
		}
		sizes[pod] = size{largest, sum}
	}
	return slices.SortedStableFunc(slices.Values(pods), func(a, b *Pod) int {
		return cmp.Or(cmp.Compare(sizes[b].largest, sizes[a].largest), cmp.Compare(sizes[b].sum, sizes[a].sum))
	})
}

// take subtracts need if there is room for all of it.
func (a amounts) take(need amounts) bool {
	for i, amount := range need {
		if amount > 0 && (i >= len(a) || a[i] < amount) {
			return false
		}
	}
	for i := range a {
		a[i] -= need[i]
	}
	return true
}

// thousandths stops at a figure that no node has, because a larger one would overflow.
func thousandths(q resource.Quantity) int64 {
	const most = 1 << 50
	if q.AsApproximateFloat64() > most {
		return most * 1000
	}
	return q.MilliValue()
}
