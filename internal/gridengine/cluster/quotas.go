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
	return ParseQuotas(out), err
}

// ParseQuotas reads the output of "qconf -srqs".
func ParseQuotas(output string) (sets []QuotaSet) {
	for _, object := range parseObjects(output, "{") {
		set := QuotaSet{
			Name: object.Get("name"), Description: object.Get("description"),
			Enabled: strings.EqualFold(object.Get("enabled"), "true"),
		}
		for _, entry := range object {
			if entry.Name == "limit" {
				set.Rules = append(set.Rules, entry.Value)
			}
		}
		sets = append(sets, set)
	}
	return sets
}

// QuotaFilters say which jobs a rule counts. Each is nil where the rule has none, and its items keep any ! and braces.
// The tags are those of qquota.
type QuotaFilters struct {
	Users        []string `xml:"users"`
	Projects     []string `xml:"projects"`
	Environments []string `xml:"pes"`
	Queues       []string `xml:"queues"`
	Hosts        []string `xml:"hosts"`
}

// QuotaRule is one rule of a set.
type QuotaRule struct {
	// Name is SET/NAME, or SET/NUMBER for a rule without a name, as qquota has it.
	Name string
	QuotaFilters
	// Limits are by the name of the complex. Each is an amount or a formula.
	Limits Object
}

// ParsedRules reads the Rules.
func (q QuotaSet) ParsedRules() []QuotaRule {
	rules := make([]QuotaRule, len(q.Rules))
	for i, line := range q.Rules {
		rule := &rules[i]
		rule.Name = q.Name + "/" + strconv.Itoa(i+1)
		filters := map[string]*[]string{
			"users": &rule.Users, "projects": &rule.Projects, "pes": &rule.Environments,
			"queues": &rule.Queues, "hosts": &rule.Hosts,
		}
		for words := strings.Fields(line); len(words) >= 2 && rule.Limits == nil; words = words[2:] {
			switch key := words[0]; {
			case key == "name":
				rule.Name = q.Name + "/" + words[1]
			case key == "to":
				rule.Limits = ParseAssignments(strings.Join(words[1:], ""))
			case filters[key] != nil:
				*filters[key] = strings.Split(words[1], ",")
			}
		}
	}
	return rules
}

// FilterNames returns what a filter's items name, whether they include or exclude it.
func FilterNames(filter []string) (names []string) {
	for _, item := range filter {
		names = append(names, strings.Trim(item, "{}!"))
	}
	return names
}

// Names reports whether a rule limits the complex, or has it in a formula.
func (q QuotaSet) Names(complexName string) bool {
	names := func(rule QuotaRule) bool { return Mentions(rule.Limits.Assignments(), complexName) }
	return slices.ContainsFunc(q.ParsedRules(), names)
}

// Mentions reports whether a list or a formula has the name as a word of its own.
func Mentions(value, name string) bool {
	return strings.Contains(value, name) &&
		slices.Contains(strings.FieldsFunc(value, func(r rune) bool {
			return strings.ContainsRune(" \t\n,=$*+/[]()'\"", r)
		}), name)
}

// Equal reports whether two sets have the same name and the same effect.
func (q QuotaSet) Equal(other QuotaSet) bool {
	return q.Name == other.Name && q.Enabled == other.Enabled && slices.Equal(q.Rules, other.Rules)
}

// String returns the set as qconf reads it from a file.
func (q QuotaSet) String() string {
	entries := Object{
		{"name", q.Name}, {"description", q.Description}, {"enabled", strings.ToUpper(strconv.FormatBool(q.Enabled))},
	}
	for _, rule := range q.Rules {
		entries = append(entries, Entry{"limit", rule})
	}
	return "{\n" + entries.String() + "}\n"
}
