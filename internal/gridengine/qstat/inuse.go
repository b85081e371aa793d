package qstat

import (
	"context"
	"slices"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
)

// WithCharging returns the site with how each count is charged. The rows do not show that, so
// it takes a call for each count that a parallel job is running with.
func (c Client) WithCharging(ctx context.Context, rows []Row, s site.Site) site.Site {
	for _, count := range s.Counts {
		if count.Per == "" {
			count.Per = site.PerJob // all ways come to the same for a job of one slot
			s = s.WithCount(count)
		}
		runsInParallel := func(r Row) bool { return r.Host != "" && r.Slots > 1 && r.Requests(count.Name) }
		if i := slices.IndexFunc(rows, runsInParallel); i >= 0 {
			if d, err := c.details(ctx, spool.JobID{Number: rows[i].Number}, s); err == nil { // else it has just ended
				s = d.site
			}
		}
	}
	return s
}

// Booking is what a running job, or a task of an array, is charged on one host.
type Booking struct {
	// Row is that of the job's master task.
	Row     Row
	Host    string
	Place   site.Place
	Charged site.Request
}

// Bookings returns those of the rows' running jobs that ask for GPUs.
func Bookings(rows []Row, s site.Site) []Booking {
	return bookingsWhere(rows, s, func(row Row) bool { return row.AsksForGPUs(s) })
}

// AllBookings is Bookings with the jobs that ask for no GPUs.
func AllBookings(rows []Row, s site.Site) []Booking {
	return bookingsWhere(rows, s, func(Row) bool { return true })
}

func bookingsWhere(rows []Row, s site.Site, wanted func(Row) bool) (bookings []Booking) {
	type task struct {
		number int
		tasks  string
	}
	byTask := map[task][]Row{}
	var tasks []task
	for _, row := range rows {
		if key := (task{row.Number, row.Tasks}); row.Host != "" {
			if byTask[key] == nil {
				tasks = append(tasks, key)
			}
			byTask[key] = append(byTask[key], row)
		}
	}
	for _, key := range tasks {
		parts := byTask[key]
		if !slices.ContainsFunc(parts, wanted) {
			continue
		}
		master := parts[max(slices.IndexFunc(parts, func(r Row) bool { return r.Master }), 0)]
		request := master.Request(s)
		for host, place := range placesOf(parts, request.Scoped) {
			bookings = append(bookings, Booking{master, host, place, request.At(s, place)})
		}
	}
	return bookings
}

// placesOf adds up the rows of one job by host. Unless the job is its own first task, the
// master has a row beside those of the slots, for which only a scoped request is charged.
func placesOf(rows []Row, scoped bool) map[string]site.Place {
	places := map[string]site.Place{}
	masterHasNoSlot := len(rows) > rows[0].Slots && !scoped
	for _, row := range rows {
		place := places[row.Host]
		if place.Queues == nil {
			place.Queues = map[string]int{}
		}
		if !row.Master || !masterHasNoSlot {
			place.Slots++
			place.Queues[row.Queue]++
		}
		if place.FirstQueue == "" || row.Master {
			place.FirstQueue = row.Queue
		}
		place.Master = place.Master || row.Master
		places[row.Host] = place
	}
	return places
}
