package syntax

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for expression, want := range map[string]bool{
		"gpu.q": true, "gpu": false, "*": true, "g?u.*": true, "[fg]pu.q": true, "[!g]pu.q": false, "GPU*": false,
		"a|gpu.q": true, "!batch.q": true, "*.q&!gpu*": false, "(a|g*)&*q": true, "a|b&c": false,
		"[[:alpha:]]pu.q": true, "[![:alpha:]]pu.q": false, "[[:digit:]g]pu.q": true, "[[:upper:]]*": false,
		"[[=g=]]pu.q": true, "![[:punct:]]pu.q": true, "[]g]pu.q": true, "[g-]pu.q": true, `\gpu.q`: true,
		"g[:alpha:]u.q": true, "[:alpha:]pu.q": false,
		"(a": true, "a|": true, "[": true, strings.Repeat("(", 1<<20): true,
	} {
		if got := Match(expression, "gpu.q"); got != want {
			t.Errorf("%.20q: got %v", expression, got)
		}
	}
	if !MatchFold("*a100*", "GRID/A100") {
		t.Error("case or a slash stops a match")
	}
}
