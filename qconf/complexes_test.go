package qconf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

func roundTrip(t rapid.TB, list ComplexList) {
	again, err := ParseComplexes(list.String())
	if diff := cmp.Diff(list, again, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Fatalf("written and read again: %v\n%s", err, diff)
	}
}

func TestListsSurviveWriting(t *testing.T) {
	word := rapid.StringMatching(`[a-zA-Z0-9][!-\[\]-~]{0,40}`)
	rapid.Check(t, func(t *rapid.T) {
		list := ComplexList{ExtraColumns: rapid.SliceOfN(word, 0, 4).Draw(t, "columns")}
		width := standardColumns + len(list.ExtraColumns)
		for _, f := range rapid.SliceOfN(rapid.SliceOfN(word, width, width), 0, 5).Draw(t, "rows") {
			relation := rapid.SampledFrom(relations).Draw(t, "relation")
			list.Rows = append(list.Rows, Complex{f[0], f[1], f[2], relation, f[4], f[5], f[6], f[7], f[8:]})
		}
		roundTrip(t, list)
	})
}

func readFixture(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// rowsOf returns the words of each line that is neither blank nor a comment.
func rowsOf(listing string) (rows [][]string) {
	for line := range strings.Lines(joinContinuedLines(listing)) {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' {
			rows = append(rows, words)
		}
	}
	return rows
}

// wantNothingLost matters because "qconf -Mc" deletes whatever the written list lacks.
func wantNothingLost(t *testing.T, listing string, list ComplexList) {
	t.Helper()
	if diff := cmp.Diff(rowsOf(listing), rowsOf(list.String())); diff != "" {
		t.Errorf("read and written again:\n%s", diff)
	}
}

func FuzzParseComplexes(f *testing.F) {
	f.Add(readFixture(f, "univa.txt"))
	f.Add(readFixture(f, "open-cluster-scheduler.txt"))
	f.Add("#name shortcut type relop requestable consumable default urgency aapre\nslots s INT <= YES YES 1 1000 YES\n")
	f.Add("arch a STRING == YES \\\n   NO NONE 0\r\n# end\n")
	f.Add("arch a STRING == YES NO NONE \\")
	f.Fuzz(func(t *testing.T, listing string) {
		if list, err := ParseComplexes(listing); err == nil {
			roundTrip(t, list)
			wantNothingLost(t, listing, list)
		}
	})
}

func TestListsOfOtherGridEngines(t *testing.T) {
	for _, c := range []struct {
		fixture      string
		extraColumns []string
		row          Complex
	}{
		{"univa.txt", []string{"aapre"}, Complex{"slots", "s", "INT", "<=", "YES", "YES", "1", "1000", []string{"YES"}}},
		{"open-cluster-scheduler.txt", nil, Complex{"cards", "crd", "RSMAP", "<=", "YES", "HOST", "0", "0", nil}},
	} {
		t.Run(c.fixture, func(t *testing.T) {
			listing := readFixture(t, c.fixture)
			list, err := ParseComplexes(listing)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.extraColumns, list.ExtraColumns, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("extra columns:\n%s", diff)
			}
			if row, _ := list.Find(c.row.Name); !cmp.Equal(c.row, row, cmpopts.EquateEmpty()) {
				t.Errorf("got the row %q, want %q", row, c.row)
			}
			wantNothingLost(t, listing, list)
		})
	}
}
