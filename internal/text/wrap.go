// Package text lays out reports for an 80-column terminal.
package text

import (
	"fmt"
	"strings"
	"time"

	"github.com/mitchellh/go-wordwrap"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Width is the width of a report.
const Width = 80

// Hang writes a paragraph after a prefix such as "  fix: ", and indents its further lines to match.
func Hang(b *strings.Builder, prefix, paragraph string) {
	wrapped := wordwrap.WrapString(paragraph, uint(max(Width-len(prefix), Width/4)))
	b.WriteString(prefix + strings.ReplaceAll(wrapped, "\n", "\n"+strings.Repeat(" ", len(prefix))) + "\n")
}

// Count writes a number with its noun, whose plural must end in s.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Some joins the first few names, and counts the rest.
func Some(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Clause puts a message on one line and removes its full stop, so that it can be part of a sentence.
func Clause(message string) string {
	return strings.TrimSuffix(strings.Join(strings.Fields(message), " "), ".")
}

// Capitalize needs a clause that begins with a plain word, since a name must not get a capital letter.
func Capitalize(clause string) string {
	if clause == "" {
		return ""
	}
	return strings.ToUpper(clause[:1]) + clause[1:]
}

// Sentence makes a sentence of such a clause.
func Sentence(clause string) string { return Capitalize(clause) + "." }

// Age writes the time from then until now as kubectl does. It is never negative, since clocks differ.
func Age(then, now time.Time) string { return duration.HumanDuration(max(now.Sub(then), 0)) }
