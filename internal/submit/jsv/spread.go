package jsv

import (
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/submit/spread"
)

// spreadAndEnforced is enforced for the job as the scheduler will get it.
func (v *verifier) spreadAndEnforced(s *submission, job *policy.Job) policy.Verdict {
	if misuse := spread.Misuse(v.site, job); misuse != "" {
		return policy.Refuse(spread.Rule, misuse)
	} else if v.lacksCards(job) {
		return policy.Refuse(spread.Rule, "-pe "+job.Environment+" is only for jobs with GPUs. qconf -spl lists the others")
	} else if !spread.Concerns(v.site, job) {
		return v.enforced(s, job)
	}
	c := v.cluster.Cluster()
	switch {
	case c != nil:
	case job.AtClient: // qmaster's JSV is still to see it
		return policy.Verdict{Job: *job}
	default:
		refusal := policy.Refuse(spread.Rule, "The cluster's hosts cannot be read just now. Try again")
		refusal.Temporary = true
		return refusal
	}
	cores := 0
	if v.policy != nil && v.policy.Mode != policy.Warn {
		cores = int(v.policy.Defaults.SlotsPerGPU)
	}
	translated := spread.Translate(c, *job, cores)
	if translated.Refusal != "" { // a host may just have been added
		if c = v.cluster.Recent(); c != nil {
			translated = spread.Translate(c, *job, cores)
		}
	}
	if translated.Refusal != "" {
		return translated
	}
	verdict := v.enforced(s, &translated.Job)
	if verdict.Refusal == "" {
		verdict.Changes = slices.Concat(translated.Changes, verdict.Changes)
		verdict.Rules = slices.Concat(translated.Rules, verdict.Rules)
	} else if translated.Changes != nil {
		verdict.Refusal += ". (-pe " + job.Environment + " " + s.minSlots + " stands for " +
			translated.Changes[0] + " " + translated.Changes[1] + ")"
	}
	return verdict
}

// lacksCards reports whether a job without any names one of setup's environments, which would let it round the
// limits of the site's own.
func (v *verifier) lacksCards(job *policy.Job) bool {
	if v.site == nil || site.SlotsPerHostIn(job.Environment) == 0 {
		return false
	}
	c := v.cluster.Cluster()
	return c != nil && c.Qmaster.Environment(job.Environment).Slots == site.PerHostSlots && c.Site.SlotQueues == nil &&
		!known.Request(c, known.Submission(c, job)).AsksForGPUs()
}

// sayTotal tells a job whose -pe has been translated how many cards it has asked for.
func (v *verifier) sayTotal(before, after *policy.Job) {
	if spread.Concerns(v.site, before) && before.Environment != after.Environment {
		v.say("ENV ADD ", site.TotalVariable, " ", strconv.Itoa(before.MinSlots))
	}
}
