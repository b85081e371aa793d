package accounting

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"gpusensor/internal/hint"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/text"
)

// Ledger has the sums of the records that have been read, so that the next reading needs only the new ones.
// Nothing is lost with it: the zero Ledger reads them all.
type Ledger struct {
	Terms Terms        `json:"terms"`
	From  usage.Folder `json:"from"`
	At    time.Time    `json:"at"`
	// Ended leaves out the Open tasks' time without a task.
	Ended []Charge `json:"ended,omitempty"`
	// Open has the parallel jobs of which another host may still send a record.
	Open taskless `json:"open"`
	// Marks are by host, and then by the name of the range.
	Marks map[string]map[string]mark `json:"marks,omitempty"`
	// Deleted has, for each host of which records have gone, when the last of them ended.
	Deleted map[string]time.Time `json:"deleted,omitempty"`
}

// mark is how far a range has been read.
type mark struct {
	Offset     int64 `json:"offset"`
	PackedSize int64 `json:"packed_size,omitempty"`
	Damaged    int   `json:"damaged,omitempty"`
	// Latest is when the last record ended, and Last are those that ended within the overlap before that.
	// A host writes records as they end, so an earlier one is likely a copy.
	Latest time.Time `json:"latest,omitzero"`
	Last   []runID   `json:"last,omitempty"`
}

// overlap is longer than a host takes to move a record from its summary to its file.
const overlap = 5 * time.Minute

// runID tells a host's records apart.
type runID struct {
	Job   int   `json:"job"`
	Task  int   `json:"task"`
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

func (id runID) is(r *usage.Record) bool {
	return id.Job == r.Job && id.Task == r.Task && id.Start == r.Start.Unix()
}

func (m *mark) has(r *usage.Record) bool {
	return slices.ContainsFunc(m.Last, func(id runID) bool { return id.is(r) })
}

func (m *mark) note(r *usage.Record) {
	end := r.End()
	if end.After(m.Latest) {
		m.Latest = end
	}
	first := m.Latest.Add(-overlap).Unix() - 1
	for len(m.Last) > 0 && m.Last[0].End < first {
		m.Last = m.Last[1:]
	}
	if end.Unix() >= first {
		m.Last = append(m.Last, runID{r.Job, r.Task, r.Start.Unix(), end.Unix()})
	}
}

// Statement is what the accounts have been charged, with their running jobs.
type Statement struct {
	Charges []Charge
	// Arrivals tell of the hosts whose records could not all be read.
	Arrivals []Arrival
	// Lacking has a sentence for the records that are damaged, and for those that were deleted.
	Lacking []string
}

// hostReading is one host's part of an update.
type hostReading struct {
	Arrival
	pending []usage.Record
	ranges  []usage.Range
}

// Update reads what is new in the folder. It gives up on a folder that is silent for the timeout, and the
// Ledger must then not be kept.
func (l *Ledger) Update(
	folder usage.Folder, terms Terms, now time.Time, timeout time.Duration,
) (s Statement, err error) {
	if err := folder.Check(timeout); err != nil {
		return s, hint.Errorf("gpusensor doctor checks the folder", "cannot read the usage records: %w", err)
	}
	names, err := folder.Hosts()
	if err != nil {
		return s, err
	}
	if l.From == folder && len(l.Marks) > 0 && len(names) == 0 {
		return s, hint.Errorf("see whether it is mounted", "%s has lost the records of all its hosts", folder)
	}
	hosts, since := make([]hostReading, len(names)), terms.since(now)
	// A summary is written after the records, and so is read before them.
	if err := inParallel(len(hosts), timeout, func(i int, _ *watchdog) {
		summary, _, summaryError := folder.Summary(names[i])
		ranges, err := folder.Ranges(names[i], since)
		arrival := Arrival{
			Host: names[i], Written: summary.Written, NoLog: summary.NoLog, Err: errors.Join(summaryError, err),
		}
		if hosts[i] = (hostReading{arrival, summary.Pending, ranges}); err != nil {
			hosts[i].ranges = l.rangesAsRead(names[i])
		}
	}); err != nil {
		return s, err
	}
	if hasShrunk := l.noteLosses(hosts); hasShrunk || l.From != folder || !l.Terms.equal(terms) {
		*l = Ledger{Terms: terms, From: folder, Deleted: l.Deleted}
	}
	maps.DeleteFunc(l.Deleted, func(_ string, latest time.Time) bool { return latest.Before(since) })
	ended, err := l.readNew(hosts, now, timeout)
	if err != nil {
		return s, err
	}
	return l.settle(hosts, ended), nil
}

// inParallel does the work for each number up to count, and fails once it has made no progress for the timeout.
func inParallel(count int, timeout time.Duration, work func(i int, watch *watchdog)) error {
	var watch watchdog
	next := 0
	watch.run(readers, timeout, func() {
		for i := 0; watch.step(func() { i, next = next, next+1 }) == nil && i < count; {
			work(i, &watch)
		}
	})
	return watch.step(func() {})
}

// rangesAsRead stands in for a listing that has failed.
func (l *Ledger) rangesAsRead(host string) (ranges []usage.Range) {
	for name, m := range l.Marks[host] {
		ranges = append(ranges, usage.Range{Name: name, Size: m.Offset, PackedSize: m.PackedSize, IsOld: true})
	}
	return ranges
}

// noteLosses reports whether a file has changed otherwise than by growing.
func (l *Ledger) noteLosses(hosts []hostReading) (hasAny bool) {
	rangesOf := map[string][]usage.Range{}
	for _, h := range hosts {
		rangesOf[h.Host] = h.ranges
	}
	for host, marks := range l.Marks {
		for name, m := range marks {
			var now usage.Range
			if at := slices.IndexFunc(rangesOf[host], func(r usage.Range) bool { return r.Name == name }); at >= 0 {
				now = rangesOf[host][at]
			}
			hasAny = hasAny || now.Size < m.Offset || now.PackedSize != m.PackedSize
			isDeleted := now.PackedSize == 0 && (now.Size < m.Offset || m.PackedSize > 0 && now.Size == m.Offset)
			if isDeleted && m.Latest.After(l.Deleted[host]) {
				l.Deleted = withEntry(l.Deleted, host, m.Latest)
			}
		}
	}
	return hasAny
}

func withEntry[Value any](m map[string]Value, key string, value Value) map[string]Value {
	if m == nil {
		m = map[string]Value{}
	}
	m[key] = value
	return m
}

// readNew moves the Marks and adds to Open, and returns the sums of all ended records.
func (l *Ledger) readNew(hosts []hostReading, now time.Time, timeout time.Duration) (*charges, error) {
	ended, marks := newCharges(l.Terms, now), map[string]map[string]mark{}
	ended.add(l.Ended, l.At)
	deleted := maps.Clone(l.Deleted)
	var lock sync.Mutex
	err := inParallel(len(hosts), timeout, func(i int, watch *watchdog) {
		h := &hosts[i]
		lost := deleted[h.Host]
		for _, r := range h.ranges {
			m, isKnown := l.Marks[h.Host][r.Name]
			part := rangeReading{l.From, h.Host, r, watch, m, newCharges(l.Terms, now), taskless{}, lost}
			err := part.read(isKnown)
			lock.Lock()
			if h.Err = errors.Join(h.Err, err); err == nil {
				m, isKnown = part.mark, true
				ended.add(part.charges.list(), now)
				l.Open.add(part.open)
				if part.lost.IsZero() {
					delete(l.Deleted, h.Host)
				}
			}
			if isKnown {
				marks[h.Host] = withEntry(marks[h.Host], r.Name, m)
			}
			lock.Unlock()
		}
	})
	if err != nil {
		return nil, err
	}
	l.Marks, l.At = marks, now
	return ended, nil
}

// rangeReading is what one range adds to a Ledger. After a failure none of it counts.
type rangeReading struct {
	folder usage.Folder
	host   string
	usage.Range
	watch   *watchdog
	mark    mark
	charges *charges
	open    taskless
	// lost is the host's entry in Deleted, until that record turns out to be back.
	lost time.Time
}

func (p *rangeReading) read(isKnown bool) (err error) {
	before := p.mark
	if p.mark.PackedSize, p.mark.Last = p.PackedSize, slices.Clone(before.Last); p.IsOld && !isKnown {
		p.mark.Offset = p.Size
		return nil
	}
	var seen usage.Seen
	recall := sync.OnceValue(func() error {
		earlier := usage.Scan{Each: func(r usage.Record) error { seen.First(&r); return nil }, Damaged: func(error) {}}
		_, err := p.folder.ReadPlain(p.host, p.Range, 0, before.Offset, earlier)
		return errors.Join(err, p.folder.ReadPacked(p.host, p.Range, earlier))
	})
	var current usage.Record // which keeps each off the heap
	records := 0
	scan := usage.Scan{Damaged: func(error) { p.mark.Damaged++ }, Each: func(r usage.Record) error {
		if current = r; current.End().Before(before.Latest.Add(-overlap)) {
			if err := recall(); err != nil {
				return err
			}
		}
		if !before.has(&current) && seen.First(&current) {
			p.charges.addRecord(&current)
			p.open.note(&current)
			p.mark.note(&current)
			if current.End().Equal(p.lost) {
				p.lost = time.Time{}
			}
		}
		if records++; records%1024 != 0 {
			return nil
		}
		return p.watch.step(func() {})
	}}
	if !isKnown {
		if err := p.folder.ReadPacked(p.host, p.Range, scan); err != nil {
			return err
		}
	}
	p.mark.Offset, err = p.folder.ReadPlain(p.host, p.Range, before.Offset, p.Size, scan)
	return err
}

// settle keeps the sums that can change no more, and adds the rest for the Statement.
func (l *Ledger) settle(hosts []hostReading, sums *charges) (s Statement) {
	var pending []usage.Record
	var damaged []string
	for _, h := range hosts {
		s.Arrivals = append(s.Arrivals, h.Arrival)
		marks := slices.Collect(maps.Values(l.Marks[h.Host]))
		for _, r := range h.pending {
			if r.IsSound() && !slices.ContainsFunc(marks, func(m mark) bool { return m.has(&r) }) {
				pending = append(pending, r)
			}
		}
		if slices.ContainsFunc(marks, func(m mark) bool { return m.Damaged > 0 && !m.isBefore(l.Terms.since(l.At)) }) {
			damaged = append(damaged, h.Host)
		}
	}
	settled := l.Open.takeEnded(l.At.Add(-24*time.Hour), pending)
	for _, r := range settled.records() {
		sums.addRecord(&r)
	}
	l.Ended = sums.list()
	for i := range l.Ended {
		l.Ended[i].InPeriods = slices.Clone(l.Ended[i].InPeriods)
	}

	var open taskless
	open.add(l.Open)
	for i := range pending {
		open.note(&pending[i])
	}
	for _, r := range append(pending, open.records()...) {
		sums.addRecord(&r)
	}
	if s.Charges = sums.list(); damaged != nil {
		s.Lacking = append(s.Lacking,
			fmt.Sprintf("some records of %s are damaged; gpusensor usage --cluster names them", text.Some(damaged)))
	}
	if len(l.Deleted) > 0 {
		hosts := slices.Sorted(maps.Keys(l.Deleted))
		s.Lacking = append(s.Lacking, fmt.Sprintf("records of %s have been deleted", text.Some(hosts)))
	}
	return s
}

// isBefore is false for a range in which no record could be read.
func (m *mark) isBefore(t time.Time) bool { return !m.Latest.IsZero() && m.Latest.Before(t) }
