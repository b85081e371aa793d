package report

import (
	"cmp"
	"slices"
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/host/usage"
)

// run is the least of a record that tells its job's wait, since there may be millions. Its times are Unix seconds.
type run struct{ job, user, host, kind, submitted, start, seconds uint32 }

func (r run) record() *usage.Record {
	return &usage.Record{
		Labels: usage.Labels{Submitted: int64(r.submitted)},
		Start:  time.Unix(int64(r.start), 0), Seconds: float64(r.seconds),
	}
}

// starts finds how long jobs waited. A job counts once, up to its first start on any host: what
// follows a requeue is no wait for a first card, and an array's later tasks wait for its earlier ones.
type starts struct {
	runs         []run
	users, hosts names
}

func (s *starts) add(r *usage.Record, kind uint32) {
	if r.NoTask && r.GPUs[0].Model == "" {
		return // made from a booking, whose master host has the start and the model
	}
	s.runs = append(s.runs, run{
		uint32(r.Job), s.users.numberOf(r.User), s.hosts.numberOf(r.Host), kind,
		uint32(r.Submitted), uint32(r.Start.Unix()), uint32(r.Seconds),
	})
}

type wait struct {
	start   time.Time
	kind    uint32
	seconds float64
}

// clockError is by how many seconds a host's clock may be behind qmaster's.
const clockError = 300

// waits returns those of the jobs that first started in the period, and counts the ones that cannot
// be told. A job that was submitted before readSince may have started in records that were not read.
func (s *starts) waits(period accounting.Period, readSince time.Time) (waits []wait, untold int) {
	// Where a job starts before its submission, the host was told that in another zone's time. All its waits are off.
	isOff := make([]bool, len(s.hosts.list))
	for _, r := range s.runs {
		if int64(r.start) >= period.Since.Unix() && int64(r.submitted) > int64(r.start)+clockError {
			isOff[r.host] = true
		}
	}
	slices.SortFunc(s.runs, func(a, b run) int {
		return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.user, b.user), cmp.Compare(a.start, b.start),
			cmp.Compare(a.kind, b.kind))
	})
	for i, r := range s.runs {
		start := time.Unix(int64(r.start), 0)
		switch {
		case start.Before(period.Since), i > 0 && r.continues(s.runs[i-1]):
		case int64(r.submitted) < readSince.Unix(), isOff[r.host]:
			untold++
		default:
			waits = append(waits, wait{start, r.kind, max(float64(r.start)-float64(r.submitted), 0)})
		}
	}
	return waits, untold
}

func (r run) continues(earlier run) bool {
	return r.job == earlier.job && r.user == earlier.user && accounting.IsSameJob(earlier.record(), r.record())
}
