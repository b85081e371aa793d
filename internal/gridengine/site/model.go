package site

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/syntax"
)

// architectures has the compute capabilities of each family that a count may be named for.
var architectures = map[string]struct{ from, to float64 }{
	"kepler": {3, 3.7}, "maxwell": {5, 5.3}, "pascal": {6, 6.2}, "volta": {7, 7.2}, "turing": {7.5, 7.5},
	"ampere": {8, 8.7}, "ada": {8.9, 8.9}, "hopper": {9, 9}, "blackwell": {10, 12.1},
}

// IsArchitecture reports whether a word names one, such as hopper.
func IsArchitecture(word string) bool {
	_, found := architectures[word]
	return found
}

var modelWord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([kmpvahbl]\d{2,4}[a-z]?|[ptl]4|a2|g[hb]\d{2,3}|` +
		`(rtx|gtx)(pro|a)?\d{3,4}(ti|ada)?|[1-5]0[5-9]0(ti)?|titan(x|xp|v|rtx)?)$`)
})

func words(name string) []string {
	isSeparator := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	return strings.FieldsFunc(strings.ToLower(name), isSeparator)
}

// ModelInName returns the model or the architecture that a complex is named for, as v100 for
// coproc_v100; "" if there is none.
func ModelInName(name string) string {
	parts := words(strings.ReplaceAll(strings.ToLower(name), "gpu", "_"))
	for _, candidate := range runsOf(parts) {
		if _, isFamily := architectures[candidate]; isFamily || modelWord().MatchString(candidate) {
			return candidate
		}
	}
	return ""
}

// runsOf joins each run of neighbouring words, longest first: "rtx 2080 ti" has rtx2080ti and 2080ti.
func runsOf(words []string) (runs []string) {
	for length := min(len(words), 3); length > 0; length-- {
		for start := 0; start+length <= len(words); start++ {
			runs = append(runs, strings.Join(words[start:start+length], ""))
		}
	}
	return runs
}

// Covers reports whether the count is for cards of this kind. A count's Model is an
// architecture, an expression with wildcards, or a word of the card's name. Such a word also
// stands for itself with one more letter, as v100 does for V100S, unless that has its own count.
func (s Site) Covers(count Count, kind Kind) bool {
	if count.Model == "" {
		return true
	}
	if family, isFamily := architectures[count.Model]; isFamily {
		return family.from <= kind.Capability && kind.Capability <= family.to
	}
	if strings.ContainsAny(count.Model, "*?|[") {
		return syntax.MatchFold(count.Model, kind.Model)
	}
	model, runs := strings.Join(words(count.Model), ""), runsOf(words(kind.Model))
	if slices.Contains(runs, model) || strings.EqualFold(count.Model, kind.Model) {
		return true
	}
	return slices.ContainsFunc(runs, func(run string) bool {
		isVariant := len(run) == len(model)+1 && strings.HasPrefix(run, model) && run[len(model)] >= 'a'
		return isVariant && !slices.ContainsFunc(s.Counts, func(other Count) bool { return other.Model == run })
	})
}

// SoundsLikeGPUs reports whether the name of a complex, a queue or a parallel environment has
// a word for GPUs in it.
func SoundsLikeGPUs(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"gpu", "cuda", "nvidia", "coproc", "tesla", "quadro", "geforce", "accel"},
		func(word string) bool { return strings.Contains(name, word) })
}
