package policy

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gpusensor/internal/sys/yamlfile"
)

// People type "alice, bob" where YAML wants [alice, bob], so each item of a list of names may
// itself be a list. Groups and models can have blanks in their names; users and hosts cannot.

func isComma(r rune) bool { return r == ',' || r == ';' }

func isCommaOrBlank(r rune) bool { return isComma(r) || unicode.IsSpace(r) }

// splitNames keeps an empty list apart from a nil one: "users: []" admits nobody.
func splitNames(list *[]string, separates func(rune) bool) {
	if *list == nil {
		return
	}
	names := []string{}
	for _, item := range *list {
		for _, name := range strings.FieldsFunc(item, separates) {
			if name = strings.TrimSpace(name); name != "" {
				names = append(names, name)
			}
		}
	}
	*list = names
}

func (l *Limits) splitNames() {
	splitNames(&l.Users, isCommaOrBlank)
	splitNames(&l.Groups, isComma)
	splitNames(&l.Models, isComma)
}

func (p *Policy) splitNames() {
	splitNames(&p.BlockedUsers, isCommaOrBlank)
	splitNames(&p.Maintenance.Exempt, isCommaOrBlank)
	splitNames(&p.Defaults.SubmitHosts, isCommaOrBlank)
	p.Interactive.splitNames()
	for i := range p.Tiers {
		p.Tiers[i].splitNames()
	}
	for _, byName := range []map[string]Limits{p.Queues, p.Reservations} {
		for name, limits := range byName {
			limits.splitNames()
			byName[name] = limits
		}
	}
}

// checkNames fails for a name that nobody and nothing has, as it is typed.
func (p *Policy) checkNames(file *yamlfile.File) (failure error) {
	check := func(names []string, path ...string) {
		for _, name := range names {
			if problem := misspelling(name); problem != "" && failure == nil {
				failure = file.Errorf(append([]string{"policy"}, path...), "policy.%s: %.60q %s",
					strings.Join(path, "."), name, problem)
			}
		}
	}
	checkLimits := func(l Limits, path ...string) {
		check(l.Users, append(path, "users")...)
		check(l.Groups, append(path, "groups")...)
		check(l.Models, append(path, "models")...)
	}
	checkLimits(p.Interactive.Limits, "interactive")
	check(p.BlockedUsers, "blocked_users")
	check(p.Maintenance.Exempt, "maintenance", "exempt")
	for _, queue := range p.queues {
		checkLimits(queue.Limits, "queues", queue.name)
	}
	for i, tier := range p.Tiers {
		checkLimits(tier.Limits, "tiers", strconv.Itoa(i))
	}
	for _, id := range slices.Sorted(maps.Keys(p.Reservations)) {
		checkLimits(p.Reservations[id], "reservations", id)
	}
	return failure
}

func misspelling(name string) string {
	first, _ := utf8.DecodeRuneInString(name)
	isInvisible := func(r rune) bool { return !unicode.IsPrint(r) }
	switch {
	case unicode.Is(unicode.Pd, first):
		return "begins with a dash; an item of a list needs a plain - and a blank before its name"
	case strings.ContainsFunc(name, func(r rune) bool { return unicode.Is(unicode.Quotation_Mark, r) || r == '`' }):
		return "has quotes in it; leave them out, or type plain ones"
	case first == '@' || first == '%' || strings.ContainsAny(name, "*?[]{}|!"):
		return "is not one name; list each by itself, since wildcards and Grid Engine's access lists do not work here"
	case strings.ContainsFunc(name, isInvisible):
		return "has an invisible character in it; type it again"
	}
	return ""
}
