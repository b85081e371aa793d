package why

import (
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// isUntranslated reports whether the job has "-pe gpus" still, which the JSV should have replaced.
func (f *explainer) isUntranslated() bool {
	return f.Environment != "" && f.Environment == f.Site.Environment && f.PE.Slots == 0
}

func (f *explainer) explainUntranslated() {
	f.reply.say(Never, fit.NoEnvironment,
		"asks for -pe %s, which works only through the JSV, and that has not seen the job", f.Environment)
	f.reply.Advice = "Delete it and submit it again. If that does not help, an administrator can run gpusensor doctor."
}

// isSpread reports whether the job is for several hosts, in one of setup's parallel environments.
func (f *explainer) isSpread() bool {
	each := site.SlotsPerHostIn(f.Environment)
	return each > 0 && each < f.FewestSlots && f.GPUs() != nil
}

// explainTooFewHosts is for such a job, given what each host must have.
func (f *explainer) explainTooFewHosts(limit *fit.Limit) {
	each, s := site.SlotsPerHostIn(f.Environment), f.outcome.Failed
	_, slots := f.Place(each, f.outcome.Instances)
	wanted, found := f.FewestSlots/each, slots/each
	states := [...]string{fit.ForGood: "", fit.UntilRepaired: " in service", fit.UntilFree: " free"}
	need := f.phrase(s.Resource, limit.Draw(each)) + states[s.Term]
	if s.Resource.Name == attribute.WholeHost {
		need = "no other job"
	}
	f.reply.Figures = &Figures{Resource: "hosts", Wanted: float64(wanted), Available: float64(found)}
	if found == 0 {
		f.blame("needs %s, each with %s; there is none", text.Count(wanted, "host"), need)
	} else {
		f.blame("needs %s, each with %s; there %s only %d",
			text.Count(wanted, "host"), need, text.Plural(found, "is", "are"), found)
	}
}
