package tend

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/admin/events"
	"gpusensor/internal/admin/idle"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/admin/why"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/sys/wait"
	"gpusensor/internal/text"
)

// idleRound is a round's look at the jobs that hold idle cards.
type idleRound struct {
	*round
	idle.Clock
	jobs  map[string]idle.Job
	known tended.IdleJobs
	// folderHangs keeps each further job from waiting for the usage records too.
	folderHangs bool
}

// watchIdle warns jobs, and decides which are ended. Their master hosts carry that out.
func (r *round) watchIdle() (err error) {
	stored := r.dir.IdleJobs()
	before, _ := stored.Load() // without it, each job is warned again and has all its time again
	w := idleRound{
		round: r, Clock: idle.Clock{Now: r.now, Fresh: r.observed.Cell.Lasting(), Watch: plan.TendSilence},
		jobs: idle.Jobs(r.state.Jobs, r.state.Site, r.observed.Hosts), known: tended.IdleJobs{},
	}
	for id, job := range w.jobs {
		if known, isKept := w.Follow(before[id], job); isKept {
			w.known[id] = known
		}
	}
	for _, id := range slices.Sorted(maps.Keys(before)) {
		if last := before[id]; last.End != nil && !w.known[id].Started.Equal(last.Started) {
			w.followEnd(id, last)
		}
	}
	endable, err := w.warn()
	if err == nil {
		err = w.end(endable)
	}
	switch {
	case r.DryRun:
		return err
	case len(w.known) == 0:
		return cmp.Or(err, stored.Remove())
	}
	return cmp.Or(err, stored.Save(w.known))
}

// isDry reports whether no job is really ended.
func (w *idleRound) isDry() bool { return w.rules.Idle.DryRun || w.rules.Mode == policy.Warn }

// warn returns the jobs that may be ended, the longest idle first.
func (w *idleRound) warn() (endable []string, err error) {
	first := w.rules.Idle.FirstWarning()
	ids := list.Where(slices.Sorted(maps.Keys(w.known)), func(id string) bool {
		return w.jobs[id].IdleOn != nil && w.IdleFor(w.known[id]) >= first
	})
	if ids == nil {
		return nil, nil
	}
	numbers := text.Distinct(list.Map(ids, func(id string) int { return w.jobs[id].Row.Number }))
	submissions, err := w.reader().Qstat().Submissions(w.ctx, numbers)
	if err != nil {
		return nil, err
	}
	warned := map[int]bool{} // an array gets one mail, and not one for each task
	for id, known := range w.known {
		if known.Mailed {
			warned[w.jobs[id].Row.Number] = true
		}
	}
	warnings := 0 // each reads usage records
	for _, id := range ids {
		row, known := w.jobs[id].Row, w.known[id]
		s, exists := submissions[row.Number]
		warn, end := w.rules.Idle.TimesOf(policy.IdleJob{
			User: row.Owner, Project: s.Project, Queues: w.queuesOf(id), Interactive: s.Interactive,
		})
		feared := end
		if end == policy.Never || w.isDry() || !idle.IsWatchedOnMaster(known) {
			feared = 0
		}
		if exists && known.Warning != "" && !known.Mailed {
			if known.Mailed = warned[row.Number] || w.mailWarning(id, known) == nil; known.Mailed {
				known.WarnedAt = w.Now // its owner may not have known before
			}
			w.known[id], warned[row.Number] = known, known.Mailed
		}
		switch {
		case !exists:
		case w.NeedsWarning(known, warn, feared) && max(warnings, w.mails) < mostMails:
			warnings++
			known.Address = s.MailTo
			if !address.MatchString(known.Address) {
				known.Address = row.Owner
			}
			w.known[id] = w.giveWarning(id, known, feared, known.Warning == "" && warned[row.Number])
			warned[row.Number] = w.known[id].Mailed
		case end != policy.Never && (feared == 0 || known.EndAfter != 0 && known.EndAfter <= end) &&
			w.MayEnd(known, warn, end):
			endable = append(endable, id)
		}
	}
	slices.SortStableFunc(endable, func(a, b string) int {
		return cmp.Compare(w.IdleFor(w.known[b]), w.IdleFor(w.known[a]))
	})
	return endable, nil
}

// queuesOf returns those that a job runs in, and those of which they are copies.
func (w *idleRound) queuesOf(id string) (queues []string) {
	for _, row := range w.state.Jobs {
		if row.Number == w.jobs[id].Row.Number && idle.ID(row) == id && !row.Waits() {
			queues = append(queues, row.Queue, w.state.Stored.Parents[row.Queue])
		}
	}
	return text.Distinct(queues)
}

func (w *idleRound) giveWarning(
	id string, known tended.IdleJob, end time.Duration, isMailedAlready bool,
) tended.IdleJob {
	idleFor := accounting.Span(w.IdleFor(known))
	known.WarnedAt, known.EndAfter, known.Mailed = w.Now, end, isMailedAlready
	known.Warning = "its GPUs have done nothing for " + idleFor + ", as of " + w.Now.Format("2006-01-02 15:04") + "."
	if report, found := w.reportOn(id, slices.Collect(maps.Keys(known.Reports))); found {
		for _, advice := range report.Advice {
			known.Warning += " " + text.Line(advice.Text)
		}
	}
	known.Warning += " If it no longer needs them, give them back with: qdel " + w.nameOf(id)
	if end != 0 {
		known.Warning += "\nAfter " + accounting.Span(end) + " without work it is ended, " +
			"if another job then waits for its cards."
	}
	e := events.Event{Kind: events.Idle, Message: "is warned: its GPUs have done nothing for " + idleFor}
	if !isMailedAlready {
		err := w.mailWarning(id, known)
		if known.Mailed = err == nil; err != nil {
			e.Message += "; no mail was sent: " + err.Error()
		}
	}
	w.noteOf(id, known, e)
	return known
}

func (w *idleRound) mailWarning(id string, known tended.IdleJob) error {
	return w.mail(known.Address, "gpusensor: job "+w.nameOf(id)+" holds idle GPUs",
		fmt.Sprintf("Your job %s on %s: %s\n", w.nameOf(id), text.Line(known.Host), known.Warning))
}

// nameOf returns a running job's as qdel takes it.
func (w *idleRound) nameOf(id string) string {
	if w.jobs[id].Row.Tasks == "" {
		return strings.TrimSuffix(id, ".1")
	}
	return id
}

func (w *idleRound) noteOf(id string, known tended.IdleJob, e events.Event) {
	e.Job, e.User, e.Hosts = id, known.Owner, []string{known.Host}
	e.Message = fmt.Sprintf("job %s of %s %s", id, known.Owner, e.Message)
	w.note(e)
}

// reportOn returns what "gpusensor job" would, from the records of some hosts.
func (w *idleRound) reportOn(id string, hosts []string) (_ accounting.JobReport, found bool) {
	job, _ := spool.ParseJobID(id)
	folder := usage.Folder(w.state.Stored.UsageDir)
	if folder == "" || w.folderHangs {
		return accounting.JobReport{}, false
	}
	records, inTime := wait.For(folderTimeout, func() (records []usage.Record) {
		keep := func(r usage.Record) error { records = append(records, r); return nil }
		present, _ := folder.Hosts()
		for _, host := range list.Where(present, func(name string) bool { return cluster.HasHost(hosts, name) }) {
			_, _ = folder.Read(host, usage.Scan{Job: job.Number, Each: keep, Damaged: func(error) {}}, time.Time{})
		}
		return records
	})
	w.folderHangs = !inTime
	offers := list.Map(w.observed.Hosts, func(h events.Host) site.Offer { return h.Offer })
	choices := accounting.ChoicesOf(w.state.Site, offers)
	return accounting.NewJobReport(job, records, choices, nil)
}

// end gives each waiting job the fewest idle ones that make room for it. Those that may have had their signal count
// first, so that no second job is ended for the same.
func (w *idleRound) end(endable []string) error {
	var candidates []string
	for _, id := range slices.Sorted(maps.Keys(w.known)) {
		if end := w.known[id].End; end != nil && w.jobs[id].IdleOn != nil {
			if w.Now.Before(end.Until.Add(end.Notice+w.Fresh)) || end.Until.IsZero() && slices.Contains(endable, id) {
				candidates = append(candidates, id)
			}
			if end.Until.After(w.Now) {
				end.Until = w.Now // unless it is renewed below
			}
		}
	}
	others := list.Where(endable, func(id string) bool { return !slices.Contains(candidates, id) })
	candidates = append(candidates, others...)
	mayUseCards := func(row qstat.Row) bool { return row.Waits() && !row.Held() && row.AsksForGPUs(w.state.Site) }
	if endable == nil || !slices.ContainsFunc(w.state.Jobs, mayUseCards) {
		return nil
	}
	waiters, err := why.Waiters(w.ctx, w.reader(), w.state.Stored, why.Question{Standing: w.standing})
	if err != nil {
		return err
	}
	for _, waiter := range waiters {
		chosen := idle.Fewest(candidates, func(ended []string) bool {
			hasEnded := map[string]bool{}
			for _, id := range ended {
				hasEnded[id] = true
			}
			return waiter.FitsWithout(func(row qstat.Row) bool { return hasEnded[idle.ID(row)] })
		})
		candidates = slices.DeleteFunc(candidates, func(id string) bool { return slices.Contains(chosen, id) })
		for _, id := range chosen {
			if slices.Contains(endable, id) {
				w.decideEnd(id, waiter.Job)
			}
		}
	}
	return nil
}

func (w *idleRound) decideEnd(id string, waiter int) {
	known := w.known[id]
	reason := fmt.Sprintf("its GPUs had done nothing for %s while job %d waited for them",
		accounting.Span(w.IdleFor(known)), waiter)
	if known.End == nil && w.isDry() || w.DryRun {
		w.noteOf(id, known, events.Event{Kind: events.Idle, Message: "would have been ended, since " + reason})
	}
	if known.End = (&tended.Ending{Reason: reason, Notice: w.noticeOf(w.jobs[id].Row)}); !w.isDry() {
		known.End.Until = w.Now.Add(time.Minute + w.Fresh)
	}
	w.known[id] = known
}

// noticeOf returns the notify time of the job's queue.
func (w *idleRound) noticeOf(row qstat.Row) time.Duration {
	for _, instance := range w.state.Instances {
		seconds, isTime := qstat.Amount(instance.Get("notify"))
		if isTime && instance.Queue == row.Queue && instance.Host == row.Host {
			return time.Duration(min(seconds, 3600)) * time.Second
		}
	}
	return time.Minute
}

// followEnd tells of a job that is gone since it was to be ended. Its record says whether that was why.
func (w *idleRound) followEnd(id string, last tended.IdleJob) {
	if last.End.Until.IsZero() {
		return
	}
	report, found := w.reportOn(id, []string{last.Host})
	at := slices.IndexFunc(report.Runs, func(r usage.Record) bool { return r.EndedIdle != "" })
	isRecent := w.Now.Before(last.End.Until.Add(last.End.Notice + w.Watch))
	what := "may have been ended" // without a record, it may also have ended by itself
	switch {
	case at >= 0:
		what, last.End.Reason = "was ended", text.Line(report.Runs[at].EndedIdle)
	case found && report.Running && isRecent && w.jobs[id].IdleOn == nil:
		w.known[id] = last // its last record has yet to come
		return
	case found || !isRecent:
		return
	}
	e := events.Event{Kind: events.Ended, Message: what + ", since " + last.End.Reason}
	name := strings.TrimSuffix(id, ".1")
	if err := w.mail(last.Address, "gpusensor: job "+name+" "+what+" for its idle GPUs",
		fmt.Sprintf("Your job %s %s.\n"+
			"Such a job gets the notify signal first. To see how it used its GPUs: gpusensor job %s\n",
			name, e.Message, name)); err != nil {
		e.Message += "; no mail was sent: " + err.Error()
	}
	w.noteOf(id, last, e)
}
