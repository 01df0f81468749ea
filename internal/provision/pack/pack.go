// Package pack estimates how many nodes of which size a set of pods would take.
package pack

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/fit"
)

// Amounts holds thousandths of each resource on some [Axes].
type Amounts [8]int64

// Holds reports whether there is room for need.
func (a *Amounts) Holds(need *Amounts) bool {
	for i := range a {
		if a[i] < need[i] {
			return false
		}
	}
	return true
}

// Take subtracts need.
func (a *Amounts) Take(need *Amounts) {
	for i := range a {
		a[i] -= need[i]
	}
}

// Axes are the resources that are counted.
type Axes []corev1.ResourceName

// AxesOf returns CPU, memory and pods, and as many of the others that the pods ask for as there is room for.
func AxesOf(pods []*fit.Pod) Axes {
	axes, others := Axes{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods}, map[corev1.ResourceName]bool{}
	for _, pod := range pods {
		for name := range pod.Requests {
			if !slices.Contains(axes, name) {
				others[name] = true
			}
		}
	}
	axes = append(axes, slices.Sorted(maps.Keys(others))...)
	return axes[:min(len(axes), len(Amounts{}))]
}

// Of measures a pod's requests, or a node's room, by asking for each resource.
func (axes Axes) Of(amountOf func(corev1.ResourceName) resource.Quantity) (amounts Amounts) {
	for i, name := range axes {
		amounts[i] = thousandths(amountOf(name))
	}
	return amounts
}

// thousandths stops at a figure that no node has, where a larger one would overflow.
func thousandths(q resource.Quantity) int64 {
	const most = 1 << 50
	if q.AsApproximateFloat64() > most {
		return most * 1000
	}
	return q.MilliValue()
}

// Set is a set of sizes, as a bit for each index. A family has far fewer than 64.
type Set uint64

// With returns the set with a size added.
func (s Set) With(size int) Set { return s | 1<<size }

// Has reports whether a size is in the set.
func (s Set) Has(size int) bool { return s&(1<<size) != 0 }

// Size is a kind of node.
type Size struct {
	Room  Amounts
	Price int64
}

// Item is a pod, and the sizes that can run it.
type Item struct {
	Need Amounts
	Fits Set
}

// Problem is a set of pods to be placed on nodes of some sizes, which are ordered from the smallest.
type Problem struct {
	sizes []Size
	items []Item
}

// NewProblem leaves out the items that go on paidFor nodes of the smallest size, which run in any case.
func NewProblem(sizes []Size, items []Item, paidFor int) *Problem {
	largest := sizes[len(sizes)-1].Room
	share := func(item Item) (most float64) {
		for i, need := range item.Need {
			most = max(most, float64(need)/float64(max(largest[i], 1)))
		}
		return most
	}
	slices.SortFunc(items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(share(b), share(a)), slices.Compare(b.Need[:], a.Need[:]), cmp.Compare(a.Fits, b.Fits))
	})
	rooms := slices.Repeat([]Amounts{sizes[0].Room}, min(paidFor, len(items)))
	items = slices.DeleteFunc(items, func(item Item) bool {
		at := slices.IndexFunc(rooms, func(room Amounts) bool { return item.Fits.Has(0) && room.Holds(&item.Need) })
		if at >= 0 {
			rooms[at].Take(&item.Need)
		}
		return at >= 0
	})
	return &Problem{sizes: sizes, items: items}
}

type node struct {
	size int
	room Amounts
	// fits holds the sizes that could run each of the node's pods.
	fits Set
}

// Price packs the pods first-fit from the largest, on new nodes of the favoured size where they fit it and else of the
// smallest usable size that they do. Each node then shrinks to the cheapest usable size that holds its pods.
func (p *Problem) Price(usable Set, favoured int) (total int64) {
	var nodes []node
	at := 0
	for i := range p.items {
		item := &p.items[i]
		if item.Fits&usable == 0 {
			continue
		}
		// The nodes that had no room for a pod have none for its twin.
		if i == 0 || *item != p.items[i-1] {
			at = 0
		}
		for at < len(nodes) && (!item.Fits.Has(nodes[at].size) || !nodes[at].room.Holds(&item.Need)) {
			at++
		}
		if at == len(nodes) {
			size := favoured
			for next := 0; !(item.Fits & usable).Has(size); next++ {
				size = next
			}
			nodes = append(nodes, node{size: size, room: p.sizes[size].Room, fits: usable})
		}
		nodes[at].room.Take(&item.Need)
		nodes[at].fits &= item.Fits
	}
	for i := range nodes {
		total += p.cheapest(&nodes[i])
	}
	return total
}

func (p *Problem) cheapest(n *node) int64 {
	used, price := p.sizes[n.size].Room, p.sizes[n.size].Price
	used.Take(&n.room)
	for i := range p.sizes {
		if size := &p.sizes[i]; n.fits.Has(i) && size.Room.Holds(&used) {
			price = min(price, size.Price)
		}
	}
	return price
}
