// Package table lays out aligned tables for a terminal.
package table

import (
	"strings"
	"unicode/utf8"

	"gpusensor/internal/text"
)

// Width is the most columns that a line takes.
const Width = 100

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

// Table is a header and rows. Whatever the cells hold, it is shown as plain text.
type Table struct{ rows []row }

// New returns a table with that header.
func New(header ...string) *Table {
	t := &Table{}
	t.Add(header...)
	return t
}

// Add adds a row of at most as many cells as the header has.
func (t *Table) Add(cells ...string) { t.AddIn("", cells...) }

// AddIn adds a row in a color.
func (t *Table) AddIn(color Color, cells ...string) { t.rows = append(t.rows, row{cells, color}) }

// String returns the table. Where it would be too wide, the widest columns are cut.
func (t *Table) String() string {
	const gap = 2
	widths := make([]int, len(t.rows[0].cells))
	for _, r := range t.rows {
		for i, cell := range r.cells {
			widths[i] = max(widths[i], min(utf8.RuneCountInString(cell), Width), 1)
		}
	}
	for {
		total, widest := -gap, 0
		for i, width := range widths {
			if total += width + gap; width >= widths[widest] {
				widest = i
			}
		}
		if total <= Width {
			break
		}
		widths[widest]--
	}
	var out strings.Builder
	for _, r := range t.rows {
		line := ""
		for i, cell := range r.cells {
			cell = text.Cut(cell, widths[i])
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
