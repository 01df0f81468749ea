// Package doctor finds what keeps a cluster's node groups from scaling from or to zero.
// It gathers a snapshot once, and judges it with checks that do no I/O.
package doctor

import (
	"cmp"
	"slices"

	"github.com/nodewake/nodewake/internal/cluster"
)

// Judge runs the chosen checks. Findings are ordered by severity, check and subject.
func Judge(s *cluster.Snapshot, details *Details) Report {
	facts, report := newFacts(s, details), Report{}
	for _, each := range details.checks() {
		c := &check{facts: facts, name: each.name, unread: map[string]bool{}}
		each.run(c)
		slices.SortFunc(c.findings, func(a, b Finding) int {
			return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Message, b.Message))
		})
		report = append(report, c.findings...)
	}
	slices.SortStableFunc(report, func(a, b Finding) int { return cmp.Compare(a.Severity.rank(), b.Severity.rank()) })
	return report
}

// check collects the findings of one check.
type check struct {
	*facts

	name     string
	findings []Finding
	unread   map[string]bool
}

func (c *check) report(severity Severity, subject, message string, f fix) {
	c.findings = append(c.findings, Finding{Check: c.name, Severity: severity, Subject: subject, Message: message, Fix: f.String(), fix: f})
}

// reportOn reports on a group. For a group that the config excludes, the severity is only Info.
func (c *check) reportOn(g *group, severity Severity, message string, f fix) {
	if g.Plan.Excluded {
		severity = Info
	}
	c.report(severity, g.Name, message, f)
}
