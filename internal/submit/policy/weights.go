package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// Weights say what an hour on a card is charged as. A key names models as that of a count does.
type Weights map[string]Number

// Of returns a model's weight: that of the longest key that names it, or else 1.
func (w Weights) Of(model string) float64 {
	if key := w.keyFor(model); key != "" {
		return float64(w[key])
	}
	return 1
}

func (w Weights) keyFor(model string) string {
	kind := site.Kind{Model: string(text.AppendValue(nil, model))} // as cuda.model spells it
	byLongest := func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(w), byLongest) {
		if key == "*" || model != "" && (site.Site{}).Covers(site.Count{Model: strings.ToLower(key)}, kind) {
			return key
		}
	}
	return ""
}

// Unused returns the keys that give none of the models its weight.
func (w Weights) Unused(models []string) []string {
	used := list.Map(models, w.keyFor)
	return list.Where(slices.Sorted(maps.Keys(w)), func(key string) bool { return !slices.Contains(used, key) })
}

func (w Weights) unusable() (path []string, problem string) {
	for _, key := range slices.Sorted(maps.Keys(w)) {
		if site.IsArchitecture(strings.ToLower(key)) {
			return []string{"weights", key}, "usage records have no architecture; name its models, such as h100"
		} else if key == other {
			return []string{"weights", key}, "write '*' for the models that are not listed"
		}
	}
	return nil, ""
}

// Number is a weight, a number of hours or of shares.
type Number float64

// UnmarshalText reads one from 0 to a billion.
func (n *Number) UnmarshalText(text []byte) error {
	number, err := strconv.ParseFloat(string(text), 64)
	if valid := number >= 0 && number <= 1e9; err != nil || !valid {
		return fmt.Errorf("%.40q is not a number such as 0.5 or 2000, without a unit or commas", text)
	}
	*n = Number(number)
	return nil
}

// MarshalText is the inverse of UnmarshalText.
func (n Number) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(n), 'g', -1, 64), nil
}
