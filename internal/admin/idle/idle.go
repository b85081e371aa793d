// Package idle decides which jobs are warned for holding cards that do nothing, and which may be ended. It runs no
// program. Whatever is not known counts as work.
package idle

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"gpusensor/internal/admin/events"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/tended"
)

// Job is a running GPU job, or a task of an array.
type Job struct {
	// Row is that of its master task.
	Row qstat.Row
	// IdleOn has, for each host on which it holds cards, for how long all of those have done nothing; else 0.
	IdleOn map[string]time.Duration
}

// ID returns the key of a running row in tended.IdleJobs.
func ID(row qstat.Row) string { return strconv.Itoa(row.Number) + "." + cmp.Or(row.Tasks, "1") }

// Jobs joins what the scheduler has booked with what the hosts report.
func Jobs(rows []qstat.Row, s site.Site, hosts []events.Host) map[string]Job {
	type part struct{ host, job string }
	holders := map[part][]attribute.Holder{}
	for _, h := range hosts {
		for _, card := range h.Reports {
			for _, holder := range card.Holders {
				if at := (part{h.Host, holder.Job}); h.Up && h.Reporting {
					holders[at] = append(holders[at], holder)
				}
			}
		}
	}
	jobs, suspended := map[string]Job{}, map[string]string{}
	for _, row := range rows {
		if row.Suspended() {
			suspended[ID(row)] = row.State
		}
	}
	for _, b := range qstat.Bookings(rows, s) {
		id, units := ID(b.Row), 0
		needs, _ := s.Needs(b.Charged)
		for _, need := range needs {
			units += need.Units
		}
		here := holders[part{b.Host, id}]
		if units == 0 && here == nil {
			continue
		}
		if jobs[id].IdleOn == nil {
			b.Row.State = cmp.Or(suspended[id], b.Row.State) // as any of its queues may be
			jobs[id] = Job{b.Row, map[string]time.Duration{}}
		}
		if jobs[id].IdleOn[b.Host] = 0; len(here) >= units {
			jobs[id].IdleOn[b.Host] = slices.MinFunc(here, func(a, b attribute.Holder) int {
				return cmp.Compare(a.Idle.Value, b.Idle.Value)
			}).Idle.Value
		}
	}
	return jobs
}

// Clock is the moment of a run.
type Clock struct {
	Now time.Time
	// Fresh is how old a load value may be, and Watch the longest pause between two runs.
	Fresh, Watch time.Duration
}

// Follow returns what is known of a job now, given what was; false if there is nothing to keep.
func (c Clock) Follow(known tended.IdleJob, job Job) (_ tended.IdleJob, isKept bool) {
	if !known.Started.Equal(job.Row.Started) {
		known = tended.IdleJob{Started: job.Row.Started, Owner: job.Row.Owner, Host: job.Row.Host}
	} else if c.Now.Sub(known.Seen) > c.Watch {
		known.NotBefore = c.Now
	}
	if job.Row.Suspended() {
		known.NotBefore = c.Now
	}
	reports := map[string]tended.IdleReport{}
	for host, idle := range job.IdleOn {
		report := known.Reports[host]
		if idle < report.Idle || idle == 0 {
			report.Grew = time.Time{}
		} else if idle > report.Idle && report.Idle > 0 {
			report.Grew = c.Now
		}
		report.Idle = idle
		reports[host] = report
	}
	known.Seen, known.Reports = c.Now, reports
	return known, known.Warning != "" || job.Row.Suspended() || slices.Min(slices.Collect(maps.Values(job.IdleOn))) > 0
}

// IdleFor returns for how long the job is sure to have done nothing with any of its cards, though it could have.
func (c Clock) IdleFor(known tended.IdleJob) time.Duration {
	idle := c.Now.Sub(known.NotBefore)
	for _, report := range known.Reports {
		if c.Now.Sub(report.Grew) > c.Fresh {
			return 0
		}
		idle = min(idle, report.Idle)
	}
	return idle
}

// NeedsWarning takes the job's times, with 0 for an end that it need not fear. It is warned once, and again only if
// its last warning has promised it more time, or if it may be ended on one that is a day old and has worked since.
func (c Clock) NeedsWarning(known tended.IdleJob, warn, end time.Duration) bool {
	wasMisled := end != 0 && (known.EndAfter == 0 || end < known.EndAfter)
	isStale := end != 0 && c.Now.Sub(known.WarnedAt) > max(24*time.Hour, c.IdleFor(known))
	return (known.Warning == "" || wasMisled || isStale) && c.IdleFor(known) >= warn
}

// MayEnd reports whether the job has had all its time, and all of that from the warning to the end.
func (c Clock) MayEnd(known tended.IdleJob, warn, end time.Duration) bool {
	hasHadItsTime := c.Now.Sub(known.WarnedAt) >= end-warn && c.IdleFor(known) >= end
	return known.Warning != "" && hasHadItsTime && IsWatchedOnMaster(known)
}

// IsWatchedOnMaster reports whether the job's master host holds some of its cards. No other job is ended, since
// the sensor there has the last word.
func IsWatchedOnMaster(known tended.IdleJob) bool {
	_, isWatched := known.Reports[known.Host]
	return isWatched
}

// Fewest returns candidates whose end gives a waiting job its room, and none of which it could do without; nil if
// all of them are not enough. It spares the later ones first.
func Fewest(candidates []string, fitsWithout func(ended []string) bool) []string {
	if !fitsWithout(candidates) {
		return nil
	}
	needed := slices.Clone(candidates)
	for i := len(needed) - 1; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(needed), i, i+1); fitsWithout(fewer) {
			needed = fewer
		}
	}
	return needed
}
