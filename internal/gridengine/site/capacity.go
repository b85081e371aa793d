package site

import (
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/syntax"
)

// Capacity is a host's value of a consumable in complex_values.
type Capacity struct {
	// Set is false where the host has none.
	Set bool
	// Text is the value as qconf prints it.
	Text  string
	Count int
	// IDs are an RSMAP's, each once. How often each is repeated is not kept, since qconf
	// prints that wrongly where ids differ in it.
	IDs []string
}

// maxIDs bounds what a range of ids is spelled out to.
const maxIDs = 4096

// ParseCapacity reads "4", "4(0 0 1 1)" or "3(1-3)"; "" is no capacity.
func ParseCapacity(value string) Capacity {
	number, list, _ := strings.Cut(value, "(")
	count, _ := syntax.Number(number)
	c := Capacity{Set: value != "", Text: value, Count: int(min(count, 1<<31))}
	for _, item := range cluster.SplitList(strings.TrimSuffix(list, ")")) {
		for _, id := range spellOut(item) {
			if len(c.IDs) < maxIDs && !slices.Contains(c.IDs, id) {
				c.IDs = append(c.IDs, id)
			}
		}
	}
	return c
}

func spellOut(item string) (ids []string) {
	from, to, _ := strings.Cut(item, "-")
	first, firstError := strconv.Atoi(from)
	last, lastError := strconv.Atoi(to)
	if firstError != nil || lastError != nil || last < first {
		return []string{item}
	}
	for offset := range min(last-first, maxIDs) + 1 {
		ids = append(ids, strconv.Itoa(first+offset))
	}
	return ids
}

// Shared reports whether ids are repeated, which is how a site lets jobs share a card.
func (c Capacity) Shared() bool { return c.IDs != nil && c.Count > len(c.IDs) }

// Cards returns the number of cards that the capacity stands for.
func (c Capacity) Cards() int {
	if c.IDs != nil {
		return len(c.IDs)
	}
	return c.Count
}
