package accounting

import (
	"errors"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/usage"
)

// Period is the time from Since up to, but without, Until. Either is zero for no limit.
type Period struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

func (p Period) String() string {
	switch {
	case p == Period{}:
		return ""
	case p.Until.IsZero():
		return "Since " + minute(p.Since)
	case p.Since.IsZero():
		return "Until " + minute(p.Until)
	}
	return "From " + minute(p.Since) + " until " + minute(p.Until)
}

// Days returns the parts that each local day has of a period with both its limits.
func (p Period) Days() (days []Period) {
	for from := p.Since; from.Before(p.Until); {
		_, to, _ := dayOf(from.Local()).clip(from, p.Until)
		days, from = append(days, Period{from, to}), to
	}
	return days
}

// clip returns the part of a run that is in the period, and whether there is one. A run of no
// length is where it starts.
func (p Period) clip(start, end time.Time) (from, to time.Time, within bool) {
	from, to = start, end
	if !p.Since.IsZero() && from.Before(p.Since) {
		from = p.Since
	}
	if !p.Until.IsZero() && to.After(p.Until) {
		to = p.Until
	}
	return from, to, from.Before(to) || start.Equal(end) && from.Equal(to) && (p.Until.IsZero() || to.Before(p.Until))
}

// monthOf returns the month that t is in, in t's time zone.
func monthOf(t time.Time) Period {
	year, month, _ := t.Date()
	return Period{firstMoment(year, month, 1, t.Location()), firstMoment(year, month+1, 1, t.Location())}
}

// dayOf returns the day that t is in, in t's time zone.
func dayOf(t time.Time) Period {
	start := func(t time.Time) time.Time { return firstMoment(t.Year(), t.Month(), t.Day(), t.Location()) }
	return Period{start(t), start(start(t).Add(36 * time.Hour))} // a zone may skip the next date
}

// firstMoment returns when a day begins. Where the clocks change then, it has no midnight or two.
func firstMoment(year int, month time.Month, day int, zone *time.Location) time.Time {
	noon := time.Date(year, month, day, 12, 0, 0, 0, zone)
	const longest = 16 * 60 // minutes from a day's start to its noon
	minutes := sort.Search(longest, func(n int) bool {
		return noon.Add(-time.Duration(n+1)*time.Minute).Day() != noon.Day()
	})
	return noon.Add(-time.Duration(minutes) * time.Minute)
}

// ParseMonth reads 2026-11, "this" or "last", in the time zone of now.
func ParseMonth(text string, now time.Time) (Period, error) {
	switch text {
	case "this":
		return monthOf(now), nil
	case "last":
		return monthOf(monthOf(now).Since.Add(-time.Hour)), nil
	}
	first, err := time.Parse("2006-1", text)
	if err != nil {
		return Period{}, errors.New("expected a month such as 2026-11, this or last")
	}
	return monthOf(firstMoment(first.Year(), first.Month(), 1, now.Location())), nil
}

var age = regexp.MustCompile(`^(\d{1,5})([mhdw])$`)

// ParseTime reads a month, a day or a time, in the time zone of now unless it has its own, or an
// age such as 30d. A month or a day stands for its first moment.
func ParseTime(text string, now time.Time) (time.Time, error) {
	if match := age.FindStringSubmatch(text); match != nil {
		count, _ := strconv.Atoi(match[1])
		unit := map[string]int{"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}[match[2]]
		return time.Unix(now.Unix()-int64(count)*int64(unit), 0).In(now.Location()), nil
	}
	if back := slices.Index([]string{"today", "yesterday"}, text); back >= 0 {
		return firstMoment(now.Year(), now.Month(), now.Day()-back, now.Location()), nil
	}
	for _, layout := range []string{"2006-1", "2006-1-2"} {
		if t, err := time.Parse(layout, text); err == nil {
			return firstMoment(t.Year(), t.Month(), t.Day(), now.Location()), nil
		}
	}
	for _, layout := range []string{"2006-1-2T15:04", "2006-1-2T15:04:05", time.RFC3339} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("expected a time such as 2026-11, 2026-11-03, 2026-11-03T09:30 or yesterday, or an age such as 12h or 30d")
}

// ParseJob reads JOB or JOB.TASK. Without a task, Task is 0.
func ParseJob(text string) (spool.JobID, error) {
	number, task, hasTask := strings.Cut(text, ".")
	job, jobError := strconv.ParseUint(number, 10, 32)
	id, taskError := strconv.ParseUint(task, 10, 32)
	if jobError != nil || job == 0 || hasTask && (taskError != nil || id == 0) {
		return spool.JobID{}, errors.New("expected a job's number such as 812, or 812.3 for one task of an array")
	}
	return spool.JobID{Number: int(job), Task: int(id)}, nil
}

func isOf(r *usage.Record, id spool.JobID) bool {
	return r.Job == id.Number && (id.Task == 0 || r.Task == id.Task)
}

// Filter says what is counted. A nil list admits all.
type Filter struct {
	Period
	Users, Projects []string
	Jobs            []spool.JobID
}

// projectOf returns NONE for a job without a project, as Grid Engine does, and "" where the record does not tell.
func projectOf(r *usage.Record) string {
	if r.Project == "" && r.Name != "" {
		return "NONE"
	}
	return r.Project
}

// admitsJob leaves the period and the project to its caller.
func (f *Filter) admitsJob(r *usage.Record) bool {
	return (f.Users == nil || slices.Contains(f.Users, r.User)) &&
		(f.Jobs == nil || slices.ContainsFunc(f.Jobs, func(id spool.JobID) bool { return isOf(r, id) }))
}
