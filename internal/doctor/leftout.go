package doctor

import (
	"context"

	"github.com/nodewake/nodewake/internal/cluster"
)

func readSkippedGroups(ctx context.Context, source *cluster.Source, s *cluster.Snapshot, d *Details) {
	d.SkippedGroups = source.SkippedGroups(ctx, s.Config)
}

// leftOut says which groups and nodes the other checks do not cover.
func leftOut(c *check) {
	c.canRead(c.NodeGroups.Err, c.Nodes.Err)
	for _, omission := range c.LeftOut(c.SkippedGroups) {
		severity := Info
		if omission.Kind == cluster.SelfManaged && len(omission.Names) > 0 && len(c.groups) == 0 && c.NodeGroups.Err == nil {
			severity, omission.Message = Warning, omission.Message+". The cluster has no other group, so no group was checked"
		}
		c.report(severity, c.clusterSubject(), omission.Message+".", advise("%s", omission.Fix))
	}
}
