package doctor

import "github.com/nodewake/nodewake/internal/accelerator"

func gpuGroups(c *check) {
	wanted := c.wantedSlices()
	for _, g := range c.modelledGroups() {
		judgeAcceleratorLabel(c, g, wanted)
		device := g.Device()
		if device == "" {
			continue
		}
		c.knowsNodesOf(g)
		judgeTaint(c, g, device)
		if c.has(c.DaemonSets.Err) {
			judgePlugin(c, g, device)
		}
		if device == accelerator.NvidiaGPU {
			c.has(c.Pods.Err)
			unseenSlices(c, g, wanted)
		}
	}
}

// guessed reports whether the group's kubelet may have labels and taints that no node has shown yet.
func (g *group) guessed() bool { return g.CustomKubelet() && !g.sampled() }
