package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodewake/nodewake/internal/text"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	// Error stops scaling or routing now.
	Error Severity = "error"
	// Warning costs money, will stop something later, or could not be checked.
	Warning Severity = "warning"
	// Info may well be as intended.
	Info Severity = "info"
)

func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Info}, s) }

// Finding is one thing that a check found.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	// Subject is the name of a group, a pool or an object.
	Subject string `json:"subject"`
	Message string `json:"message"`
	Fix     string `json:"fix"`

	fix fix
}

// Report is all the findings. It is never nil.
type Report []Finding

// Count counts the findings of one severity.
func (r Report) Count(severity Severity) int {
	count := 0
	for i := range r {
		if r[i].Severity == severity {
			count++
		}
	}
	return count
}

// Text renders the report for a terminal. A message that several checks give, such as a missing right, is shown once.
func (r Report) Text() string {
	if len(r) == 0 {
		return "The checks found nothing.\n"
	}
	type statement struct{ subject, message string }
	checksOf := map[statement][]string{}
	var distinct Report
	for _, f := range r {
		key := statement{f.Subject, f.Message}
		if checksOf[key] == nil {
			distinct = append(distinct, f)
		}
		checksOf[key] = append(checksOf[key], f.Check)
	}

	const indent = "         "
	var b strings.Builder
	for _, f := range distinct {
		heading := strings.Join(checksOf[statement{f.Subject, f.Message}], ", ") + ": " + f.Subject
		hang(&b, fmt.Sprintf("%-*s", len(indent), strings.ToUpper(string(f.Severity))), heading)
		hang(&b, indent, f.Message)
		hang(&b, indent+"Fix: ", f.fix.lead())
		if f.fix.command != nil {
			b.WriteString(f.fix.command.Wrap(indent + "  "))
		}
		b.WriteString("\n")
	}
	fmt.Fprintf(&b, "%s, %s, %d info.\n",
		text.Count(distinct.Count(Error), "error"), text.Count(distinct.Count(Warning), "warning"), distinct.Count(Info))
	return b.String()
}

// hang is text.Hang for paragraphs with words that are longer than a line, such as flags and tag keys.
// It breaks those after a comma or a slash where it can.
func hang(b *strings.Builder, lead, paragraph string) {
	room := text.Width - len(lead)
	var words []string
	for word := range strings.FieldsSeq(paragraph) {
		for len(word) > room {
			cut := cmp.Or(strings.LastIndexAny(word[:room], ",/")+1, len(strings.ToValidUTF8(word[:room], "")), room)
			words, word = append(words, word[:cut]), word[cut:]
		}
		words = append(words, word)
	}
	text.Hang(b, lead, strings.Join(words, " "))
}
