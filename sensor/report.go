package sensor

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/text"
)

// Report is the content of one load report. Later releases may add fields: use keyed literals.
type Report struct {
	Snapshot gpu.Snapshot
	Options  Options
	// Unusable is the number of GPUs that no job can be given.
	Unusable int
	// Consumable, unless empty, is a complex whose load value is Free.
	Consumable string
	Free       int
	// Unconfined is the number of running jobs that should be confined and are not.
	Unconfined int
	// Launcher says that gpusensor-hook is installed beside the program.
	Launcher bool
	// SlowStart, unless 0, is how long the driver took to start, when that was too long.
	SlowStart time.Duration
}

// Serve answers each line of in with one report for host, from "begin" to "end", in a
// single write. It returns nil at a line "quit" or at the end of in.
func Serve(in io.Reader, out io.Writer, host string, next func() Report) error {
	requests := bufio.NewReader(in)
	hostField := string(text.AppendName(nil, host)) + ":"
	var block []byte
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
		block = next().appendTo(block[:0], hostField)
		if _, err := out.Write(block); err != nil {
			return err
		}
	}
}

func (r Report) appendTo(block []byte, hostField string) []byte {
	block = append(block, "begin\n"...)
	host := attribute.Host{Snapshot: r.Snapshot, Unusable: r.Unusable, Unconfined: r.Unconfined, Launcher: r.Launcher, SlowStart: r.SlowStart}
	block = attribute.AppendLines(block, hostField, attribute.OfHost, &host)
	groups := r.Options.cardGroups()
	for n := range r.Snapshot.Devices {
		device := &r.Snapshot.Devices[n]
		if device.Lost.Code != 0 {
			// Old readings of a lost GPU are left out, so that no request matches them.
			device = &gpu.Device{Properties: gpu.Properties{UUID: device.UUID}, State: gpu.State{Lost: device.Lost}}
		}
		prefix := hostField + attribute.CardPrefix(n)
		for _, rows := range groups {
			block = attribute.AppendLines(block, prefix, rows, device)
		}
	}
	if r.Consumable != "" {
		block = attribute.AppendNumber(block, hostField, string(text.AppendName(nil, r.Consumable)), r.Free)
	}
	return append(block, "end\n"...)
}
