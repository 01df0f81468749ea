package provision

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/provision/pace"
)

// grow adds the size that is wished for, or one on the way to it, as far as the scale-up behavior allows.
func (pl *pool) grow(w *wish) {
	memory := pl.memory
	memory.Added = pace.Since(memory.Added, pl.Now.Add(-config.MaxBehaviorSpan))
	if w == nil {
		memory.WishedSince = time.Time{}
		return
	}
	if w.rung.kept {
		return
	}
	if memory.WishedSince.IsZero() {
		memory.WishedSince = pl.Now
	}
	largest := pl.largest(nil)
	r := pl.stepTowards(w.rung, largest)
	if r == nil || pl.Now.Sub(memory.WishedSince) < pl.up.Window {
		pl.note(pl.config.Name, w.rung.Name, "behavior.scaleUp holds this size back")
		// The next step starts from the largest size, so that one must not go in the meantime.
		for _, stone := range pl.rungs {
			stone.needed = stone.needed || stone.VCPUs == largest && len(memory.Added) > 0 && memory.Added[len(memory.Added)-1].Size == stone.Name
		}
		return
	}
	r.kept, r.needed, r.reason = true, true, w.reason
	memory.Added, memory.WishedSince = append(memory.Added, pace.Step{Time: pl.Now, Size: r.Name, Largest: largest}), time.Time{}
}

// stepTowards returns the target if the policies allow it, or else the largest new size short of it that they do.
func (pl *pool) stepTowards(target *rung, largest int64) *rung {
	vCPUs := make([]int64, len(pl.rungs))
	for i, r := range pl.rungs {
		vCPUs[i] = r.VCPUs
	}
	for _, r := range slices.Backward(pl.rungs[:slices.Index(pl.rungs, target)+1]) {
		if (r == target || r.VCPUs > largest && pl.mayTry(r)) && pl.up.MayAdd(r.VCPUs, largest, vCPUs, pl.memory.Added, pl.Now) {
			return r
		}
	}
	return nil
}

// shrink times how long each larger size has been of no use, and gives it up as the scale-down behavior allows.
func (pl *pool) shrink() {
	memory, sizes := pl.memory, map[string]*time.Time{}
	memory.Removed = pace.Since(memory.Removed, pl.Now.Add(-config.MaxBehaviorSpan))
	for _, r := range slices.Backward(pl.rungs[1:]) {
		idleSince := memory.Sizes[r.Name]
		if idleSince == nil {
			idleSince = &pl.Now
		}
		switch {
		case !r.kept:
		case r.needed || r.has((*group).busy):
			sizes[r.Name] = nil
		case pl.Now.Sub(*idleSince) < pl.down.Window || !pl.down.MayRemove(pl.largest(r), memory.Removed, pl.Now):
			sizes[r.Name] = idleSince
		default:
			memory.Removed = append(memory.Removed, pace.Step{Time: pl.Now, Size: r.Name, Largest: pl.largest(nil)})
			r.kept, r.reason = false, fmt.Sprintf("%s has not been used for %s", r.Name, pl.Now.Sub(*idleSince))
			if r.offered != nil {
				if memory.Offered == nil {
					memory.Offered = map[string]corev1.ResourceList{}
				}
				memory.Offered[r.Name] = r.offered
			}
		}
	}
	memory.Sizes = sizes
	// A figure that has become too low would rule its size out for ever, so it goes with the record of the removal.
	maps.DeleteFunc(memory.Offered, func(size string, _ corev1.ResourceList) bool {
		return !slices.ContainsFunc(memory.Removed, func(s pace.Step) bool { return s.Size == size })
	})
}
