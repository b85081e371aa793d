package cluster

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cell"
)

// QuotaSet is a resource quota set.
type QuotaSet struct {
	Name, Description string
	Enabled           bool
	// Rules are what follows the word "limit", as in "users {*} to gpu=4".
	Rules []string
}

// Quotas reads all resource quota sets.
func (c Client) Quotas(ctx context.Context) ([]QuotaSet, error) {
	out, err := c.Run(ctx, "-srqs")
	if f, ok := errors.AsType[*cell.Failure](err); ok && strings.Contains(f.Message, "No resource quota set") {
		return nil, nil
	}
	return parseQuotas(out), err
}

func parseQuotas(output string) (sets []QuotaSet) {
	for _, object := range parseObjects(output, "{") {
		set := QuotaSet{Name: object.Get("name"), Description: object.Get("description"), Enabled: strings.EqualFold(object.Get("enabled"), "true")}
		for _, entry := range object {
			if entry.Name == "limit" {
				set.Rules = append(set.Rules, entry.Value)
			}
		}
		sets = append(sets, set)
	}
	return sets
}

// Names reports whether a rule limits the complex, or has it in a formula.
func (q QuotaSet) Names(complexName string) bool {
	return slices.ContainsFunc(q.Rules, func(rule string) bool {
		_, limits, _ := strings.Cut(" "+rule, " to ")
		return Mentions(limits, complexName)
	})
}

// Mentions reports whether a list or a formula has the name as a word of its own.
func Mentions(value, name string) bool {
	return strings.Contains(value, name) &&
		slices.Contains(strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t\n,=$*+/[]()'\"", r) }), name)
}

// Equal reports whether two sets have the same name and the same effect.
func (q QuotaSet) Equal(other QuotaSet) bool {
	return q.Name == other.Name && q.Enabled == other.Enabled && slices.Equal(q.Rules, other.Rules)
}

// String returns the set as qconf reads it from a file.
func (q QuotaSet) String() string {
	entries := Object{{"name", q.Name}, {"description", q.Description}, {"enabled", strings.ToUpper(strconv.FormatBool(q.Enabled))}}
	for _, rule := range q.Rules {
		entries = append(entries, Entry{"limit", rule})
	}
	return "{\n" + entries.String() + "}\n"
}
