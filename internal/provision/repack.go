package provision

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/provision/pace"
	"github.com/nodewake/nodewake/internal/provision/pack"
	"github.com/nodewake/nodewake/internal/routing"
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
func (pl *pool) repack(waiting []*waitingPod) *wish {
	problem := pl.packingProblem(waiting)
	if problem == nil {
		return nil
	}
	var present pack.Set
	for i, r := range pl.rungs {
		if r.kept {
			present = present.With(i)
		}
	}
	saves := func(price, against, percent int64) bool { return price*100 <= against*(100-percent) }
	best, price := pl.rungs[0], problem.Price(present, 0)
	if price == 0 {
		return nil
	}
	for i, r := range pl.rungs[1:] {
		if r.kept {
			if next := problem.Price(present, i+1); saves(next, price, keepSaving) {
				best, price = r, next
			}
		}
	}
	best.needed = true

	var better *wish
	toBeat := price
	for i, r := range pl.rungs {
		if !pl.mayTry(r) {
			continue
		}
		if next := problem.Price(present.With(i), i); saves(next, price, addSaving) && saves(next, toBeat, keepSaving) {
			toBeat = next
			better = &wish{rung: r, reason: fmt.Sprintf("the pool's pods would take %d%% less capacity with %s", 100-next*100/price, r.Name)}
		}
	}
	return better
}

// mayTry reports whether a size can be added that no pod waits for. One that has just gone unused cannot.
func (pl *pool) mayTry(r *rung) bool {
	justRemoved := pace.Since(pl.memory.Removed, pl.Now.Add(-pl.down.Window))
	return !r.kept && slices.ContainsFunc(r.slots, func(s *slot) bool { return s.group == nil || s.ours() }) &&
		!slices.ContainsFunc(justRemoved, func(s pace.Step) bool { return s.Size == r.Name })
}

// packingProblem returns nil if there is nothing to pack.
func (pl *pool) packingProblem(waiting []*waitingPod) *pack.Problem {
	objects, all := pl.packablePods(waiting)
	if len(objects) == 0 {
		return nil
	}
	pods := make([]*fit.Pod, len(objects))
	for i, object := range objects {
		pods[i] = pl.Cluster.Prepare(object)
	}
	axes := pack.AxesOf(pods)
	sizes, items := make([]pack.Size, len(pl.rungs)), make([]pack.Item, len(pods))
	for i, pod := range pods {
		items[i].Need = axes.Of(pod.Requests.Of)
	}
	for at, r := range pl.rungs {
		first := slices.IndexFunc(r.slots, func(s *slot) bool { return s.node != nil })
		if first < 0 {
			continue
		}
		sizes[at] = pack.Size{Room: axes.Of(r.slots[first].node.Free), Price: r.VCPUs + deviceWeight*catalog.Devices(r.InstanceType)}
		for i, pod := range pods {
			if sizes[at].Room.Holds(&items[i].Need) && slices.ContainsFunc(r.slots, func(s *slot) bool { return s.node != nil && pod.Suits(s.node) }) {
				items[i].Fits = items[i].Fits.With(at)
			}
		}
	}
	return pack.NewProblem(sizes, items, int(pl.config.Provision.MinNodes)*len(objects)/all)
}

// packablePods returns the pool's pods that could share nodes or, of many, a sample that stays the same from pass to pass.
func (pl *pool) packablePods(waiting []*waitingPod) (sample []*corev1.Pod, all int) {
	type drawn struct {
		lot uint32
		pod *corev1.Pod
	}
	var pods []drawn
	draw := func(pod *corev1.Pod) {
		if !routing.IsDaemon(pod) && !keepsApart(&pod.Spec) && pod.DeletionTimestamp == nil {
			pods = append(pods, drawn{crc32.ChecksumIEEE([]byte(pod.Namespace + "/" + pod.Name)), pod})
		}
	}
	for _, g := range pl.owned[pl.config.Name] {
		for _, node := range g.live {
			for _, pod := range pl.onNode[node.Name] {
				draw(pod)
			}
		}
	}
	for _, pod := range waiting {
		if pod.obstacle == "" {
			draw(pod.object)
		}
	}
	slices.SortFunc(pods, func(a, b drawn) int { return cmp.Compare(a.lot, b.lot) })
	for _, d := range pods[:min(len(pods), sampleSize)] {
		sample = append(sample, d.pod)
	}
	return sample, len(pods)
}
