// Package syntax reads and writes values as Grid Engine spells them: numbers, sizes, times,
// and expressions of wildcards joined by ! & | and parentheses.
package syntax

import (
	"path"
	"strings"
)

const maxDepth = 32

// Match reports whether name matches the expression. A malformed expression matches
// everything, so that it cannot get around a rule; Grid Engine refuses it afterwards.
func Match(expression, name string) bool {
	if !strings.ContainsAny(expression, `*?[\!&|() `) {
		return expression == name
	}
	// In a path a wildcard would stop at a slash.
	unslash := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	p := parser{rest: unslash(strings.ReplaceAll(expression, " ", "")), name: unslash(name)}
	return p.either(0) || p.malformed || p.rest != ""
}

// MatchFold is Match without regard to case.
func MatchFold(expression, name string) bool {
	return Match(strings.ToLower(expression), strings.ToLower(name))
}

type parser struct {
	rest, name string
	malformed  bool
}

func (p *parser) take(operator string) (taken bool) {
	p.rest, taken = strings.CutPrefix(p.rest, operator)
	return taken
}

func (p *parser) either(depth int) bool {
	matches := p.both(depth)
	for p.take("|") {
		matches = p.both(depth) || matches
	}
	return matches
}

func (p *parser) both(depth int) bool {
	matches := p.term(depth)
	for p.take("&") {
		matches = p.term(depth) && matches
	}
	return matches
}

func (p *parser) term(depth int) bool {
	switch {
	case depth > maxDepth:
		p.malformed = true
		return false
	case p.take("!"):
		return !p.term(depth + 1)
	case p.take("("):
		matches := p.either(depth + 1)
		p.malformed = !p.take(")") || p.malformed
		return matches
	}
	length := strings.IndexAny(p.rest, "&|()")
	if length < 0 {
		length = len(p.rest)
	}
	matches, err := path.Match(strings.ReplaceAll(p.rest[:length], "[!", "[^"), p.name)
	p.rest, p.malformed = p.rest[length:], p.malformed || err != nil || length == 0
	return matches
}
