package provision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/provision/pace"
)

// grow adds the size that is requested, or one on the way to it, as far as the scale-up behavior allows.
func (pl *pool) grow(request *growthRequest) {
	stored := pl.stored
	stored.Added = pace.Since(stored.Added, pl.Now.Add(-config.MaxBehaviorSpan))
	if request == nil {
		stored.GrowthWantedSince = time.Time{}
		return
	}
	if request.size.kept {
		return
	}
	if stored.GrowthWantedSince.IsZero() {
		stored.GrowthWantedSince = pl.Now
	}
	largest := pl.largest(nil)
	size := pl.stepTowards(request.size, largest)
	if size == nil || pl.Now.Sub(stored.GrowthWantedSince) < pl.up.Window {
		pl.note(pl.name, request.size.title(), "behavior.scaleUp holds this size back")
		// The next step starts from the largest size, so that one must not go in the meantime.
		for _, step := range pl.sizes {
			step.needed = step.needed || step.VCPUs == largest && len(stored.Added) > 0 && stored.Added[len(stored.Added)-1].Size == step.Key
		}
		return
	}
	size.kept, size.needed, size.reason = true, true, request.reason
	stored.Added, stored.GrowthWantedSince = append(stored.Added, pace.Step{Time: pl.Now, Size: size.Key, Largest: largest}), time.Time{}
}

// stepTowards returns the target if the policies allow it, or else the largest new size short of it that they do.
func (pl *pool) stepTowards(target *poolSize, largest int64) *poolSize {
	sizes := pl.choice(target.Choice)
	vCPUs := make([]int64, len(sizes))
	for i, size := range sizes {
		vCPUs[i] = size.VCPUs
	}
	for _, size := range slices.Backward(sizes[:slices.Index(sizes, target)+1]) {
		if (size == target || size.VCPUs > largest && pl.mayTry(size)) && pl.up.MayAdd(size.VCPUs, largest, vCPUs, pl.stored.Added, pl.Now) {
			return size
		}
	}
	return nil
}

// shrink times how long each larger size has been of no use, and gives it up as the scale-down behavior allows.
func (pl *pool) shrink() {
	stored, idle := pl.stored, map[string]*time.Time{}
	stored.Removed = pace.Since(stored.Removed, pl.Now.Add(-config.MaxBehaviorSpan))
	hasSmallest := slices.ContainsFunc(pl.sizes, func(size *poolSize) bool { return size.Smallest && size.has((*group).working) })
	for _, size := range slices.Backward(pl.sizes) {
		idleSince := cmp.Or(stored.Sizes[size.Key], &pl.Now)
		switch {
		case !size.kept || size.Smallest:
		case size.needed || pl.inUse(size):
			idle[size.Key] = nil
		case !hasSmallest || pl.Now.Sub(*idleSince) < pl.down.Window || !pl.down.MayRemove(pl.largest(size), stored.Removed, pl.Now):
			idle[size.Key] = idleSince
		default:
			pl.remove(size, fmt.Sprintf("%s has not been used for %s", size.title(), pl.Now.Sub(*idleSince)))
		}
	}
	stored.Sizes = idle
	// A figure that has become too low would rule its size out for ever, so it goes with the record of the removal.
	maps.DeleteFunc(stored.Offered, func(size string, _ corev1.ResourceList) bool {
		return !slices.ContainsFunc(stored.Removed, func(s pace.Step) bool { return s.Size == size })
	})
}

// inUse reports whether the size has nodes, or the same instance type does under a later capacity type.
// A spot size thus outlasts a shortage, and pods can return to it.
func (pl *pool) inUse(size *poolSize) bool {
	return slices.ContainsFunc(pl.sizes, func(other *poolSize) bool {
		return other.Name == size.Name && other.Choice >= size.Choice && other.has((*group).busy)
	})
}

// remove gives a size up, and records that.
func (pl *pool) remove(size *poolSize, reason string) {
	stored := pl.stored
	stored.Removed = append(stored.Removed, pace.Step{Time: pl.Now, Size: size.Key, Largest: pl.largest(nil)})
	size.kept, size.reason = false, reason
	delete(stored.Sizes, size.Key)
	if size.offered != nil {
		if stored.Offered == nil {
			stored.Offered = map[string]corev1.ResourceList{}
		}
		stored.Offered[size.Key] = size.offered
	}
}
