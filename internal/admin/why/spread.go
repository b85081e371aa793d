package why

import (
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// isUntranslated reports whether the job has "-pe gpus" still, which the JSV should have replaced.
func (e *explainer) isUntranslated() bool {
	return e.Environment != "" && e.Environment == e.Site.Environment && e.PE.Slots == 0
}

func (e *explainer) explainUntranslated() {
	e.reply.say(Never, fit.NoEnvironment,
		"asks for -pe %s, which works only through the JSV, and that has not seen the job", e.Environment)
	e.reply.Advice = "Delete it and submit it again. If that does not help, an administrator can run gpusensor doctor."
}

// isSpread reports whether the job is for several hosts, in one of setup's parallel environments.
func (e *explainer) isSpread() bool {
	each := site.SlotsPerHostIn(e.Environment)
	return each > 0 && each < e.FewestSlots && e.GPUs() != nil
}

// explainTooFewHosts is for such a job, given what each host must have.
func (e *explainer) explainTooFewHosts(limit *fit.Limit) {
	each, s := site.SlotsPerHostIn(e.Environment), e.outcome.Failed
	_, slots := e.Place(each, e.outcome.Instances)
	wanted, found := e.FewestSlots/each, slots/each
	states := [...]string{fit.ForGood: "", fit.UntilRepaired: " in service", fit.UntilFree: " free"}
	need := e.phrase(s.Resource, limit.Draw(each)) + states[s.Lasts]
	if s.Resource.Name == attribute.WholeHost {
		need = "no other job"
	}
	e.reply.Figures = &Figures{Resource: "hosts", Wanted: float64(wanted), Available: float64(found)}
	if found == 0 {
		e.blame("needs %s, each with %s; there is none", text.Count(wanted, "host"), need)
	} else {
		e.blame("needs %s, each with %s; there %s only %d",
			text.Count(wanted, "host"), need, text.Plural(found, "is", "are"), found)
	}
}
