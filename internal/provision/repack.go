package provision

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/provision/pace"
)

const (
	// A size is added if it saves addSaving percent, and kept while it saves keepSaving. The gap stops flapping.
	addSaving, keepSaving = 15, 5
	// deviceWeight is roughly how many vCPUs one accelerator costs as much as.
	deviceWeight = 16
	// sampleSize bounds the pods that are packed, which takes time by their square.
	sampleSize = 1000
)

// repack marks the present size that the pool's pods pack best on, and returns an absent one that is clearly better.
// It looks at the pool's first choice only: the others are fallbacks.
func (pl *pool) repack(waiting []*waitingPod) *growthRequest {
	pods, sizes := pl.podsToPack(waiting), pl.choice(0)
	present := slices.DeleteFunc(slices.Clone(sizes), func(size *poolSize) bool { return !size.kept })
	saves := func(price, against, percent int64) bool { return price*100 <= against*(100-percent) }
	best, price := present[0], packedPrice(pods, present[0], present)
	if price == 0 {
		return nil
	}
	for _, size := range present[1:] {
		if next := packedPrice(pods, size, present); saves(next, price, keepSaving) {
			best, price = size, next
		}
	}
	best.needed = true

	var better *growthRequest
	toBeat := price
	for _, size := range sizes {
		if !pl.mayTry(size) {
			continue
		}
		if next := packedPrice(pods, size, present); saves(next, price, addSaving) && saves(next, toBeat, keepSaving) {
			toBeat = next
			better = &growthRequest{size: size,
				reason: fmt.Sprintf("the pool's pods would take %d%% less capacity with %s", 100-next*100/price, size.title())}
		}
	}
	return better
}

// mayTry reports whether a size can be added that no pod waits for. One that has just gone unused cannot,
// nor one that would use up the quota.
func (pl *pool) mayTry(size *poolSize) bool {
	justRemoved := pace.Since(pl.stored.Removed, pl.Now.Add(-pl.down.Window))
	left, _ := pl.quotaLeft()
	return !size.kept && left > len(size.groups) &&
		slices.ContainsFunc(size.groups, func(d *desiredGroup) bool { return d.current == nil || d.ours() }) &&
		!slices.ContainsFunc(justRemoved, func(s pace.Step) bool { return s.Size == size.Key })
}

// packedPrice puts each pod that needs a new node on the favoured size or, if it does not fit that, on the smallest
// present one. Each node then counts as the cheapest of these sizes that holds its pods.
func packedPrice(pods []*fit.Pod, favoured *poolSize, present []*poolSize) (total int64) {
	usable := append([]*poolSize{favoured}, present...)
	nodes := nodesOf(usable)
	var packer fit.Packer
	for _, pod := range pods {
		if at := slices.IndexFunc(nodes, pod.Fits); at >= 0 {
			packer.PlaceOrAdd(pod, nodes[at])
		}
	}
	for _, bin := range packer.Bins() {
		cheapest := int64(math.MaxInt64)
		for _, size := range usable {
			price := size.VCPUs + deviceWeight*catalog.Devices(size.InstanceType)
			if price < cheapest && slices.ContainsFunc(size.nodes, bin.FitsOn) {
				cheapest = price
			}
		}
		total += cheapest
	}
	return total
}

// podsToPack returns a sample of the pool's pods from the largest, without those that go on the nodes that minNodes pays for.
func (pl *pool) podsToPack(waiting []*waitingPod) []*fit.Pod {
	sample, all := pl.packablePods(waiting)
	nodes := nodesOf(pl.choice(0))
	if all == 0 || len(nodes) == 0 {
		return nil
	}
	pods := make([]*fit.Pod, len(sample))
	for i, pod := range sample {
		pods[i] = pl.Routing.Prepare(pod)
	}
	var paidFor fit.Packer
	if smallest := pl.sizes[0].nodes; len(smallest) > 0 {
		for i := range min(int(pl.config.Provision.MinNodes)*len(sample)/all, len(sample)) {
			paidFor.Add(smallest[i%len(smallest)], 1)
		}
	}
	return slices.DeleteFunc(fit.LargestFirst(pods, nodes[len(nodes)-1]), func(pod *fit.Pod) bool { return paidFor.Place(pod) != nil })
}

func nodesOf(sizes []*poolSize) (nodes []*fit.Node) {
	for _, size := range sizes {
		nodes = append(nodes, size.nodes...)
	}
	return nodes
}

// packablePods returns the pool's pods that could share nodes or, of many, a sample that stays the same from pass to pass.
func (pl *pool) packablePods(waiting []*waitingPod) (sample []*corev1.Pod, all int) {
	type drawn struct {
		hash uint32
		pod  *corev1.Pod
	}
	var pods []drawn
	draw := func(pod *corev1.Pod) {
		if !fit.IsDaemon(pod) && !keepsApart(&pod.Spec) && pod.DeletionTimestamp == nil {
			pods = append(pods, drawn{crc32.ChecksumIEEE([]byte(pod.Namespace + "/" + pod.Name)), pod})
		}
	}
	for _, g := range pl.owned[pl.name] {
		for _, node := range g.Nodes {
			for _, pod := range pl.PodsOn(node) {
				draw(pod)
			}
		}
	}
	for _, pod := range waiting {
		if pod.obstacle == "" {
			draw(pod.Object)
		}
	}
	slices.SortFunc(pods, func(a, b drawn) int { return cmp.Compare(a.hash, b.hash) })
	for _, d := range pods[:min(len(pods), sampleSize)] {
		sample = append(sample, d.pod)
	}
	return sample, len(pods)
}
