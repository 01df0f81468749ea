package doctor

import "github.com/nodewake/nodewake/internal/accelerator"

func gpuGroups(c *check) {
	wanted, shut := c.wantedSlices(), shutOuts{}
	for _, g := range c.modelledGroups() {
		checkAcceleratorLabel(c, g, wanted)
		device := g.Device()
		if device == "" {
			continue
		}
		c.knowsNodesOf(g)
		checkTaint(c, g, device)
		if c.canRead(c.DaemonSets.Err) {
			checkDriver(c, g, device)
			checkPlugin(c, g, device, shut)
		}
		if device == accelerator.NvidiaGPU {
			c.canRead(c.Pods.Err)
			checkUnseenSlices(c, g, wanted)
		}
	}
	shut.report(c)
}
