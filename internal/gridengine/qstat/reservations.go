package qstat

import (
	"bytes"
	"context"
	"regexp"
	"strings"
	"time"
)

// Reservation is an advance reservation.
type Reservation struct {
	ID         int
	Owner      string
	Start, End time.Time
	// Queues and Hosts have one entry for each queue instance that it holds.
	Queues, Hosts []string
	// Parallel says that it holds slots of a parallel environment.
	Parallel bool
}

// Reservations lists everybody's advance reservations.
func (c Client) Reservations(ctx context.Context) ([]Reservation, error) {
	summary, err := c.run(ctx, "qrstat", "-xml", "-u", "*")
	ids := textsIn(summary, "id")
	if err != nil || ids == nil {
		return nil, err
	}
	document, err := c.run(ctx, "qrstat", "-xml", "-ar", strings.Join(ids, ","))
	if isAnswer(err) { // one has just ended
		err = nil
	}
	return parseReservations(document), err
}

func parseReservations(document []byte) (reservations []Reservation) {
	// The instance is an attribute in Son of Grid Engine, and an element in Open Cluster Scheduler.
	instance := regexp.MustCompile(`(?:<granted_slots +queue_instance="|<queue_instance>)([^@"<]*)@([^"<]*)`)
	for _, one := range bytes.Split(document, []byte("<ar_summary>"))[1:] {
		r := Reservation{
			Owner: textOf(one, "owner"), Start: parseTime(textOf(one, "start_time")),
			End: parseTime(textOf(one, "end_time")),
		}
		r.ID, r.Parallel = numberOf(one, "id"), bytes.Contains(one, []byte("_parallel_environment"))
		for _, match := range instance.FindAllSubmatch(one, -1) {
			r.Queues, r.Hosts = append(r.Queues, string(match[1])), append(r.Hosts, string(match[2]))
		}
		reservations = append(reservations, r)
	}
	return reservations
}
