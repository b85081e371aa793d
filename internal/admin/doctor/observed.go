package doctor

import (
	"fmt"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

// checkObserved sums up what the hooks in observe mode have seen on all hosts.
func (d *doctor) checkObserved(f facts) {
	var queues, unasked []string
	hosts := map[string]bool{}
	for _, instance := range f.Instances {
		if instance.Hook("prolog", f.Configurations).Observes() {
			queues, hosts[instance.Host] = append(queues, instance.Queue), true
		}
	}
	if queues == nil {
		return
	}
	d.section("observe mode")
	var jobs, refused, misusing int
	observing := f.offers.Where(func(o site.Offer) bool { return hosts[o.Host] })
	for _, o := range observing {
		jobs, refused, misusing = jobs+o.Observed.Jobs, refused+o.Observed.Refused, misusing+o.Observed.Unasked
		for job := range strings.SplitSeq(o.Observed.LatestUnasked, "/") {
			if number, user, found := strings.Cut(job, ":"); found {
				unasked = append(unasked, fmt.Sprintf("%s of %s on %s", number, user, o.Host))
			}
		}
	}
	list := strings.Join(distinct(queues), ",")
	d.note("observed", "%s observed in %s: %d would have been refused, and %d used cards that they had not asked for", text.Count(jobs, "job"), list, refused, misusing)
	d.noteOn("observed", unasked, "the latest that used such cards: %s")
	d.noteOn("observed", observing.Where(func(o site.Offer) bool { return o.Observed.Refused+o.Observed.Unasked > 0 }).Hosts(), "gpusensor doctor has the details on %s")
	d.noteOn("observed", observing.Where(func(o site.Offer) bool { return o.HasGPUs() && !o.Reporting }).Hosts(), "these figures lack %s, whose sensor does not report")
	d.note("observed", "to switch the hooks on: gpusensor setup")
}

// checkObservedHere has the details of this host's latest jobs.
func (d *doctor) checkObservedHere(here state.Host) {
	summary, err := here.ObservedSummary()
	for _, running := range here.Observations() {
		summary = summary.With(running)
	}
	if summary.Jobs == 0 && err == nil {
		return
	}
	d.section("observed on this host")
	if err != nil {
		d.failed("state-unreadable", err, "")
	}
	d.note("observed-here", "%s since %s, of which %d would have been refused; removing %s starts the count anew",
		text.Count(summary.Jobs, "job"), summary.Since.Local().Format("2006-01-02 15:04"), summary.Refused, here.ObservedFile())
	const shown = 10
	for _, job := range summary.LatestRefused[max(len(summary.LatestRefused)-shown, 0):] {
		d.note("observed-here", "job %s of %s would have been refused: %s", job.JobID, job.Owner, text.Cut(job.Refusal, 300))
	}
	for _, job := range summary.LatestUnasked {
		d.note("observed-here", "job %s of %s asked for %s and used %d", job.JobID, job.Owner, text.Count(job.Asked(), "card"), len(job.Used))
	}
}
