package doctor

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

var observedChecks = family{
	section: "observe mode",
	applies: func(f *facts) bool { return slices.ContainsFunc(f.offers, f.observes) },
	checks:  []check{{"observed", Note, observed}},
}

var observedHereChecks = family{
	section: "observed on this host", ofThisHost: true,
	applies: func(f *facts) bool { return f.here.observed.Jobs > 0 },
	checks:  []check{{"observed-here", Note, observedHere}},
}

func (f *facts) observes(o site.Offer) bool {
	return f.anyHooks(o, func(h hooks) bool { return h.installed && !h.enforced })
}

// observed sums up what the hooks in observe mode have seen on all hosts.
func observed(f *facts) []Finding {
	var queues, unasked []string
	for _, i := range f.Instances {
		if f.hooks[i.Name()].prolog.Observes() {
			queues = append(queues, i.Queue)
		}
	}
	var sum attribute.Observed
	hosts := f.offers.Where(f.observes)
	for _, o := range hosts {
		sum.Jobs += o.Observed.Jobs
		sum.Refused += o.Observed.Refused
		sum.Unasked += o.Observed.Unasked
		for job := range strings.SplitSeq(o.Observed.LatestUnasked, "/") {
			if number, user, found := strings.Cut(job, ":"); found {
				unasked = append(unasked, fmt.Sprintf("%s of %s on %s", number, user, o.Host))
			}
		}
	}
	silent := hosts.Where(func(o site.Offer) bool { return o.HasGPUs() && !o.Reporting })
	return slices.Concat(
		[]Finding{finding(noRemedy,
			"%s observed in %s: %d would have been refused, and %d used cards that they had not asked for",
			text.Count(sum.Jobs, "job"), list(text.Distinct(queues)), sum.Refused, sum.Unasked)},
		about(unasked, noRemedy, "the latest that used such cards: %s"),
		aboutHosts(silent.Hosts(), noRemedy, "these figures lack %s, whose sensor does not report"))
}

// observedHere has the details of this host's latest jobs.
func observedHere(f *facts) []Finding {
	const shown = 10
	seen := f.here.observed
	found := []Finding{finding(noRemedy,
		"%s since %s, of which %d would have been refused; removing %s starts the count anew",
		text.Count(seen.Jobs, "job"), seen.Since.Local().Format("2006-01-02 15:04"), seen.Refused, f.here.observedFile)}
	for _, job := range seen.LatestRefused[max(len(seen.LatestRefused)-shown, 0):] {
		found = append(found, finding(noRemedy, "job %s of %s would have been refused: %s",
			job.JobID, job.Owner, text.Cut(job.Refusal, 300)))
	}
	for _, job := range seen.LatestUnasked {
		found = append(found, finding(noRemedy, "job %s of %s asked for %s and used %d",
			job.JobID, job.Owner, text.Count(job.Asked(), "card"), len(job.Used)))
	}
	return found
}
