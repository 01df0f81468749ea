package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/text"
)

// readLaunchLimits reads what makes a launch fail before any was tried. A group that has instances is known to be within its quota.
func readLaunchLimits(ctx context.Context, source *cluster.Source, s *cluster.Snapshot, d *Details) {
	if source.AWS.Err != nil {
		return
	}
	var typeNames []string
	quotas := map[cloud.Quota]bool{}
	for _, g := range s.Groups {
		if !g.IsOpen() {
			continue
		}
		for _, t := range g.Types {
			typeNames = append(typeNames, t.Name)
			if len(g.ASG.Instances) == 0 {
				quotas[cloud.QuotaOf(t.Name, g.CapacityType())] = true
			}
		}
	}
	clients := source.AWS.Value.Clients
	d.Offerings = cluster.ReadOf(clients.ZonesOffering(ctx, typeNames))
	d.VCPULimits = cluster.ReadEach(maps.Keys(quotas), func(quota cloud.Quota) (*int64, error) { return clients.VCPULimit(ctx, quota) })
}

func checkLaunchLimits(c *check) {
	offeringsKnown := c.canRead(c.Offerings.Err) && c.Offerings.Value != nil
	for _, g := range c.modelledGroups() {
		if !g.IsOpen() || len(g.Types) == 0 {
			continue
		}
		if offeringsKnown {
			checkOfferings(c, g)
		}
		if g.empty() {
			checkQuota(c, g)
		}
	}
	noteUnreadQuotas(c)
}

func checkOfferings(c *check, g *group) {
	var typeNames, offeredIn, lacking []string
	for _, t := range g.Types {
		typeNames, offeredIn = append(typeNames, t.Name), append(offeredIn, c.Offerings.Value[t.Name]...)
	}
	for _, zone := range g.Zones {
		if !slices.Contains(offeredIn, zone.Name) {
			lacking = append(lacking, zone.Name)
		}
	}
	if len(lacking) == 0 {
		return
	}
	severity, effect := Warning, "so launches there fail"
	if len(lacking) == len(g.Zones) && g.empty() {
		severity, effect = Error, "so the group cannot launch a node"
	}
	remedy := advise("Replace the group with one of another type")
	if len(offeredIn) > 0 {
		slices.Sort(offeredIn)
		remedy = advise("Replace the group with one whose subnets are in %s", strings.Join(slices.Compact(offeredIn), " or "))
	}
	c.reportOn(g, severity, fmt.Sprintf("EC2 does not offer %s in %s, %s.", listNames(typeNames), listNames(lacking), effect), remedy)
}

// checkQuota reports a group for which no type fits under its quota, even if nothing else runs.
func checkQuota(c *check, g *group) {
	limitOf := func(t *cloud.InstanceType) *int64 { return c.VCPULimits[cloud.QuotaOf(t.Name, g.CapacityType())].Value }
	if slices.ContainsFunc(g.Types, func(t *cloud.InstanceType) bool { return limitOf(t) == nil || t.VCPUs <= *limitOf(t) }) {
		return
	}
	t := g.Type()
	quota := cloud.QuotaOf(t.Name, g.CapacityType())
	message := fmt.Sprintf("The account's quota for %s instances is %s, and one %s has %d, so the group cannot launch a node.",
		quota.Name, text.Count(int(*limitOf(t)), "vCPU"), t.Name, t.VCPUs)
	c.reportOn(g, Error, message, c.quotaFix(quota, t.VCPUs*int64(aws.ToInt32(g.ASG.MaxSize))))
}

// quotaFix asks for a quota of so many vCPUs. With 0, the right number is not known.
func (c *check) quotaFix(quota cloud.Quota, vCPUs int64) fix {
	which := []string{"--service-code", "ec2", "--quota-code", quota.Code}
	switch {
	case quota.Code == "":
		return advise("Ask AWS to raise the vCPU quota for %s instances", quota.Name)
	case vCPUs == 0:
		return advise("Ask AWS to raise the vCPU quota for %s instances. This shows it", quota.Name).
			run(c.aws(append([]string{"service-quotas", "get-service-quota"}, which...)...)...)
	default:
		request := slices.Concat([]string{"service-quotas", "request-service-quota-increase"}, which, flag("--desired-value", fmt.Sprint(vCPUs)))
		return advise("Ask AWS to raise it. This asks for enough to fill the group").run(c.aws(request...)...)
	}
}

// noteUnreadQuotas gives one note and no warning, because the right to read quotas is optional.
func noteUnreadQuotas(c *check) {
	for _, quota := range slices.SortedFunc(maps.Keys(c.VCPULimits), func(a, b cloud.Quota) int { return cmp.Compare(a.Name, b.Name) }) {
		if err := c.VCPULimits[quota].Err; err != nil {
			c.report(Info, c.clusterSubject(), fmt.Sprintf("The vCPU quotas were not checked, which is optional: %v.", err), c.accessFix(err))
			return
		}
	}
}
