package attribute

import (
	"slices"

	"gpusensor/internal/text"
)

// writer turns one report after another into text.
//
// execd sends qmaster only what differs from the last report that qmaster has acknowledged in time. So while qmaster
// is slow, a value that comes and goes again stays there for ever, and one that goes and comes again stays away.
// A value that changes is always sent. So the writer changes those that come and go: one with a placeholder has that
// in the report after its last, and a number without one gets a further decimal in the report in which it returns.
type writer struct {
	hostField string
	block     []byte
	// lines are those of the report at hand, and last those of the one before.
	lines, last []line
	// gone has the values that went without a placeholder.
	gone map[valueName]bool
}

func newWriter(host string) *writer {
	return &writer{hostField: string(text.AppendName(nil, host)) + ":", gone: map[valueName]bool{}}
}

// of returns the text from "begin" to "end". It is valid until the next call.
func (w *writer) of(r *Report) []byte {
	w.last, w.lines = w.lines, r.appendLines(w.last[:0])
	lines := w.lines
	if r.ToExecd && w.anyCameOrWent() {
		lines = w.changedLines()
	}
	w.block = append(w.block[:0], "begin\n"...)
	for i := range lines {
		if l := &lines[i]; l.value.form != absent {
			w.block = append(append(append(append(w.block, w.hostField...), l.prefix...), l.name...), ':')
			w.block = append(l.value.appendTo(w.block), '\n')
		}
	}
	w.block = append(w.block, "end\n"...)
	return w.block
}

func (w *writer) anyCameOrWent() bool {
	return !slices.EqualFunc(w.last, w.lines, func(a, b line) bool {
		return a.valueName == b.valueName && a.value.form == b.value.form
	})
}

// changedLines returns the lines with their decimals and placeholders. Where both reports have a line for
// a value that has gone, the later one has its placeholder.
func (w *writer) changedLines() (lines []line) {
	byName := map[valueName]line{}
	for _, l := range w.lines {
		if byName[l.valueName] = l; l.value.form != absent && w.gone[l.valueName] {
			l.value = l.value.withFurtherDecimal()
			delete(w.gone, l.valueName)
		}
		lines = append(lines, l)
	}
	for _, old := range w.last {
		l, isListed := byName[old.valueName]
		if !isListed {
			l.placeholder = old.placeholder
		}
		switch hasGone := old.value.form != absent && l.value.form == absent; {
		case hasGone && l.placeholder.form == absent:
			w.gone[old.valueName] = true
		case hasGone && l.placeholder != old.value: // else it has been sent already, as in the first reports
			lines = append(lines, line{valueName: old.valueName, value: l.placeholder})
		}
	}
	return lines
}
