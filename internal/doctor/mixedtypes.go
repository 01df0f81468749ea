package doctor

import (
	"fmt"
	"maps"
	"strings"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/text"
)

func mixedInstanceTypes(c *check) {
	for _, g := range c.modelledGroups() {
		first := g.Type()
		if first == nil {
			c.reportOn(g, Info, "The group picks instance types by their attributes, so its nodes may differ in size.",
				advise("Give its vCPU count and memory one value each, or list the types"))
			continue
		}
		var unequal []string
		for _, t := range g.Types[1:] {
			if !sameSize(first, t) {
				unequal = append(unequal, describeType(t))
			}
		}
		if len(unequal) > 0 {
			c.reportOn(g, Warning,
				fmt.Sprintf("The autoscaler takes every node to be %s, but the group also launches %s.", describeType(first), text.Some(unequal, 3)),
				advise("Replace the group with one for each size. Types of equal size may share a group"))
		}
	}
}

// sameSize allows for generations whose memory differs slightly, such as c4 and c5.
func sameSize(a, b *cloud.InstanceType) bool {
	closeInMemory := 10*min(a.MemoryMiB, b.MemoryMiB) >= 9*max(a.MemoryMiB, b.MemoryMiB)
	return a.VCPUs == b.VCPUs && closeInMemory && a.Architecture == b.Architecture && maps.Equal(a.Accelerators, b.Accelerators)
}

func describeType(t *cloud.InstanceType) string {
	parts := []string{text.Count(int(t.VCPUs), "vCPU"), fmt.Sprintf("%g GiB", float64(t.MemoryMiB)/1024)}
	for _, vendor := range accelerator.Vendors {
		if count := t.Accelerators[vendor.Device]; count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, vendor.Device))
		}
	}
	if t.Architecture == "arm64" {
		parts = append(parts, t.Architecture)
	}
	return fmt.Sprintf("%s (%s)", t.Name, strings.Join(parts, ", "))
}
