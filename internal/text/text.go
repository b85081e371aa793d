// Package text makes text from users, drivers and Grid Engine safe and short enough to print.
package text

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line replaces whatever could end a line or control a terminal with "?".
func Line(s string) string {
	plain := 0
	for plain < len(s) && ' ' <= s[plain] && s[plain] <= '~' {
		plain++
	}
	if plain == len(s) {
		return s
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, s)
}

// Lines is Line for each line of s.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i := range lines {
		lines[i] = Line(lines[i])
	}
	return strings.Join(lines, "\n")
}

// Cut returns s as a Line of at most width characters.
func Cut(s string, width int) string {
	s = Line(s[:min(len(s), utf8.UTFMax*(width+1))]) // enough bytes to tell whether s is too long
	if len(s) > width && utf8.RuneCountInString(s) > width {
		return string([]rune(s)[:width-1]) + "…"
	}
	return s
}

// Count returns "1 GPU" or "2 GPUs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some lists the first few names and counts the rest.
func Some(names []string) string {
	const shown = 8
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// Quote returns s as one word of a shell command.
func Quote(s string) string {
	special := func(r rune) bool {
		isPlain := unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("@+=:,./-_", r)
		return r > unicode.MaxASCII || !isPlain
	}
	if s != "" && !strings.ContainsFunc(s, special) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Distinct returns the names or numbers in order, each once.
func Distinct[T cmp.Ordered](names ...[]T) []T {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(names...))))
}

// Plural chooses the word that goes with a number, such as "is" or "are".
func Plural(n int, one, several string) string {
	if n == 1 {
		return one
	}
	return several
}

// Prefixed returns s after the prefix, or "" if s is empty.
func Prefixed(prefix, s string) string {
	if s == "" {
		return ""
	}
	return prefix + s
}
