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

// sliceRequest is a pending pod or a pool that wants slices which no node of its kind is known to offer.
type sliceRequest struct {
	who, resource string
	suits         func(*fit.Node) bool
	severity      Severity
}

func (f *facts) wantedSlices() []sliceRequest {
	var requests []sliceRequest
	for _, p := range f.pending {
		for name := range p.Requests {
			offers := func(n *fit.Node) bool { return !n.Allocatable.Name(name, "").IsZero() && p.Suits(n) }
			if isSlice(string(name)) && !f.anyEntry(offers) {
				requests = append(requests, sliceRequest{"pod " + p.Name(), string(name), p.Suits, Error})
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
				// A pool that lists slices beside whole GPUs may never be used for slices.
				if admitted := acceptsPodsOf(pool); !f.anyEntry(func(n *fit.Node) bool { return admitted(n) && offersMatch(pool, n) }) {
					requests = append(requests, sliceRequest{"pool " + pool.Name, string(glob), admitted, Warning})
				}
			}
		}
	}
	return requests
}

func checkUnseenSlices(c *check, g *group, requests []sliceRequest) {
	var who, resources []string
	severity := Warning
	for _, request := range requests {
		if request.suits(&g.Node) {
			who, resources = append(who, request.who), append(resources, request.resource)
			if request.severity == Error {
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
	message := fmt.Sprintf("No node of the group has shown %s, so it does not wake for %s.", listNames(resources), listNames(who))
	c.reportOn(g, severity, message, remedy)
}
