package qconf

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpusensor/internal/hint"
)

// Complex is one row of "qconf -sc".
type Complex struct {
	Name, Shortcut, Type, Relation, Requestable, Consumable, Default, Urgency string
	// Extra holds the columns after urgency, which Univa and Altair Grid Engine have.
	Extra []string
}

// ComplexList is the whole output of "qconf -sc".
type ComplexList struct {
	// ExtraColumns names the columns after urgency.
	ExtraColumns []string
	Rows         []Complex
}

const standardColumns = 8

var relations = []string{"==", "!=", "<", "<=", ">", ">=", "EXCL"}

func (c Complex) columns() []string {
	columns := []string{c.Name, c.Shortcut, c.Type, c.Relation, c.Requestable, c.Consumable, c.Default, c.Urgency}
	return append(columns, c.Extra...)
}

// String returns the row with single blanks between its columns.
func (c Complex) String() string { return strings.Join(c.columns(), " ") }

// Find returns the row called name.
func (l ComplexList) Find(name string) (Complex, bool) {
	if i := slices.IndexFunc(l.Rows, func(c Complex) bool { return c.Name == name }); i >= 0 {
		return l.Rows[i], true
	}
	return Complex{}, false
}

// String returns the list as "qconf -Mc" takes it.
func (l ComplexList) String() string {
	header := Complex{
		"#name", "shortcut", "type", "relop", "requestable", "consumable", "default", "urgency", l.ExtraColumns,
	}
	widths := []int{32, 32, 9, 5, 11, 10, 7}
	var out strings.Builder
	for _, row := range append([]Complex{header}, l.Rows...) {
		columns := row.columns()
		for i, width := range widths {
			columns[i] = fmt.Sprintf("%-*s", width, columns[i])
		}
		out.WriteString(strings.Join(columns, " ") + "\n")
	}
	return out.String()
}

// ParseComplexes reads the output of "qconf -sc". Every row must be as wide as the header.
func ParseComplexes(listing string) (ComplexList, error) {
	var list ComplexList
	for number, line := range strings.Split(joinContinuedLines(listing), "\n") {
		words := strings.Fields(line)
		width := standardColumns + len(list.ExtraColumns)
		switch {
		case len(words) >= standardColumns && words[0] == "#name" && list.Rows == nil:
			list.ExtraColumns = words[standardColumns:]
		case len(words) == 0 || strings.HasPrefix(words[0], "#"):
			continue
		case len(words) != width || !looksLikeRow(words):
			return ComplexList{}, fmt.Errorf("line %d is not a complex of %d columns: %.100q", number+1, width, line)
		default:
			list.Rows = append(list.Rows, complexOf(words))
		}
	}
	return list, nil
}

// looksLikeRow tells a row from a message that has as many words, and from a row whose
// continuation is missing.
func looksLikeRow(words []string) bool {
	relation, last := words[3], words[len(words)-1]
	return slices.Contains(relations, relation) && !strings.HasSuffix(last, `\`)
}

func complexOf(words []string) Complex {
	return Complex{
		Name: words[0], Shortcut: words[1], Type: words[2], Relation: words[3], Requestable: words[4],
		Consumable: words[5], Default: words[6], Urgency: words[7], Extra: words[standardColumns:],
	}
}

// Complexes returns the cell's complexes. Since "qconf -Mc" replaces the whole list, output
// that may be incomplete is an error.
func (c Client) Complexes(ctx context.Context) (ComplexList, error) {
	const remedy = "check what qconf -sc prints; nothing is written until it can be read"
	listing, err := c.Run(ctx, "-sc")
	if err != nil {
		return ComplexList{}, err
	}
	list, err := ParseComplexes(listing)
	if err != nil {
		return ComplexList{}, hint.Errorf(remedy, "cannot read the output of qconf -sc: %w", err)
	}
	// Every cell has the complex slots.
	if _, ok := list.Find("slots"); !ok || !strings.HasSuffix(listing, "\n") {
		return ComplexList{}, hint.Errorf(remedy, "the output of qconf -sc is empty or cut short")
	}
	return list, nil
}

var continuation = regexp.MustCompile(`\\\r?\n[ \t]*`)

// joinContinuedLines undoes qconf's breaking of long lines with a backslash.
func joinContinuedLines(output string) string {
	if !strings.Contains(output, `\`) {
		return output
	}
	return continuation.ReplaceAllString(output, "")
}
