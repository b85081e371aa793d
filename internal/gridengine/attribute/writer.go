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
// A value that changes is always sent. So text, and a number that comes and goes by design, has a placeholder in the
// report after its last. Any other number gets a further decimal in the report in which it returns.
type writer struct {
	hostField string
	block     []byte
	report    *Report
	// serial numbers the reports to execd from 1, and lastIn has that of the last one with each value.
	// For any other reader it stays 0, so that no value seems to go or return.
	serial int
	lastIn map[valueName]int
	// owed are the placeholders for the values of the last report, and next those for this one's.
	owed, next []line
}

// valueName is in two parts: "host:" with any CardPrefix, and the rest.
type valueName struct{ start, name string }

type line struct {
	valueName
	value
}

// noText is the placeholder of all text.
const noText = "NONE"

// IsPlaceholder reports whether a value of this name and text stands for none.
func IsPlaceholder(name, text string) bool { return text == noText && IsOurs(name) }

// passingRows are those of a host that come and go, as all of OfUse do. Their numbers have the placeholder 0.
var passingRows = []Row[Host]{Profiles, UsageLag, BadJobSettings}

func newWriter(host string) *writer {
	return &writer{hostField: string(text.AppendName(nil, host)) + ":", lastIn: map[valueName]int{}}
}

// of returns the lines from "begin" to "end". They are valid until the next call.
func (w *writer) of(r *Report) []byte {
	if w.report, w.block = r, append(w.block[:0], "begin\n"...); r.ToExecd {
		w.serial++
	}
	w.addHost()
	groups := r.Groups.Rows()
	for n := range r.Snapshot.Devices {
		w.addCard(n, groups)
	}
	w.addOthers()
	for _, piece := range r.Findings {
		w.add(valueName{w.hostField, piece.Name}, textValue(piece.Value), value{})
	}
	for _, l := range w.owed {
		if w.lastIn[l.valueName] != w.serial {
			w.write(l, "")
		}
	}
	w.owed, w.next = w.next, w.owed[:0]
	w.block = append(w.block, "end\n"...)
	return w.block
}

func (w *writer) addHost() {
	for _, row := range OfHost {
		if slices.ContainsFunc(passingRows, func(passing Row[Host]) bool { return passing.Name == row.Name }) {
			addPassingRow(w, w.hostField, row, &w.report.Host)
		} else {
			w.add(valueName{w.hostField, row.Name}, row.read(&w.report.Host), value{})
		}
	}
	if w.report.ByModel { // the model counts as written, since even its placeholder would hide the queues' models
		w.lastIn[valueName{w.hostField, Model.Name}] = w.serial
	}
}

func (w *writer) addCard(n int, groups [][]Row[gpu.Device]) {
	r, start := w.report, w.hostField+CardPrefix(n)
	device := &r.Snapshot.Devices[n]
	if device.Lost.Code != 0 {
		// Old readings of a lost GPU are left out, so that no request matches them.
		device = &gpu.Device{Properties: gpu.Properties{UUID: device.UUID}, State: gpu.State{Lost: device.Lost}}
	}
	for _, rows := range groups {
		for i := range rows {
			w.add(valueName{start, rows[i].Name}, rows[i].read(device), value{})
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
	// A job that ends leaves no placeholder, since one that qmaster kept would stop uninstall from removing its complex.
	// Readers go by the jobs that run.
	if r.Snapshot.Fault.Code == 0 { // else it may only be that the grants cannot be read
		w.lastIn[valueName{start, CardJobs.Name}] = w.serial
	}
}

func (w *writer) addOthers() {
	nameOf := func(n Number) valueName { return valueName{w.hostField, string(text.AppendName(nil, n.Name))} }
	for _, other := range w.report.Others {
		w.add(nameOf(other), number(other.Value), value{})
	}
	for _, count := range w.report.Placeholders {
		if last := w.lastIn[nameOf(count)]; 0 < last && last == w.serial-1 {
			w.write(line{nameOf(count), number(count.Value)}, "")
		}
	}
}

func addPassingRow[Subject any](w *writer, start string, row Row[Subject], subject *Subject) {
	name, placeholder := valueName{start, row.Name}, number(0)
	if row.Type == "RESTRING" {
		placeholder = textValue(noText)
	}
	if v := row.read(subject); v.form != absent {
		w.add(name, v, placeholder)
	} else if w.report.First {
		w.lastIn[name] = w.serial
		w.write(line{name, placeholder}, "")
	}
}

// add writes a value, unless that is absent. A number need not have a placeholder.
func (w *writer) add(name valueName, v, placeholder value) {
	if v.form == absent {
		return
	}
	if v.form == textForm {
		placeholder = textValue(noText)
	}
	decimal := ""
	if last := w.lastIn[name]; placeholder.form != absent {
		w.next = append(w.next, line{name, placeholder})
	} else if 0 < last && last < w.serial-1 {
		decimal = v.furtherDecimal()
	}
	w.lastIn[name] = w.serial
	w.write(line{name, v}, decimal)
}

func (w *writer) write(l line, suffix string) {
	w.block = append(append(append(w.block, l.start...), l.name...), ':')
	w.block = append(append(l.appendTo(w.block), suffix...), '\n')
}
