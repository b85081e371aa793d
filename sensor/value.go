package sensor

import (
	"strconv"
	"strings"

	"gpusensor/gpu"
)

// maxText keeps every field well inside the unchecked 1000-byte buffers of sge_execd.
const maxText = 500

type form uint8

const (
	absent form = iota
	wholeForm
	tenthsForm
	textForm
)

// value is one load value. The zero value is absent and is left out of a report.
type value struct {
	form   form
	number uint64
	text   string
}

func number[N int | uint64](n N) value {
	return value{form: wholeForm, number: uint64(n)}.when(n >= 0)
}

func reading[N int | uint64](r gpu.Reading[N]) value { return number(r.Value).when(r.Known) }

func tenths(n int) value { return value{form: tenthsForm, number: uint64(n)}.when(n >= 0) }

func truth(holds bool) value {
	if holds {
		return number(1)
	}
	return number(0)
}

func words(text string) value {
	text = strings.TrimSpace(text)
	return value{form: textForm, text: text}.when(text != "")
}

func (v value) when(known bool) value {
	if !known {
		return value{}
	}
	return v
}

func (v value) appendTo(line []byte) []byte {
	switch v.form {
	case tenthsForm:
		return append(strconv.AppendUint(line, v.number/10, 10), '.', '0'+byte(v.number%10))
	case textForm:
		return appendText(line, v.text, "._-+/:")
	default:
		return strconv.AppendUint(line, v.number, 10)
	}
}

// appendText keeps letters, digits and the given punctuation. Any other byte could end a
// line, split a Grid Engine list or act as a pattern, and becomes an underscore.
func appendText(line []byte, text, punctuation string) []byte {
	for i := range min(len(text), maxText) {
		c := text[i]
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && strings.IndexByte(punctuation, c) < 0 {
			c = '_'
		}
		line = append(line, c)
	}
	return line
}
