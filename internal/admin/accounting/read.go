// Package accounting answers from the usage records: it sums them, and shows what one job did
// with its GPUs. It needs no more than an ordinary user has on a submit host.
package accounting

import (
	"errors"
	"io/fs"
	"sync"
	"time"

	"gpusensor/internal/hint"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/sys/wait"
	"gpusensor/internal/text"
)

// Reader passes each record on once, however many copies of it there are.
type Reader struct {
	// Named says that the user has named the logs.
	Named bool
	// Each gets one record at a time, on the terms of usage.Scan.
	Each func(*usage.Record)
	// Job, unless 0, is the only one that is wanted. Records that ended before Since may be left out.
	Job   int
	Since time.Time
	// Skipped is told of each damaged line or file.
	Skipped func(error)
	// Timeout is how long a folder may be silent.
	Timeout time.Duration

	// current keeps the records that Each gets off the heap.
	current usage.Record
	records int
}

func (r *Reader) pass(record usage.Record) {
	r.current = record
	r.records++
	r.Each(&r.current)
}

// Files reads logs, and then those of the Job's pending records that are in none of them. A log that
// is damaged is skipped from there on. One that cannot be opened is an error if the logs are Named.
func (r *Reader) Files(paths []string, pending []usage.Record) error {
	copies, log, damaged := newCopyFinder(paths, r.Job != 0), 0, false
	scan := usage.Scan{
		Job: r.Job,
		Each: func(record usage.Record) error {
			if copies.isFirst(log, &record) {
				r.pass(record)
			}
			return nil
		},
		Damaged: func(err error) { damaged = true; r.Skipped(err) },
	}
	for log = range paths {
		err := scan.File(paths[log])
		if _, unreadable := errors.AsType[*fs.PathError](err); unreadable && r.Named {
			return hint.With(err, "name readable usage logs")
		} else if err != nil {
			scan.Damaged(err)
		}
	}
	for _, record := range pending {
		if record.Job == r.Job {
			_ = scan.Each(record)
		}
	}
	if damaged && r.records == 0 && r.Job == 0 {
		return hint.Errorf("name a log that gpusensor wrote", "no usage record in %s", text.Some(paths))
	}
	return nil
}

// Arrival is how one host's records stand in the folder.
type Arrival struct {
	Host string
	// Written and NoLog are those of its usage.Summary.
	Written time.Time
	NoLog   bool
	// Pending are the numbers of the jobs whose records were not yet in its log.
	Pending []int
	// Err says why not all of its records were read.
	Err error
}

// readers is how many hosts are read at once, since on NFS most of the time is waiting.
const readers = 8

var errSilent = errors.New("the file server does not answer")

// Folder reads the records of all hosts, or without Each only how they stand. It gives up on
// those that are left once nothing has come for the Timeout.
func (r *Reader) Folder(folder usage.Folder) ([]Arrival, error) {
	if err := folder.Check(r.Timeout); err != nil {
		return nil, hint.Errorf("use a host that has the folder mounted; gpusensor doctor checks it",
			"cannot read the usage records: %w", err)
	}
	hosts, err := folder.Hosts()
	arrivals := list.Map(hosts, func(host string) Arrival { return Arrival{Host: host, Err: errSilent} })
	var booked taskless
	_ = inParallel(len(hosts), r.Timeout, func(i int, watch *watchdog) { // the arrivals tell of a timeout
		var summary usage.Summary
		var err error
		if r.Each == nil {
			summary, _, err = folder.Summary(hosts[i])
		} else {
			summary, err = folder.Read(hosts[i], usage.Scan{
				Job: r.Job,
				Each: func(record usage.Record) error {
					return watch.step(func() {
						r.pass(record)
						booked.note(&r.current)
					})
				},
				Damaged: func(err error) { _ = watch.step(func() { r.Skipped(err) }) },
			}, r.Since)
		}
		arrival := Arrival{Host: hosts[i], Written: summary.Written, NoLog: summary.NoLog, Err: err}
		for _, record := range summary.Pending {
			arrival.Pending = append(arrival.Pending, record.Job)
		}
		_ = watch.step(func() { arrivals[i] = arrival })
	})
	for _, record := range booked.records() {
		r.pass(record)
	}
	return arrivals, err
}

// watchdog runs work that may hang, and that shows its progress by taking steps.
type watchdog struct {
	lock      sync.Mutex
	steps     int
	abandoned bool
}

// step runs one change at a time, and none after run has returned.
func (w *watchdog) step(change func()) error {
	w.lock.Lock()
	defer w.lock.Unlock()
	if w.abandoned {
		return errSilent
	}
	w.steps++
	change()
	return nil
}

// run returns when all workers have ended, or none has taken a step for the timeout.
func (w *watchdog) run(workers int, timeout time.Duration, work func()) {
	var group sync.WaitGroup
	for range workers {
		group.Go(work)
	}
	const looks = 10
	for seen, silent := 0, 0; !w.abandoned; {
		if wait.Done(timeout/looks, group.Wait) {
			return
		}
		w.lock.Lock()
		if silent++; w.steps != seen {
			seen, silent = w.steps, 0
		}
		w.abandoned = silent == looks
		w.lock.Unlock()
	}
}
