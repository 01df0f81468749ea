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

// grow adds the size that is requested, or one on the way to it, as far as the scale-up behavior allows.
func (pl *pool) grow(w *growthRequest) {
	stored := pl.stored
	stored.Added = pace.Since(stored.Added, pl.Now.Add(-config.MaxBehaviorSpan))
	if w == nil {
		stored.GrowthWantedSince = time.Time{}
		return
	}
	if w.size.kept {
		return
	}
	if stored.GrowthWantedSince.IsZero() {
		stored.GrowthWantedSince = pl.Now
	}
	largest := pl.largest(nil)
	size := pl.stepTowards(w.size, largest)
	if size == nil || pl.Now.Sub(stored.GrowthWantedSince) < pl.up.Window {
		pl.note(pl.config.Name, w.size.Name, "behavior.scaleUp holds this size back")
		// The next step starts from the largest size, so that one must not go in the meantime.
		for _, step := range pl.sizes {
			step.needed = step.needed || step.VCPUs == largest && len(stored.Added) > 0 && stored.Added[len(stored.Added)-1].Size == step.Name
		}
		return
	}
	size.kept, size.needed, size.reason = true, true, w.reason
	stored.Added, stored.GrowthWantedSince = append(stored.Added, pace.Step{Time: pl.Now, Size: size.Name, Largest: largest}), time.Time{}
}

// stepTowards returns the target if the policies allow it, or else the largest new size short of it that they do.
func (pl *pool) stepTowards(target *poolSize, largest int64) *poolSize {
	vCPUs := make([]int64, len(pl.sizes))
	for i, size := range pl.sizes {
		vCPUs[i] = size.VCPUs
	}
	for _, size := range slices.Backward(pl.sizes[:slices.Index(pl.sizes, target)+1]) {
		if (size == target || size.VCPUs > largest && pl.mayTry(size)) && pl.up.MayAdd(size.VCPUs, largest, vCPUs, pl.stored.Added, pl.Now) {
			return size
		}
	}
	return nil
}

// shrink times how long each larger size has been of no use, and gives it up as the scale-down behavior allows.
func (pl *pool) shrink() {
	stored, sizes := pl.stored, map[string]*time.Time{}
	stored.Removed = pace.Since(stored.Removed, pl.Now.Add(-config.MaxBehaviorSpan))
	for _, size := range slices.Backward(pl.sizes[1:]) {
		idleSince := stored.Sizes[size.Name]
		if idleSince == nil {
			idleSince = &pl.Now
		}
		switch {
		case !size.kept:
		case size.needed || size.has((*group).busy):
			sizes[size.Name] = nil
		case pl.Now.Sub(*idleSince) < pl.down.Window || !pl.down.MayRemove(pl.largest(size), stored.Removed, pl.Now):
			sizes[size.Name] = idleSince
		default:
			stored.Removed = append(stored.Removed, pace.Step{Time: pl.Now, Size: size.Name, Largest: pl.largest(nil)})
			size.kept, size.reason = false, fmt.Sprintf("%s has not been used for %s", size.Name, pl.Now.Sub(*idleSince))
			if size.offered != nil {
				if stored.Offered == nil {
					stored.Offered = map[string]corev1.ResourceList{}
				}
				stored.Offered[size.Name] = size.offered
			}
		}
	}
	stored.Sizes = sizes
	// A figure that has become too low would rule its size out for ever, so it goes with the record of the removal.
	maps.DeleteFunc(stored.Offered, func(size string, _ corev1.ResourceList) bool {
		return !slices.ContainsFunc(stored.Removed, func(s pace.Step) bool { return s.Size == size })
	})
}
