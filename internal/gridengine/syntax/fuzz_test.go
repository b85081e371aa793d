package syntax

import (
	"math"
	"regexp"
	"strings"
	"testing"
)

// The spellings of numbers, as C's strtod and strtol read them.
const (
	decimalForm = `([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?`
	hexForm     = `0x[0-9a-f]*\.?[0-9a-f]*(p[+-]?[0-9]+)?`
	numberForm  = `(infinity|[+-]?(` + decimalForm + `|` + hexForm + `)[kmgt]?)`
	clockPart   = `(\.|` + decimalForm + `)?`
)

// Number and Seconds accept only Grid Engine's spellings and return only sane values. Size
// writes what Number reads back, to within its two decimals.
func FuzzNumbersSizesAndTimes(f *testing.F) {
	for _, seed := range []string{
		"1.5G", "0x10k", "010", "+0x1", "0b1", "1e30T", "1e308", "-0", "Infinity", "12:00:00", "1e30::", ":1p4:", "-0.0",
	} {
		f.Add(seed)
	}
	isNumber := regexp.MustCompile(`(?i)^` + numberForm + `$`).MatchString
	clock := clockPart + `:` + clockPart + `:` + clockPart
	isTime := regexp.MustCompile(`(?i)^(` + numberForm + `|` + clock + `)$`).MatchString
	f.Fuzz(func(t *testing.T, text string) {
		isSane := func(n float64) bool {
			return n >= 0 && !math.Signbit(n) && math.IsInf(n, 1) == strings.EqualFold(text, "infinity")
		}
		if seconds, err := Seconds(text); err == nil && (!isTime(text) || !isSane(seconds)) {
			t.Errorf("Seconds(%q) = %v", text, seconds)
		}
		n, err := Number(text)
		if err != nil {
			return
		}
		if !isNumber(text) || !isSane(n) {
			t.Errorf("Number(%q) = %v", text, n)
		}
		if back, err := Number(Size(n)); err != nil || math.Abs(back-n) > max(n, 1)/199 {
			t.Errorf("%v was written as %s and read as %v, %v", n, Size(n), back, err)
		}
	})
}

// globMatches is a second implementation of * and ?, to compare Match with.
func globMatches(glob, name string) bool {
	wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
	return regexp.MustCompile("^" + wildcards.Replace(regexp.QuoteMeta(glob)) + "$").MatchString(name)
}

// Wildcards match as a regular expression would, and the operators follow Boolean logic.
func FuzzExpressions(f *testing.F) {
	f.Add("a*", "?b/*", "*.q", "ab/c.q")
	f.Add("a*|!(b&c)", "[", "", "abc")
	isGlob := regexp.MustCompile(`^[\w.*?/@-]{1,50}$`).MatchString
	isName := regexp.MustCompile(`^[\w./@-]*$`).MatchString
	f.Fuzz(func(t *testing.T, x, y, z, name string) {
		if !strings.ContainsAny(x, "()") && !Match("("+x+")", name) && !Match("!("+x+")", name) {
			t.Errorf("neither %q nor its negation matches %q", x, name)
		}
		if unclosed := strings.Repeat("(", strings.Count(x, ")")+1) + x; !Match(unclosed, name) {
			t.Errorf("%q is malformed, so it must match %q", unclosed, name)
		}
		if !isGlob(x) || !isGlob(y) || !isGlob(z) || !isName(name) {
			return
		}
		a, b, c := globMatches(x, name), globMatches(y, name), globMatches(z, name)
		for expression, want := range map[string]bool{
			x:                                     a,
			"!" + x + "&" + y:                     !a && b,
			x + "|" + y + "&" + z:                 a || b && c,
			x + " & " + y + " | " + z:             a && b || c,
			"!(" + x + "|!" + y + ")&(" + z + ")": !a && b && c,
		} {
			if got := Match(expression, name); got != want {
				t.Errorf("Match(%q, %q) = %v", expression, name, got)
			}
		}
	})
}
