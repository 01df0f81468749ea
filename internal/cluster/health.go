package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// assessHealth fills in each group's health. Failed launches count only where the activities were read.
func (s *Snapshot) assessHealth() {
	plugins := nodemodel.NewPlugins(s.DaemonSets.Value)
	groups := make([]health.Group, len(s.Groups))
	for i, g := range s.Groups {
		groups[i] = health.Group{
			Group: g.Group, Activities: s.Activities[g.Name].Value, Discovery: g.Discovery, Device: g.Device(), StartTimeout: g.StartTimeout(),
		}
		// A node that offers its devices only through DRA never shows them as a resource.
		if device := g.Device(); device != "" && len(g.Nodes) > 0 && g.Modelled() && plugins.HasDRADriver(device) &&
			plugins.Check(g.Plan.Model, device).State != nodemodel.PluginRuns {
			groups[i].Device = ""
		}
	}
	for i, found := range (health.Cluster{Nodes: s.Instances, Autoscaler: &s.Autoscaler, Now: s.Now}).Assess(groups) {
		s.Groups[i].Health = found
	}
}

// StartTimeout is the longest among the group's pools.
func (g *Group) StartTimeout() time.Duration {
	if len(g.Pools) == 0 {
		return config.DefaultStartTimeout
	}
	return slices.MaxFunc(g.Pools, func(a, b *config.Pool) int { return cmp.Compare(a.StartLimit(), b.StartLimit()) }).StartLimit()
}
