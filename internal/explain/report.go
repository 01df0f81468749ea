package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
	"github.com/nodewake/nodewake/internal/verdict"
)

// Report is the output of explain.
type Report []Explanation

// Failed reports whether some pod is blocked, or could not be judged because its groups could not be read.
func (r Report) Failed() bool {
	return slices.ContainsFunc(r, func(x Explanation) bool {
		return x.Verdict.State == verdict.Blocked || x.Verdict.Reason == verdict.GroupsUnread
	})
}

// Text renders the report for a terminal.
func (r Report) Text() string {
	var b strings.Builder
	for i := range r {
		x := &r[i]
		if i > 0 {
			b.WriteString("\n")
		}
		b.WriteString(x.title() + "\n")
		x.writeVerdict(&b)
		if x.subject.unread != "" {
			continue
		}
		b.WriteString("\n")
		x.writeDetails(&b)
		x.writeRouting(&b)
		x.writeGroups(&b)
	}
	return b.String()
}

func (x *Explanation) writeVerdict(b *strings.Builder) {
	text.Hang(b, "  ", string(x.Verdict.State)+": "+x.Verdict.Message)
	if x.Verdict.Fix != "" {
		text.Hang(b, "  Fix: ", x.Verdict.Fix)
	}
}

func writeField(b *strings.Builder, label, value string) {
	text.Hang(b, fmt.Sprintf("  %-7s", label), value)
}

func (x *Explanation) writeRouting(b *strings.Builder) {
	if x.Pool == "" {
		writeField(b, "pool", "none: "+x.Reason)
	} else {
		writeField(b, "pool", x.Pool+", by "+x.Rule)
	}
	switch {
	case x.Outcome == routing.Audited:
		writeField(b, "", "audit mode: the pod is only annotated")
	case x.Outcome == routing.NotPinned:
		writeField(b, "", "not pinned: "+x.Reason)
	case x.Outcome == routing.Untouched && x.Pool != "":
		writeField(b, "", "left alone: "+x.Reason)
	}
	label := "adds"
	if x.subject.Live {
		label = "lacks"
	}
	for _, addition := range describe(&x.Adds) {
		writeField(b, label, addition)
		label = ""
	}
	if x.subject.Live && len(x.Adds.NodeSelector) > 0 {
		writeField(b, "", "(only a new pod can be given a selector)")
	}
	if x.Node != "" {
		writeField(b, "node", x.Node)
	}
}

func describe(adds *routing.Additions) []string {
	var lines []string
	if len(adds.NodeSelector) > 0 {
		lines = append(lines, "nodeSelector "+labels.Set(adds.NodeSelector).String())
	}
	if adds.Preference != nil {
		preferred := labels.Set{}
		for _, requirement := range adds.Preference.Preference.MatchExpressions {
			preferred[requirement.Key] = requirement.Values[0]
		}
		lines = append(lines, "preference for "+preferred.String())
	}
	for _, t := range adds.Tolerations {
		taint := corev1.Taint{Key: cmp.Or(t.Key, "*"), Value: t.Value, Effect: t.Effect}
		lines = append(lines, "toleration for "+strings.TrimSuffix(taint.ToString(), ":"))
	}
	return lines
}

func (x *Explanation) writeGroups(b *strings.Builder) {
	// Groups with the same answer share a row, and the most useful rows come first.
	var rows []verdict.Group
	names := map[verdict.Group][]string{}
	for _, group := range x.Groups {
		row := verdict.Group{Fits: group.Fits, Wakes: group.Wakes, Reason: group.Reason}
		if group.Cause == x.Verdict.Reason && (group.Fits && len(x.quoted) == 0 || slices.Contains(x.quoted, group.Name)) {
			row.Reason = "see above"
		}
		if names[row] == nil {
			rows = append(rows, row)
		}
		names[row] = append(names[row], group.Name)
	}
	answer := map[bool]string{true: "yes", false: "no"}
	slices.SortStableFunc(rows, func(a, b verdict.Group) int {
		return cmp.Or(cmp.Compare(answer[b.Fits], answer[a.Fits]), cmp.Compare(answer[b.Wakes], answer[a.Wakes]))
	})

	const columns = "  %-6s%-7s"
	if len(rows)+len(x.OtherNodes) > 0 {
		fmt.Fprintf(b, "\n"+columns+"GROUP\n", "FITS", "WAKES")
	}
	for _, row := range rows {
		text.Hang(b, fmt.Sprintf(columns, answer[row.Fits], answer[row.Wakes]), text.Some(names[row], 12))
		if row.Reason != "" {
			text.Hang(b, fmt.Sprintf(columns, "", "")+"  ", row.Reason)
		}
	}
	if len(x.OtherNodes) > 0 {
		text.Hang(b, fmt.Sprintf(columns, "yes", "-"), text.Some(x.OtherNodes, 6))
	}
}
