package status

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodewake/nodewake/internal/text"
)

func (r *Report) writeHistory(b *strings.Builder) {
	if r.Period == nil {
		return
	}
	heading := "The last " + r.age(r.Period.From) + ": "
	known := filter(r.Groups, (*Group).hasHistory)
	if len(known) == 0 {
		text.Hang(b, "", heading+"no group has a history that could be read.")
		return
	}
	heading += r.Total.history()
	if len(known) < len(r.Groups) {
		heading += fmt.Sprintf(", in the %d of %d groups whose history could be read", len(known), len(r.Groups))
	}
	heading += "."
	if r.Period.Shortened {
		heading += " That is less than was asked for: AWS keeps only six weeks."
	}
	text.Hang(b, "", heading)

	t, shown := table{header: []string{"GROUP", "NODE-HOURS", "AT ZERO", "LAUNCHES", "FAILED"}}, r.historiesToShow()
	for _, s := range r.sections(shown) {
		t.paragraph("", s.title+": "+s.total.history())
		for _, g := range s.rows {
			r.addHistory(&t, g)
		}
	}
	if rest := slices.DeleteFunc(slices.Clone(r.Groups), shown.Has); len(rest) > 0 {
		t.paragraph("Not shown: ", text.Count(len(rest), "group")+", with "+totalsOf(rest).history()+". Use --pool NAME or --all.")
	}
	t.write(b)
}

func (t Totals) history() string {
	if t.FailedLaunches == 1 {
		return fmt.Sprintf("%.1f node-hours, 1 failed launch", t.NodeHours)
	}
	return fmt.Sprintf("%.1f node-hours, %d failed launches", t.NodeHours, t.FailedLaunches)
}

func (r *Report) addHistory(t *table, g *Group) {
	h := g.History
	if h == nil {
		t.row(g.Name, unknown, unknown, unknown, unknown)
		return
	}
	nodeHours, atZero := fmt.Sprintf("%.1f", h.NodeHours), fmt.Sprintf("%d%%", h.PercentAtZero)
	t.row(g.Name, nodeHours, atZero, strconv.Itoa(h.Launches), strconv.Itoa(h.FailedLaunches))
	if h.From.After(r.Period.From) {
		t.paragraph(noteIndent, "covers only "+r.age(h.From)+", the group's age")
	}
	if h.FailedLaunches > 0 {
		t.paragraph(noteIndent+"failed: ", tally(h.Failures))
	}
	if h.UncountedInstances > 0 {
		t.paragraph(noteIndent+"not counted: ", text.Count(h.UncountedInstances, "instance")+" with no recorded end")
	}
}
