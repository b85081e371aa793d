package qconf

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"gpusensor/internal/testing/captured"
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
			list.Rows = append(list.Rows, Complex{f[0], f[1], f[2], rapid.SampledFrom(relations).Draw(t, "relation"), f[4], f[5], f[6], f[7], f[8:]})
		}
		roundTrip(t, list)
	})
}

func FuzzParseComplexes(f *testing.F) {
	f.Add("#name shortcut type relop requestable consumable default urgency aapre\nslots s INT <= YES YES 1 1000 YES\n")
	f.Add("arch a STRING == YES \\\n   NO NONE 0\r\n# end\n")
	f.Add("arch a STRING == YES NO NONE \\")
	f.Fuzz(func(t *testing.T, listing string) {
		if list, err := ParseComplexes(listing); err == nil {
			roundTrip(t, list)
		}
	})
}

func TestOtherFlavoursKeepEveryRow(t *testing.T) {
	for _, name := range []string{"univa-8.3-complexes.txt", "ocs-9.1.4/qconf-sc.txt"} {
		listing := captured.Read(t, name)
		list, err := ParseComplexes(listing)
		if err != nil {
			t.Fatal(err)
		}
		rows := func(text string) (words []string) {
			for line := range strings.Lines(text) {
				if line[0] != '#' {
					words = append(words, strings.Fields(line)...)
				}
			}
			return words
		}
		if diff := cmp.Diff(rows(listing), rows(list.String())); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
