package attribute

import (
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/text"
)

// writer turns one report after another into lines.
//
// execd sends qmaster only what differs from the last report that qmaster has acknowledged in time. So while qmaster
// is slow, a value that comes and goes again stays there for ever, and one that goes and comes again stays away.
// A value that changes is always sent. So one that comes and goes by design has a harmless placeholder in the report
// after its last, and any other is spelled differently in the report in which it returns.
type writer struct {
	hostField string
	block     []byte
	report    *Report
	// serial numbers the reports to execd from 1, and lastIn has that of the last one with each value.
	serial int
	lastIn map[valueName]int
}

// valueName is in two parts: "host:" with any CardPrefix, and the rest.
type valueName struct{ start, name string }

// placeholder is read as no value.
const placeholder = "NONE"

// passingRows are those of a host that come and go by design, as all of OfUse do.
var passingRows = []Row[Host]{Profiles, UsageLag, BadJobSettings}

func newWriter(host string) *writer {
	return &writer{hostField: string(text.AppendName(nil, host)) + ":", lastIn: map[valueName]int{}}
}

// of returns the lines from "begin" to "end". They are valid until the next call.
func (w *writer) of(r *Report) []byte {
	if w.report, w.block = r, append(w.block[:0], "begin\n"...); r.ToExecd {
		w.serial++
	}
	for _, row := range OfHost {
		if slices.ContainsFunc(passingRows, func(passing Row[Host]) bool { return passing.Name == row.Name }) {
			addPassingRow(w, w.hostField, row, &r.Host)
		} else {
			w.add(valueName{w.hostField, row.Name}, row.read(&r.Host))
		}
	}
	for n := range r.Snapshot.Devices {
		w.addCard(n)
	}
	w.addOthers()
	for _, piece := range r.Findings {
		w.add(valueName{w.hostField, piece.Name}, textValue(piece.Value))
	}
	w.block = append(w.block, "end\n"...)
	return w.block
}

func (w *writer) addCard(n int) {
	r, start := w.report, w.hostField+CardPrefix(n)
	device := &r.Snapshot.Devices[n]
	if device.Lost.Code != 0 {
		// Old readings of a lost GPU are left out, so that no request matches them.
		device = &gpu.Device{Properties: gpu.Properties{UUID: device.UUID}, State: gpu.State{Lost: device.Lost}}
	}
	for _, rows := range r.Groups.Rows() {
		for i := range rows {
			w.add(valueName{start, rows[i].Name}, rows[i].read(device))
		}
	}
	if r.Groups.NoLive {
		return
	}
	use := new(Use)
	if n < len(r.Uses) {
		use = &r.Uses[n]
	}
	for _, row := range OfUse {
		addPassingRow(w, start, row, use)
	}
}

func (w *writer) addOthers() {
	nameOf := func(n Number) valueName { return valueName{w.hostField, string(text.AppendName(nil, n.Name))} }
	for _, other := range w.report.Others {
		w.add(nameOf(other), number(other.Value))
	}
	for _, count := range w.report.Unlimiting {
		if name := nameOf(count); w.hasJustGone(name) {
			w.write(name, number(count.Value), "")
		}
	}
}

// add writes a value, if it is not absent.
func (w *writer) add(name valueName, v value) {
	if v.form == absent {
		return
	}
	padding := ""
	if last := w.lastIn[name]; 0 < last && last < w.serial-1 {
		padding = v.padding()
	}
	w.lastIn[name] = w.serial
	w.write(name, v, padding)
}

func addPassingRow[Subject any](w *writer, start string, row Row[Subject], subject *Subject) {
	switch name, v := (valueName{start, row.Name}), row.read(subject); {
	case v.form != absent:
		w.lastIn[name] = w.serial
		w.write(name, v, "")
	case !w.report.First && !w.hasJustGone(name):
	case row.Type == "RESTRING":
		w.write(name, textValue(placeholder), "")
	default:
		w.write(name, number(0), "")
	}
}

// hasJustGone reports whether the last report had the value, and this one has not so far.
func (w *writer) hasJustGone(name valueName) bool {
	last := w.lastIn[name]
	return 0 < last && last == w.serial-1
}

func (w *writer) write(name valueName, v value, padding string) {
	w.block = append(append(append(w.block, name.start...), name.name...), ':')
	w.block = append(append(v.appendTo(w.block), padding...), '\n')
}
