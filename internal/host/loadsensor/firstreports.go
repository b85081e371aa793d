package loadsensor

import "time"

// firstReports are those of a new sensor, which have values only so that execd sees them go.
// execd takes a value back only if qmaster has acknowledged it, and would leave any other for ever.
type firstReports struct {
	reports int
	ends    time.Time
}

// includes counts a report that is made now, and says whether it is among the first.
func (f *firstReports) includes(now time.Time) bool {
	const (
		atLeast = 2 // since execd does not pass on the one that it asks for as it starts
		// acknowledgementTime is how long a busy execd may take to hear that qmaster has a report.
		acknowledgementTime = 4 * time.Second
	)
	if f.reports < atLeast {
		f.reports, f.ends = f.reports+1, now.Add(acknowledgementTime)
	}
	return now.Before(f.ends)
}
