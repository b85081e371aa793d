package attribute

import (
	"maps"
	"slices"
	"testing"
)

func TestFindingsSurviveAReport(t *testing.T) {
	one := Finding{"a-name", "GPU 0: \"Lüfter\", 100% + a_b /x\n", "a && b; c", false}
	for _, count := range []int{0, 1, 7, 200} {
		sent := slices.Repeat([]Finding{one}, count)
		for i := range sent {
			sent[i].IsNote = i%2 == 1
		}
		values := map[string]string{findingsPiece(2): "left:by:another/"}
		maps.Copy(values, valuesIn(newWriter("a").of(&Report{Findings: FindingsValues(sent)})))
		got, unlisted, found := ParseFindings(func(name string) string { return values[name] })
		if !found || !slices.Equal(got, sent[:count-unlisted]) || (unlisted > 0) != (count == 200) {
			t.Errorf("%d: got %+v and %d more", count, got, unlisted)
		}
	}
}
