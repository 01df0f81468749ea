package tagsync

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/tagplan"
	"github.com/nodewake/nodewake/internal/text"
)

// Report is the output of a single pass.
type Report struct {
	Groups []GroupReport `json:"groups"`
	// Applied is false for a dry run, and in audit mode.
	Applied bool `json:"applied"`
	// LeftOut lists the groups and nodes that the pass did not look after.
	LeftOut []cluster.Omission `json:"leftOut,omitempty"`
}

// GroupReport is one group's part of a report.
type GroupReport struct {
	Name    string            `json:"name"`
	ASG     string            `json:"asg"`
	Set     map[string]string `json:"set"`
	Remove  []string          `json:"remove"`
	Skipped []tagplan.Skipped `json:"skipped"`
	Error   string            `json:"error"`
	// Withheld lists the tags that are left out because they would do harm.
	Withheld []tagplan.Withheld `json:"withheld,omitempty"`
	// Sources says where the value of each of nodewake's tags came from, changed or not.
	Sources map[string]nodemodel.Source `json:"sources,omitempty"`
	// Wakes lists the pending pods for which the changes would wake the group.
	Wakes []string `json:"wakes,omitempty"`

	plan *tagplan.Plan
}

// Report describes the result.
func (r *Result) Report() *Report {
	report := &Report{Groups: []GroupReport{}, Applied: r.Applied}
	for _, g := range r.Groups {
		plan := g.Plan
		group := GroupReport{
			Name: g.Name, ASG: g.ASGName(), Sources: plan.Sources, Wakes: g.WokenBySync(r.Snapshot.Waiting), plan: plan,
			Set: map[string]string{}, Remove: append([]string{}, plan.Remove...), Skipped: append([]tagplan.Skipped{}, plan.Skipped...),
		}
		group.Withheld = plan.Withheld
		maps.Copy(group.Set, plan.Set)
		if plan.Err != nil {
			group.Error = plan.Err.Error()
		}
		report.Groups = append(report.Groups, group)
	}
	return report
}

// Text renders the report as a diff.
func (r *Report) Text() string {
	var b strings.Builder
	changes, changed := 0, 0
	for i := range r.Groups {
		g := &r.Groups[i]
		g.write(&b)
		if n := g.plan.Changes(); n > 0 && (g.plan.Applied || !r.Applied) {
			changes, changed = changes+n, changed+1
		}
	}
	verb := "Would change"
	if r.Applied {
		verb = "Changed"
	}
	fmt.Fprintf(&b, "\n%s %s on %d of %s.\n", verb, text.Count(changes, "tag"), changed, text.Count(len(r.Groups), "group"))
	if changes > 0 {
		fmt.Fprintf(&b, "Keys are shown without their prefix, %s\n", autoscaler.TemplatePrefix)
	}
	for _, omission := range r.LeftOut {
		text.Hang(&b, "Note: ", omission.String())
	}
	return strings.TrimPrefix(b.String(), "\n")
}

func (g *GroupReport) write(b *strings.Builder) {
	short := func(tag string) string { return strings.TrimPrefix(tag, autoscaler.TemplatePrefix) }
	switch quiet := g.Error == "" && len(g.Set)+len(g.Remove)+len(g.Skipped) == 0; {
	case quiet && (g.ASG == "" || g.plan.Group.Deleting()):
		fmt.Fprintf(b, "%s: passed over, since %s\n", g.Name, g.plan.Group.Closed())
	case quiet:
		fmt.Fprintf(b, "%s: up to date\n", g.Name)
	default:
		fmt.Fprintf(b, "%s:\n", g.Name)
	}
	tags := g.plan.Group.Tags
	for _, tag := range g.Remove {
		if tagplan.IsBookkeeping(tag) {
			fmt.Fprintf(b, "  - %s\n", short(tag))
		} else {
			fmt.Fprintf(b, "  - %s = %s\n", short(tag), tags[tag])
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(g.Set)) {
		switch was, exists := tags[tag]; {
		case tag == tagplan.MarkerKey && len(g.Set) == 1:
			fmt.Fprintf(b, "  ~ %s, the record of which tags are nodewake's\n", tag)
		case tag == tagplan.RecordKey:
			fmt.Fprintf(b, "  ~ %s, what the group's nodes have shown\n", short(tag))
		case tagplan.IsBookkeeping(tag):
		case exists:
			fmt.Fprintf(b, "  ~ %s = %s (%s, was %s)\n", short(tag), g.Set[tag], g.Sources[tag], was)
		default:
			fmt.Fprintf(b, "  + %s = %s (%s)\n", short(tag), g.Set[tag], g.Sources[tag])
		}
	}
	for _, skipped := range g.Skipped {
		text.Hang(b, "  ! ", fmt.Sprintf("%s is skipped: %s", short(skipped.Key), skipped.Reason))
	}
	for _, withheld := range g.Withheld {
		text.Hang(b, "  ", fmt.Sprintf("%s is withheld: %s", short(withheld.Key), withheld.Message))
	}
	if len(g.Wakes) > 0 {
		text.Hang(b, "  would wake for: ", text.Some(g.Wakes, 20))
	}
	if g.Error != "" {
		text.Hang(b, "  error: ", g.Error)
	}
}
