package health

import (
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
)

// FailureMemory is how long a failed launch rules out its group, and others that need the same thing.
const FailureMemory = 3 * time.Minute

// groupLaunch is a launch with the group that made it.
type groupLaunch struct {
	*Launch

	group *cloud.Group
}

// shortages holds the recent launches of all groups.
type shortages struct {
	failures, successes []groupLaunch
}

func (s *shortages) add(g *cloud.Group, launches, standing []Launch, now time.Time) {
	for i := range standing {
		if now.Sub(standing[i].End) < FailureMemory {
			s.failures = append(s.failures, groupLaunch{&standing[i], g})
		}
	}
	for i := range launches {
		if launches[i].Succeeded && now.Sub(launches[i].Start) < FailureMemory {
			s.successes = append(s.successes, groupLaunch{&launches[i], g})
		}
	}
}

// dropCleared forgets the failures after which another group got what was short, and puts the newest first.
func (s *shortages) dropCleared() {
	s.failures = slices.DeleteFunc(s.failures, func(f groupLaunch) bool {
		return slices.ContainsFunc(s.successes, func(success groupLaunch) bool { return success.follows(f.Launch) && success.disproves(f) })
	})
	slices.SortStableFunc(s.failures, func(a, b groupLaunch) int { return b.End.Compare(a.End) })
}

func (l groupLaunch) disproves(f groupLaunch) bool {
	switch f.Reason {
	case NoCapacity:
		return f.lacksCapacityFor(l.group, l.zone())
	case QuotaExceeded:
		return f.exceedsQuotaFor(l.group)
	case SubnetFull:
		return l.Subnet != "" && l.Subnet == f.Subnet
	default:
		return false
	}
}

// ruleOut returns the failures that leave the group no way to launch: one for each reason, and its own before another group's.
func (s *shortages) ruleOut(g *cloud.Group) []Problem {
	zones := fit.ZoneNames(g.Zones)
	var problems []Problem
	add := func(f *groupLaunch) {
		if f != nil {
			problems = append(problems, f.problem(f.group.Name))
		}
	}
	add(s.find(g, func(f groupLaunch) bool { return f.exceedsQuotaFor(g) }))
	// AWS tries a group's zones and subnets in turn, so each must have failed.
	add(s.findForAll(g, zones, func(f groupLaunch, zone string) bool { return f.lacksCapacityFor(g, zone) }))
	add(s.findForAll(g, strings.Split(aws.ToString(g.ASG.VPCZoneIdentifier), ","), func(f groupLaunch, subnet string) bool {
		return f.Reason == SubnetFull && (f.Subnet == "" && f.group == g || f.Subnet != "" && f.Subnet == subnet)
	}))
	add(s.find(g, func(f groupLaunch) bool { return f.Reason == LaunchFailed && f.group == g }))
	return problems
}

func (s *shortages) find(g *cloud.Group, applies func(groupLaunch) bool) (found *groupLaunch) {
	for i, f := range s.failures {
		if (found == nil || f.group == g && found.group != g) && applies(f) {
			found = &s.failures[i]
		}
	}
	return found
}

// findForAll returns the newest failure that applies, if there is one for every place.
func (s *shortages) findForAll(g *cloud.Group, places []string, applies func(f groupLaunch, place string) bool) (newest *groupLaunch) {
	for _, place := range places {
		found := s.find(g, func(f groupLaunch) bool { return applies(f, place) })
		if found == nil {
			return nil
		}
		if newest == nil || found.End.After(newest.End) {
			newest = found
		}
	}
	return newest
}

// zone is empty if the launch may have tried any of several zones.
func (l groupLaunch) zone() string {
	if len(l.group.Zones) == 1 {
		return l.group.Zones[0].Name
	}
	return l.Zone
}

// lacksCapacityFor reports whether the launch shows that the zone has none of the group's types to give.
func (l groupLaunch) lacksCapacityFor(g *cloud.Group, zone string) bool {
	if l.Reason != NoCapacity {
		return false
	}
	if l.group == g {
		return l.zone() == "" || l.zone() == zone
	}
	untried := func(t *cloud.InstanceType) bool {
		return !slices.ContainsFunc(l.group.Types, func(tried *cloud.InstanceType) bool { return tried.Name == t.Name })
	}
	return zone != "" && l.zone() == zone && l.group.CapacityType() == g.CapacityType() &&
		len(g.Types) > 0 && !slices.ContainsFunc(g.Types, untried)
}

// exceedsQuotaFor reports whether each of the group's types is under the same quota, and too large for what is left of it.
func (l groupLaunch) exceedsQuotaFor(g *cloud.Group) bool {
	failed := l.group.Type()
	switch {
	case l.Reason != QuotaExceeded:
		return false
	case l.group == g:
		return true
	case failed == nil || len(g.Types) == 0:
		return false
	}
	quota, tooLarge := cloud.QuotaOf(failed.Name, l.group.CapacityType()), failed.VCPUs
	if limit, named := l.quotaLimit(); named {
		tooLarge = min(tooLarge, limit+1)
	}
	return !slices.ContainsFunc(g.Types, func(t *cloud.InstanceType) bool {
		return t.VCPUs < tooLarge || cloud.QuotaOf(t.Name, g.CapacityType()) != quota
	})
}
