package attribute

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"gpusensor/gpu"
	"gpusensor/internal/text"
)

// Groups says which of a card's attributes are left out.
type Groups struct{ NoClassic, NoLive bool }

// Rows returns the attributes that are not.
func (g Groups) Rows() (groups [][]Row[gpu.Device]) {
	if !g.NoClassic {
		groups = append(groups, Classic)
	}
	if !g.NoLive {
		groups = append(groups, Live)
	}
	return groups
}

// Report is the content of one load report.
type Report struct {
	Host
	Groups Groups
	// Uses are by card. There are none while no card has anything to say.
	Uses []Use
	// Others are load values that are not in the table, such as that of a count.
	Others []Number
	// Findings are from FindingsValues.
	Findings []Text
	// First marks the first reports of a sensor. qmaster drops a value only when execd sees it go,
	// and so keeps those of an execd that was killed. These have a placeholder for each value
	// that comes and goes, and the next one drops it.
	First bool
}

// placeholder is read as no value.
const placeholder = "NONE"

func appendPlaceholders[Subject any](block []byte, start string, rows []Row[Subject], subject *Subject) []byte {
	for _, row := range rows {
		switch {
		case row.read(subject).form != absent:
		case row.Type == "RESTRING":
			block = appendLine(block, start, row.Name, textValue(placeholder))
		default:
			block = appendLine(block, start, row.Name, number(0))
		}
	}
	return block
}

// Number is a load value.
type Number struct {
	Name  string
	Value int
}

// Serve answers each line of in with one report for host, from "begin" to "end", in a
// single write. It returns nil at a line "quit" or at the end of in.
func Serve(in io.Reader, out io.Writer, host string, next func() Report) error {
	requests := bufio.NewReader(in)
	hostField := string(text.AppendName(nil, host)) + ":"
	var block []byte
	var report Report
	for {
		line, more, err := requests.ReadLine()
		quit := string(bytes.TrimSpace(line)) == "quit"
		for more {
			_, more, _ = requests.ReadLine() // skips the rest of a long line; an error shows at the next request
		}
		if quit || errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		report = next()
		block = report.appendTo(block[:0], hostField)
		if _, err := out.Write(block); err != nil {
			return err
		}
	}
}

func (r *Report) appendTo(block []byte, hostField string) []byte {
	block = append(block, "begin\n"...)
	block = appendLines(block, hostField, OfHost, &r.Host)
	if r.First {
		block = appendPlaceholders(block, hostField, []Row[Host]{Profiles, UsageLag, BadJobSettings}, &r.Host)
	}
	groups := r.Groups.Rows()
	for n := range r.Snapshot.Devices {
		device := &r.Snapshot.Devices[n]
		if device.Lost.Code != 0 {
			// Old readings of a lost GPU are left out, so that no request matches them.
			device = &gpu.Device{Properties: gpu.Properties{UUID: device.UUID}, State: gpu.State{Lost: device.Lost}}
		}
		prefix := hostField + CardPrefix(n)
		for _, rows := range groups {
			block = appendLines(block, prefix, rows, device)
		}
		if n < len(r.Uses) && !r.Groups.NoLive {
			block = appendLines(block, prefix, OfUse, &r.Uses[n])
		}
		if r.First && !r.Groups.NoLive {
			var use Use
			if n < len(r.Uses) {
				use = r.Uses[n]
			}
			block = appendPlaceholders(block, prefix, OfUse, &use)
		}
	}
	for _, other := range r.Others {
		block = appendLine(block, hostField, string(text.AppendName(nil, other.Name)), number(other.Value))
	}
	for _, piece := range r.Findings {
		block = appendLine(block, hostField, piece.Name, textValue(piece.Value))
	}
	return append(block, "end\n"...)
}

// appendLines appends a line for each row that has a value. Each line begins with start, which
// is "host:" and any CardPrefix.
func appendLines[Subject any](block []byte, start string, rows []Row[Subject], subject *Subject) []byte {
	for i := range rows {
		block = appendLine(block, start, rows[i].Name, rows[i].read(subject))
	}
	return block
}

func appendLine(block []byte, start, name string, v value) []byte {
	if v.form == absent {
		return block
	}
	block = append(block, start...)
	block = append(block, name...)
	block = append(block, ':')
	return append(v.appendTo(block), '\n')
}
