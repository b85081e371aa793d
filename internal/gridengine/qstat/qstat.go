// Package qstat reads jobs and host values through qstat and qhost, which unlike qconf
// answer on submit hosts too.
//
// Their XML is not well-formed when a user's text holds control or Latin-1 bytes. But they
// never print a user's "<" as it is, so a tag can be found by a plain search.
package qstat

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"html"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"gpusensor/internal/gridengine/cell"
)

// Client runs the programs of a cell.
type Client struct {
	Env     cell.Env
	Timeout time.Duration
	// As, unless nil, is the user as whom root runs them.
	As *syscall.Credential
}

func (c Client) run(ctx context.Context, program string, args ...string) ([]byte, error) {
	path, err := c.Env.Installed(program)
	if err != nil {
		return nil, err
	}
	return c.Env.RunAs(ctx, c.As, c.Timeout, path, args...)
}

// element returns the first element called tag, or nil.
func element(document []byte, tag string) []byte {
	start := indexOfTag(document, "<", tag)
	if start < 0 {
		return nil
	}
	length := indexOfTag(document[start:], "</", tag)
	if length < 0 {
		return nil
	}
	return document[start : start+length+len("</>")+len(tag)]
}

// indexOfTag searches for the name and not for the opening, at which a search would have to stop every few bytes.
func indexOfTag(document []byte, opening, name string) int {
	for from := 0; ; {
		at := bytes.Index(document[from:], []byte(name+">"))
		if at < 0 {
			return -1
		} else if from += at; bytes.HasSuffix(document[:from], []byte(opening)) {
			return from - len(opening)
		}
		from++
	}
}

// blankIfIllegal replaces the characters that would make the XML decoder give up.
func blankIfIllegal(r rune) rune {
	if unicode.IsControl(r) || r == 0xfffe || r == 0xffff {
		return ' '
	}
	return r
}

// decode reads XML into target, which it leaves alone if document is nil.
func decode[T any](document []byte, target *T) error {
	if document == nil {
		return nil
	}
	decoder := xml.NewDecoder(bytes.NewReader(bytes.Map(blankIfIllegal, document)))
	decoder.Strict = false
	if err := decoder.Decode(target); err != nil {
		return fmt.Errorf("cannot read Grid Engine's XML: %w", err)
	}
	return nil
}

// parseTime reads a time in any of Grid Engine's forms: local, or seconds or microseconds since
// 1970. It returns the zero time for 0 and for anything else.
func parseTime(text string) time.Time {
	const firstInMicroseconds = 1e12
	switch number, _ := strconv.ParseInt(text, 10, 64); {
	case number >= firstInMicroseconds:
		return time.Unix(number/1e6, 0)
	case number > 0:
		return time.Unix(number, 0)
	}
	local, _ := time.ParseInLocation("2006-01-02T15:04:05", text, time.Local)
	return local.Truncate(time.Second)
}

// textOf returns the text of the first element called tag, or "".
func textOf(document []byte, tag string) string {
	whole := element(document, tag)
	if whole == nil {
		return ""
	}
	return unescaped(whole[len(tag)+len("<>") : len(whole)-len(tag)-len("</>")])
}

func unescaped(text []byte) string {
	return html.UnescapeString(strings.Map(blankIfIllegal, string(text)))
}

// numberOf is textOf for a whole number; 0 if there is none.
func numberOf(document []byte, tag string) int {
	number, _ := strconv.Atoi(textOf(document, tag))
	return number
}

// textsIn returns the text of each element called tag.
func textsIn(document []byte, tag string) (texts []string) {
	for _, rest := range bytes.Split(document, []byte("<"+tag+">"))[1:] {
		inner, _, _ := bytes.Cut(rest, []byte("<"))
		texts = append(texts, unescaped(inner))
	}
	return texts
}

func numbersIn(document []byte, tag string) (numbers []int) {
	for _, text := range textsIn(document, tag) {
		if number, err := strconv.Atoi(text); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
