package attribute

import (
	"strconv"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/text"
)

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

// tenths is a value with one decimal: 86 is written as 8.6.
func tenths(n int) value { return value{form: tenthsForm, number: uint64(n)}.when(n >= 0) }

func boolean(holds bool) value {
	if holds {
		return number(1)
	}
	return number(0)
}

func textValue(s string) value {
	s = strings.TrimSpace(s)
	return value{form: textForm, text: s}.when(s != "")
}

// when returns v if it is known, and else the absent value.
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
		return text.AppendValue(line, v.text)
	default:
		return strconv.AppendUint(line, v.number, 10)
	}
}

// withFurtherDecimal returns the same number in another spelling. Text stays as it is.
func (v value) withFurtherDecimal() value {
	switch v.form {
	case wholeForm:
		return textValue(string(v.appendTo(nil)) + ".0")
	case tenthsForm:
		return textValue(string(v.appendTo(nil)) + "0")
	}
	return v
}
