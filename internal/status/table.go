package status

import (
	"fmt"
	"strings"

	"github.com/nodewake/nodewake/internal/text"
)

// table has rows of cells with paragraphs between them, which text/tabwriter cannot align.
type table struct {
	header []string
	lines  []line
}

// line is a row if it has cells, and else a paragraph after a prefix.
type line struct {
	cells             []string
	prefix, paragraph string
}

const (
	rowIndent  = "  "
	noteIndent = "    "
	columnGap  = 2
)

func (t *table) row(cells ...string) { t.lines = append(t.lines, line{cells: cells}) }

func (t *table) paragraph(prefix, paragraph string) {
	t.lines = append(t.lines, line{prefix: prefix, paragraph: paragraph})
}

// write puts a name that is too long for the first column on a line of its own. It never cuts one: names often differ only at the end.
func (t *table) write(b *strings.Builder) {
	rows := [][]string{t.header}
	for _, l := range t.lines {
		if l.cells != nil {
			rows = append(rows, l.cells)
		}
	}
	widths, room := make([]int, len(t.header)), text.Width-len(rowIndent)
	for column := len(widths) - 1; column >= 0; column-- {
		for _, cells := range rows {
			if width := len(cells[column]); column > 0 || width <= room {
				widths[column] = max(widths[column], width)
			}
		}
		room -= widths[column] + columnGap
	}
	if len(rows) > 1 {
		writeRow(b, widths, t.header)
	}
	for _, l := range t.lines {
		if l.cells != nil {
			writeRow(b, widths, l.cells)
		} else {
			text.Hang(b, l.prefix, l.paragraph)
		}
	}
}

func writeRow(b *strings.Builder, widths []int, cells []string) {
	row := rowIndent
	for column, cell := range cells {
		if len(cell) > widths[column] {
			b.WriteString(rowIndent + cell + "\n")
			cell = ""
		}
		row += fmt.Sprintf("%-*s", widths[column]+columnGap, cell)
	}
	b.WriteString(strings.TrimRight(row, " ") + "\n")
}
