package doctor

import (
	"fmt"
	"strings"

	"github.com/nodewake/nodewake/internal/fit"
)

// isSlice reports whether a resource is a part of an NVIDIA GPU.
func isSlice(name string) bool {
	return strings.HasPrefix(name, "nvidia.com/mig-") || strings.HasPrefix(name, "nvidia.com/") && strings.HasSuffix(name, ".shared")
}

// sliceWish is a pending pod or a pool that wants slices which no node of its kind is known to offer.
type sliceWish struct {
	who, resource string
	suits         func(*fit.Node) bool
	severity      Severity
}

func (f *facts) wantedSlices() []sliceWish {
	var wishes []sliceWish
	for _, p := range f.pending {
		for name := range p.Pod.Requests {
			offers := func(n *fit.Node) bool { return !n.Allocatable.Name(name, "").IsZero() && p.Pod.Suits(n) }
			if isSlice(string(name)) && !f.anyEntry(offers) {
				wishes = append(wishes, sliceWish{"pod " + p.Name(), string(name), p.Pod.Suits, Error})
			}
		}
	}
	for i := range f.Config.Pools {
		pool := &f.Config.Pools[i]
		for _, match := range pool.Match {
			for _, glob := range match.Resources {
				if !isSlice(string(glob)) {
					continue
				}
				// A pool that lists slices beside whole GPUs is only being thorough.
				if admitted := admits(pool); !f.anyEntry(func(n *fit.Node) bool { return admitted(n) && offersMatch(pool, n) }) {
					wishes = append(wishes, sliceWish{"pool " + pool.Name, string(glob), admitted, Warning})
				}
			}
		}
	}
	return wishes
}

func unseenSlices(c *check, g *group, wishes []sliceWish) {
	var who, resources []string
	severity := Warning
	for _, wish := range wishes {
		if wish.suits(&g.Node) {
			who, resources = append(who, wish.who), append(resources, wish.resource)
			if wish.severity == Error {
				severity = Error
			}
		}
	}
	if len(who) == 0 {
		return
	}
	remedy := advise("Set up MIG or sharing for the group's nodes; the syncer then learns what they offer")
	if g.empty() {
		remedy = advise("If its nodes are set up for that, start one, and the syncer learns what it offers").
			run(c.onASG(g, "set-desired-capacity", "--desired-capacity", "1")...)
	}
	c.reportOn(g, severity, fmt.Sprintf("No node of the group has shown %s, so it does not wake for %s.", some(resources), some(who)), remedy)
}
