package accounting

import (
	"cmp"

	"gpusensor/internal/host/usage"
)

// Grid Engine's job numbers start again at some point, and when a cell is installed anew.

// reuseGap is the longest pause between two runs that are taken for the same job's, where the
// records do not say when it was submitted.
const reuseGap = 90 * 24 * 3600

// lifetime tells apart the jobs that one user has had under one number. Its times are Unix seconds.
type lifetime struct{ submitted, start, end uint32 }

func lifetimeOf(r *usage.Record) lifetime {
	return lifetime{uint32(r.Submitted), uint32(r.Start.Unix()), uint32(r.End().Unix())}
}

func (o lifetime) isSameJob(other lifetime) bool {
	if o.submitted == 0 || other.submitted == 0 {
		return int64(max(o.start, other.start))-int64(min(o.end, other.end)) <= reuseGap
	}
	// A job that is requeued by exit status 99 or qmod -rj counts as submitted when that run ends.
	const requeueDelay = 600
	earlier, later := o, other
	if later.submitted < earlier.submitted {
		earlier, later = later, earlier
	}
	if later.submitted >= earlier.start && int64(later.submitted) <= int64(earlier.end)+requeueDelay {
		return true
	}
	// Some flavours tell each host the time in its own zone, and do not name that.
	const quarterHour, mostZonesApart = 900, 26 * 3600
	apart := later.submitted - earlier.submitted
	return apart%quarterHour == 0 && apart <= mostZonesApart
}

// IsSameJob reports whether two records with one number and user are of the same job.
func IsSameJob(a, b *usage.Record) bool { return lifetimeOf(a).isSameJob(lifetimeOf(b)) }

// with returns the lifetime of a job that has had both runs.
func (o lifetime) with(other lifetime) lifetime {
	submitted := cmp.Or(min(o.submitted, other.submitted), o.submitted, other.submitted)
	return lifetime{submitted, min(o.start, other.start), max(o.end, other.end)}
}
