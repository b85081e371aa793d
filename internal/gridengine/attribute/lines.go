package attribute

import (
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/text"
)

// line is one load value of a report. Its value may be absent.
type line struct {
	valueName
	value value
	// placeholder stands in for a value that has just gone; see [writer]. It is absent for one that goes at once.
	placeholder value
}

// valueName has the CardPrefix, if any, apart from the rest.
type valueName struct{ prefix, name string }

// noText is the placeholder of all text.
const noText = "NONE"

// IsPlaceholder reports whether a value of this name and text stands for none.
func IsPlaceholder(name, text string) bool { return text == noText && IsOurs(name) }

// passingOfHost come and go by design, as all of OfUse do.
var passingOfHost = []string{Profiles.Name, UsageLag.Name, BadJobSettings.Name}

func (row *Row[Subject]) line(prefix string, subject *Subject) line {
	l := line{valueName: valueName{prefix, row.Name}, value: row.read(subject)}
	if row.Type == "RESTRING" || row.Type == "CSTRING" {
		l.placeholder = value{form: textForm, text: noText}
	}
	return l
}

// passing is for a line that comes and goes by design. A number among those has the placeholder 0.
func (r *Report) passing(l line) line {
	if l.placeholder.form == absent {
		l.placeholder = number(0)
	}
	if r.First && l.value.form == absent {
		l.value = l.placeholder
	}
	return l
}

func (r *Report) appendLines(lines []line) []line {
	lines = r.appendHost(lines)
	groups := r.Groups.Rows()
	for n := range r.Snapshot.Devices {
		lines = r.appendCard(lines, n, groups)
	}
	lines = r.appendOthers(lines)
	for _, piece := range r.Findings {
		lines = append(lines, line{valueName{"", piece.Name}, textValue(piece.Value), textValue(noText)})
	}
	return lines
}

func (r *Report) appendHost(lines []line) []line {
	for i := range OfHost {
		l := OfHost[i].line("", &r.Host)
		if slices.Contains(passingOfHost, l.name) {
			l = r.passing(l)
		} else if l.name == Model.Name && r.ByModel { // even a placeholder would hide the queues' models
			l.placeholder = value{}
		}
		lines = append(lines, l)
	}
	return lines
}

func (r *Report) appendCard(lines []line, n int, groups [][]Row[gpu.Device]) []line {
	prefix, device := CardPrefix(n), &r.Snapshot.Devices[n]
	if device.Lost.Code != 0 {
		// Old readings of a lost GPU are left out, so that no request matches them.
		device = &gpu.Device{Properties: gpu.Properties{UUID: device.UUID}, State: gpu.State{Lost: device.Lost}}
	}
	for _, rows := range groups {
		for i := range rows {
			lines = append(lines, rows[i].line(prefix, device))
		}
	}
	if r.Groups.NoLive {
		return lines
	}
	use := new(Use)
	if n < len(r.Uses) {
		use = &r.Uses[n]
	}
	for i := range OfUse {
		l := r.passing(OfUse[i].line(prefix, use))
		// A job that ends leaves no placeholder: jobs end so often that qmaster would keep some, and then refuse
		// to remove their complexes. With a fault, it may only be that the grants cannot be read.
		if l.name == CardJobs.Name && l.value.form == absent && r.Snapshot.Fault.Code == 0 {
			l.placeholder = value{}
		}
		lines = append(lines, l)
	}
	return lines
}

func (r *Report) appendOthers(lines []line) []line {
	nameOf := func(n Number) valueName { return valueName{"", string(text.AppendName(nil, n.Name))} }
	for _, other := range r.Others {
		lines = append(lines, line{valueName: nameOf(other), value: number(other.Value)})
	}
	for _, count := range r.Placeholders {
		if !slices.ContainsFunc(r.Others, func(other Number) bool { return other.Name == count.Name }) {
			lines = append(lines, line{valueName: nameOf(count), placeholder: number(count.Value)})
		}
	}
	return lines
}
