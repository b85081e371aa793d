package promises

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

// wantAll fails for each of the release's facts that today's lack. New facts are welcome.
func wantAll(t *testing.T, released, today []string) {
	t.Helper()
	if len(released) == 0 {
		t.Fatal("there is nothing of the release to compare with")
	}
	for _, fact := range released {
		if !slices.Contains(today, fact) {
			t.Errorf("lost or changed: %s", fact)
		}
	}
}

// linesOf returns the lines of text with single blanks between their words. It leaves out
// comments, but not Prometheus' "# TYPE".
func linesOf(text string) (lines []string) {
	for line := range strings.Lines(text) {
		line = strings.Join(strings.Fields(line), " ")
		if line != "" && (line[0] != '#' || strings.HasPrefix(line, "# TYPE ")) {
			lines = append(lines, line)
		}
	}
	return lines
}

// cellsOf returns each field of a CSV with its place, so that a column can be added only at the end.
func cellsOf(t *testing.T, table string) (cells []string) {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(table)).ReadAll()
	must(t, err)
	for row, fields := range rows {
		for column, field := range fields {
			cells = append(cells, fmt.Sprintf("row %d, column %d: %s", row, column, field))
		}
	}
	return cells
}

// valuesOf returns each value of a YAML or JSON document with its path and type, such as
// ".gpus[0].index !!int 0".
func valuesOf(t *testing.T, document string) []string {
	t.Helper()
	var root yaml.Node
	must(t, yaml.Unmarshal([]byte(document), &root))
	if len(root.Content) == 0 {
		return nil
	}
	return valuesUnder("", root.Content[0])
}

func valuesUnder(path string, node *yaml.Node) (values []string) {
	switch node.Kind {
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			values = append(values, valuesUnder(path+"."+pair[0].Value, pair[1])...)
		}
	case yaml.SequenceNode:
		for i, item := range node.Content {
			values = append(values, valuesUnder(fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	default:
		values = append(values, path+" "+node.ShortTag()+" "+node.Value)
	}
	return values
}

// sentence matches a JSON value that is meant for people. Its key is promised, its words are not.
var sentence = regexp.MustCompile(`(\.(?:reason|note|error|refusal) !!str) .+`)

// wantPrinted compares today's output with the release's file of that name.
func wantPrinted(t *testing.T, name, today string) {
	t.Helper()
	factsOf := func(output string) []string {
		if strings.HasSuffix(name, ".csv") {
			return cellsOf(t, output)
		} else if !strings.HasSuffix(name, ".json") {
			return linesOf(output)
		}
		values := valuesOf(t, output)
		for i := range values {
			values[i] = sentence.ReplaceAllString(values[i], "$1")
		}
		return values
	}
	wantAll(t, factsOf(readFile(t, printed(name))), factsOf(today))
}
