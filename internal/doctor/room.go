package doctor

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/text"
)

// size is what a pod takes, or the room on a node.
type size struct{ milliCPU, memory, pods int64 }

func sizeOf(list corev1.ResourceList) size {
	return size{list.Cpu().MilliValue(), list.Memory().Value(), list.Pods().Value()}
}

func roomOn(node *fit.Node) size { return sizeOf(node.Allocatable).minus(sizeOf(node.Daemons)) }

func (s size) minus(other size) size {
	return size{max(s.milliCPU-other.milliCPU, 0), max(s.memory-other.memory, 0), max(s.pods-other.pods, 0)}
}

func (s size) holds(other size) bool {
	return s.milliCPU >= other.milliCPU && s.memory >= other.memory && s.pods >= other.pods
}

// compare weighs a core as 4 GiB, the ratio of general-purpose instances.
func (s size) compare(other size) int {
	bulk := func(s size) int64 { return max(s.milliCPU, s.memory>>22) }
	return cmp.Or(cmp.Compare(bulk(s), bulk(other)),
		cmp.Compare(s.milliCPU, other.milliCPU), cmp.Compare(s.memory, other.memory), cmp.Compare(s.pods, other.pods))
}

func total(sizes []size) size {
	var sum size
	for _, s := range sizes {
		sum = size{sum.milliCPU + s.milliCPU, sum.memory + s.memory, sum.pods + s.pods}
	}
	return sum
}

// packs reports whether the pods, which come largest first, all find a place. Each takes the next node
// that has room, in turn, which spreads them as the scheduler does and keeps the search short.
func packs(pods, rooms []size) bool {
	if !total(rooms).holds(total(pods)) {
		return false
	}
	rooms = slices.Clone(rooms)
	at := 0
	for _, pod := range pods {
		for tried := 0; !rooms[at].holds(pod); at = (at + 1) % len(rooms) {
			if tried++; tried == len(rooms) {
				return false
			}
		}
		rooms[at] = rooms[at].minus(pod)
		at = (at + 1) % len(rooms)
	}
	return true
}

func (s size) String() string {
	memory := resource.NewQuantity(s.memory, resource.BinarySI)
	return fmt.Sprintf("%s CPU, %s memory and %s", resource.NewMilliQuantity(s.milliCPU, resource.DecimalSI),
		fit.Format(corev1.ResourceMemory, *memory), text.Count(int(s.pods), "pod"))
}
