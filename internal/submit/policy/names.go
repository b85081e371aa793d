package policy

import (
	"strings"
	"unicode"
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
