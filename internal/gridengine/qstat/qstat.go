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
	"time"
	"unicode"

	"gpusensor/internal/gridengine/cell"
)

// Client runs the programs of a cell.
type Client struct {
	Env     cell.Env
	Timeout time.Duration
}

func (c Client) run(ctx context.Context, program string, args ...string) ([]byte, error) {
	path, err := c.Env.Installed(program)
	if err != nil {
		return nil, err
	}
	return c.Env.Run(ctx, c.Timeout, path, args...)
}

// element returns the first element called tag, or nil.
func element(document []byte, tag string) []byte {
	start := bytes.Index(document, []byte("<"+tag+">"))
	if start < 0 {
		return nil
	}
	end := []byte("</" + tag + ">")
	length := bytes.Index(document[start:], end)
	if length < 0 {
		return nil
	}
	return document[start : start+length+len(end)]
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
