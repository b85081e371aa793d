package attribute

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"gpusensor/gpu"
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
	// Placeholders stand in for those of the Others that the last report had, and this one has not.
	Placeholders []Number
	// Findings are from FindingsValues.
	Findings []Text
	// First marks the first reports of a sensor. qmaster drops a value only when execd sees it go,
	// and so keeps those of an execd that was killed. These have a placeholder for each value
	// that comes and goes, and the next one drops it.
	First bool
	// ToExecd says that execd reads it, and not a person or a script.
	ToExecd bool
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
	lines := newWriter(host)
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
		if _, err := out.Write(lines.of(&report)); err != nil {
			return err
		}
	}
}
