package text

import (
	"strings"
	"unicode/utf8"
)

// TableWidth is the most characters in a line of a table.
const TableWidth = 100

// Color is an ANSI color; the zero Color is none.
type Color string

// The colors in use.
const (
	Red    Color = "31"
	Yellow Color = "33"
)

type row struct {
	cells []string
	color Color
}

// Table is a header and rows. Whatever the cells hold, they are printed as plain text,
// one line to a row.
type Table struct {
	rows []row
	// Pattern is the header of a column whose cells are pasted into requests. One that is cut
	// ends in "*", so that it still matches.
	Pattern string
}

// NewTable returns a table with that header.
func NewTable(header ...string) *Table {
	t := &Table{}
	t.Add(header...)
	return t
}

// Add adds a row of at most as many cells as the header has.
func (t *Table) Add(cells ...string) { t.AddIn("", cells...) }

// AddIn adds a row in a color.
func (t *Table) AddIn(color Color, cells ...string) { t.rows = append(t.rows, row{cells, color}) }

// gap is the number of blanks between columns.
const gap = 2

// columnWidths narrows the widest columns until the table fits in TableWidth.
func (t *Table) columnWidths() []int {
	widths := make([]int, len(t.rows[0].cells))
	for _, r := range t.rows {
		for i, cell := range r.cells {
			widths[i] = max(widths[i], min(utf8.RuneCountInString(cell), TableWidth), 1)
		}
	}
	for {
		total, widest := -gap, 0
		for i, width := range widths {
			total += width + gap
			if width >= widths[widest] {
				widest = i
			}
		}
		if total <= TableWidth {
			return widths
		}
		widths[widest]--
	}
}

// String returns the table. Where it would be too wide, the widest columns are cut.
func (t *Table) String() string {
	widths := t.columnWidths()
	var out strings.Builder
	for _, r := range t.rows {
		line := ""
		for i, cell := range r.cells {
			cell = Cut(cell, widths[i])
			if t.Pattern != "" && t.rows[0].cells[i] == t.Pattern {
				cell = strings.Replace(cell, "…", "*", 1)
			}
			line += cell + strings.Repeat(" ", widths[i]+gap-utf8.RuneCountInString(cell))
		}
		out.WriteString(r.color.Paint(strings.TrimRight(line, " ")) + "\n")
	}
	return out.String()
}

// Paint returns s in the color.
func (c Color) Paint(s string) string {
	if c == "" {
		return s
	}
	return "\x1b[" + string(c) + "m" + s + "\x1b[0m"
}
