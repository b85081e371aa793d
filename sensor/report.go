package sensor

import (
	"io"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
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
}

// Serve answers each line of in with one report for host, from "begin" to "end", in a
// single write. It returns nil at a line "quit" or at the end of in.
func Serve(in io.Reader, out io.Writer, host string, next func() Report) error {
	return attribute.Serve(in, out, host, func() attribute.Report {
		r := next()
		report := attribute.Report{
			Host:   attribute.Host{Snapshot: r.Snapshot, Unusable: r.Unusable},
			Groups: attribute.Groups(r.Options),
		}
		if r.Consumable != "" {
			report.Others = []attribute.Number{{Name: r.Consumable, Value: r.Free}}
		}
		return report
	})
}
