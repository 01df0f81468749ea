package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodewake/nodewake/internal/autoscaler"
)

func checkFlags(c *check, a *autoscaler.Deployment) {
	minor := c.minorOf(a)
	report := func(severity Severity, message, change string) {
		c.report(severity, a.Name, message, c.editAutoscaler(a, change))
	}
	if provider := a.Flags.Last("cloud-provider"); provider != "" && provider != "aws" && !strings.Contains(provider, "$") {
		report(Warning, "With --cloud-provider="+provider+" the autoscaler does not read Auto Scaling groups.", "Set --cloud-provider=aws")
	}
	if !a.Flags.Enabled("scale-down-enabled", true) {
		report(Error, "With --scale-down-enabled=false no group goes back to zero.", "Remove the flag")
	}
	if !a.Flags.Enabled("scale-up-from-zero", true) {
		report(Warning, "With --scale-up-from-zero=false the autoscaler does nothing while the cluster has no ready node.", "Remove the flag")
	}
	if limit, _ := strconv.Atoi(a.Flags.Last("max-nodes-total")); limit > 0 && c.canRead(c.Nodes.Err) && len(c.Nodes.Value) >= limit {
		report(Error, fmt.Sprintf("The cluster has reached --max-nodes-total=%d, so no group wakes.", limit), "Raise the limit")
	}
	if a.Flags.NeedsLiveNode(minor) && slices.ContainsFunc(c.modelled, canRestAtZero) {
		report(Error, "With --enable-csi-node-aware-scheduling the autoscaler needs a CSINode for each group, and has none for an "+
			"empty group on AWS. Such a group does not wake.", "Remove the flag")
	}
	if minor >= autoscaler.DRAAlwaysOnSince && !a.Flags.Enabled(autoscaler.DRAFlag, true) {
		report(Error, "From version 1.35 the autoscaler does not start with --"+autoscaler.DRAFlag+"=false.", "Remove the flag")
	}
	usesDRA := func(g *group) bool { return g.Device() != "" && c.onlyThroughDRA(g, g.Device()) }
	if !a.Flags.SeesDeviceClaims(minor) && slices.ContainsFunc(c.modelled, usesDRA) {
		change := "Add --" + autoscaler.DRAFlag + "=true"
		if minor < autoscaler.DRASince {
			change = "Upgrade the cluster and the autoscaler"
		}
		report(Warning, "The autoscaler ignores claims for DRA devices, so it adds no node when all devices are in use.", change)
	}
}

func canRestAtZero(g *group) bool { return g.minSize() == 0 && g.scales() }

// minorOf is the Deployment's minor version. Where that is unknown it is the cluster's, or else 0.
func (f *facts) minorOf(a *autoscaler.Deployment) uint { return cmp.Or(a.Minor, f.clusterMinor()) }
