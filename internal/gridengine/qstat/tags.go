package qstat

import (
	"bytes"
	"errors"
	"html"
	"iter"
)

// tag is an opening or closing tag, with the text that follows it.
type tag struct{ name, attributes, rest []byte }

// tags walks a document. The listings of a large cluster take encoding/xml ten times as long.
func tags(document []byte) iter.Seq[tag] {
	return func(yield func(tag) bool) {
		for part := range bytes.SplitSeq(document, []byte("<")) {
			inside, rest, closed := bytes.Cut(part, []byte(">"))
			name, attributes, _ := bytes.Cut(inside, []byte(" "))
			if closed && !yield(tag{name, attributes, rest}) {
				return
			}
		}
	}
}

func (t tag) text() string { return unescaped(t.rest) }

// attribute returns the value of one, or "".
func (t tag) attribute(name string) string {
	for rest := t.attributes; ; {
		key, quoted, _ := bytes.Cut(rest, []byte("="))
		if len(quoted) == 0 {
			return ""
		}
		var value []byte
		value, rest, _ = bytes.Cut(quoted[1:], quoted[:1])
		if string(bytes.TrimSpace(key)) == name {
			return html.UnescapeString(string(value))
		}
	}
}

// checkWhole fails for a document that does not end with its root's closing tag.
func checkWhole(document []byte, root string) error {
	if !bytes.HasSuffix(bytes.TrimSpace(document), []byte("</"+root+">")) {
		return errors.New("cannot read Grid Engine's XML: it does not end with </" + root + ">")
	}
	return nil
}
