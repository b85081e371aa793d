// Package syntax reads and writes values as Grid Engine spells them: numbers, sizes, times,
// and expressions of wildcards joined by ! & | and parentheses.
package syntax

import (
	"cmp"
	"path"
	"regexp"
	"strings"
)

// maxDepth limits nesting, so that a user's expression cannot overflow the stack.
const maxDepth = 32

// Match reports whether name matches the expression. An expression that is malformed, or has a
// rare form of bracket such as [[=a=]], matches everything, so that it cannot get around a rule.
func Match(expression, name string) bool {
	if !strings.ContainsAny(expression, `*?[\!&|() `) {
		return expression == name
	}
	expression = strings.ReplaceAll(expression, " ", "")
	p := parser{rest: hideSlashes(expression), name: hideSlashes(name)}
	matches := p.or(0)
	return matches || p.malformed || p.rest != ""
}

// bracket finds a bracket of fnmatch. A class such as [:alpha:] has its meaning only inside one.
var bracket = regexp.MustCompile(`\[(\[:\w+:\]|[^\]])*\]`)

var classes = strings.NewReplacer(
	"[:alpha:]", "a-zA-Z", "[:lower:]", "a-z", "[:upper:]", "A-Z",
	"[:digit:]", "0-9", "[:alnum:]", "a-zA-Z0-9", "[:xdigit:]", "0-9a-fA-F")

// forPathMatch spells a bracket of fnmatch as path.Match does.
func forPathMatch(bracket string) string {
	if members, negated := strings.CutPrefix(bracket, "[!"); negated {
		return "[^" + classes.Replace(members)
	}
	return "[" + classes.Replace(bracket[1:])
}

// rareBracket finds a bracket inside a bracket, which only fnmatch gives a meaning.
var rareBracket = regexp.MustCompile(`\[[^\]]*\[`)

// hideSlashes lets a wildcard of path.Match cover a slash, as Grid Engine's wildcards do.
func hideSlashes(s string) string { return strings.ReplaceAll(s, "/", "\x00") }

// MatchFold is Match without regard to case.
func MatchFold(expression, name string) bool {
	return Match(strings.ToLower(expression), strings.ToLower(name))
}

// parser matches name against an expression while it reads it; rest is the unread part.
type parser struct {
	rest, name string
	malformed  bool
}

func (p *parser) take(operator string) (taken bool) {
	p.rest, taken = strings.CutPrefix(p.rest, operator)
	return taken
}

func (p *parser) or(depth int) bool {
	matches := p.and(depth)
	for p.take("|") {
		matches = p.and(depth) || matches
	}
	return matches
}

func (p *parser) and(depth int) bool {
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
		matches := p.or(depth + 1)
		if !p.take(")") {
			p.malformed = true
		}
		return matches
	}
	return p.wildcard()
}

func (p *parser) wildcard() bool {
	length := strings.IndexAny(p.rest, "&|()")
	if length < 0 {
		length = len(p.rest)
	}
	pattern := p.rest[:length]
	p.rest = p.rest[length:]
	hasBracket := strings.Contains(pattern, "[") // few have, and regular expressions are slow
	if hasBracket {
		pattern = bracket.ReplaceAllStringFunc(pattern, forPathMatch)
	}
	matches, err := path.Match(pattern, p.name)
	if err != nil || pattern == "" || strings.Contains(pattern, `\`) || hasBracket && rareBracket.MatchString(pattern) {
		p.malformed = true
	}
	return matches
}

// MatchQueue reports whether an item of -q stands for the queue, or for some of its instances.
func MatchQueue(item, queue string) bool {
	expression, _, _ := strings.Cut(item, "@")
	return item != "" && Match(cmp.Or(expression, "*"), queue)
}
