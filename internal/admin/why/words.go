package why

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

var plainModel = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\*([[:alnum:]]*\d[[:alnum:]]*)\*$`) })

// phrase names an amount of the resource, as in "4 H100s" or "8G of h_vmem".
func (f explainer) phrase(d *fit.Resource, amount float64) string {
	number, many := d.Spell(amount), amount != 1
	noun := "GPU"
	var kind []string
	for _, other := range f.Resources {
		if match := plainModel().FindStringSubmatch(other.Value); other.Name == attribute.Model.Name && match != nil && d.Count.IsWhole() {
			noun = strings.ToUpper(match[1])
		} else if attribute.IsOurs(other.Name) {
			kind = append(kind, asWritten(other))
		}
	}
	switch {
	case d.IsSlots():
		return text.Count(int(amount), "slot")
	case !d.IsGPUs():
		return number + " of " + d.Name
	case d.Count.Share:
		number, noun, many = "a share of "+number, "on a GPU", false
	case d.Count.Profile != "":
		noun = "MIG instance"
	case d.Count.Model != "":
		noun = strings.ToUpper(d.Count.Model)
	}
	if many && strings.HasSuffix(noun, "S") {
		noun += " cards"
	} else if many {
		noun += "s"
	}
	if d.Count.Profile != "" {
		noun += " of " + d.Count.Profile
	}
	if kind != nil {
		noun += " with " + strings.Join(kind, ",")
	}
	return number + " " + noun
}

func (f explainer) slotsPhrase() string {
	return text.Count(f.FewestSlots, "slot") + " in " + f.Environment
}

// asks sums up the request by its GPUs and its slots.
func (f explainer) asks() string {
	i := slices.IndexFunc(f.Resources, (*fit.Resource).IsGPUs)
	switch {
	case i < 0 && f.Environment == "":
		return "1 slot"
	case i < 0:
		return f.slotsPhrase()
	case f.FewestSlots == 1:
		return f.phrase(f.Resources[i], f.Resources[i].Amount)
	case f.Resources[i].Per == site.PerSlot:
		return f.slotsPhrase() + " with " + f.phrase(f.Resources[i], f.Resources[i].Amount) + " each"
	}
	return f.slotsPhrase() + " with " + f.phrase(f.Resources[i], f.Resources[i].Amount)
}

func nameOf(r qstat.Reservation) string { return fmt.Sprintf("reservation %d of %s", r.ID, r.Owner) }

func namesOf(instances []*fit.Instance, name func(*fit.Instance) string) []string {
	names := make([]string, len(instances))
	for i, s := range instances {
		names[i] = name(s)
	}
	return distinct(names)
}

func queuesOf(instances []*fit.Instance) string {
	return text.Some(namesOf(instances, func(s *fit.Instance) string { return s.Queue }))
}

// explain puts into words the stage that left no room.
func (f explainer) explain(o fit.Outcome, refusals map[string]string, a *Answer) {
	s, verdict := o.Failed, NotNow
	if o.IsForGood() {
		verdict = Never
	}
	say := func(format string, args ...any) { a.say(verdict, s.Cause, format, args...) }
	switch {
	case len(o.Instances) == 0:
		say("needs a queue, and the cluster has none")
	case s.Cause == fit.TooLarge && s.Resource == nil:
		say("asks for %s, which takes %d on each host, and there are too few hosts", f.slotsPhrase(), o.Rule)
	case s.Admits == nil:
		f.explainLimit(o, verdict, a)
	case s.Cause == fit.TooLarge:
		say("asks for %s, which is more than %s can give to a job", f.phrase(s.Resource, s.Resource.Amount), queuesOf(o.Instances))
	case s.Resource != nil:
		f.explainValue(o, verdict, a)
	case s.Cause == fit.WrongQueue:
		say("asks for %s, but what it needs (%s) is in %s", spellOptions([]string{"-q", strings.Join(f.Queues, ",")}), f.asks(), text.Some(namesOf(shutOut(o), f.placeName())))
	case s.Cause == fit.NoEnvironment:
		say("asks for the parallel environment %s, and the queues that would suit it (%s) do not offer that", f.Environment, queuesOf(shutOut(o)))
	case s.Cause == fit.NoAccess:
		say("has no access to the queues that would suit it (%s)", queuesOf(shutOut(o)))
		a.Scheduler = slices.DeleteFunc(namesOf(o.Instances, func(s *fit.Instance) string { return refusals[s.Name] }), func(line string) bool { return line == "" })
		if len(a.Scheduler) == 0 {
			a.Advice = "Their access lists leave out " + f.Owner + "; an administrator can change that."
		}
	case s.Cause == fit.QueueClosed:
		say("waits because the queues that would suit it take no jobs: %s", describeClosed(shutOut(o)))
		a.Advice = "It will start once they are open again; an administrator can tell when."
	default:
		say("waits because the hosts that have room for it (%s) are over their queue's load threshold",
			text.Some(namesOf(shutOut(o), func(s *fit.Instance) string { return s.Supply.Host })))
	}
}

// placeName names instances as closely as the job's -q does.
func (f explainer) placeName() func(*fit.Instance) string {
	if strings.Contains(strings.Join(f.Queues, ""), "@") {
		return func(s *fit.Instance) string { return s.Name }
	}
	return func(s *fit.Instance) string { return s.Queue }
}

func shutOut(o fit.Outcome) []*fit.Instance {
	return slices.DeleteFunc(slices.Clone(o.Instances), o.Failed.Admits)
}

// closedStates are qstat's letters, from the one that matters most.
var closedStates = []struct{ letters, words string }{
	{"u", "cannot be reached"}, {"E", "is in error"}, {"d", "is disabled"}, {"DC", "is closed by its calendar"},
	{"s", "is suspended"}, {"S", "is suspended for another queue's jobs"}, {"co", "is misconfigured"},
}

func describeClosed(instances []*fit.Instance) string {
	return text.Some(namesOf(instances, func(s *fit.Instance) string {
		for _, state := range closedStates {
			if strings.ContainsAny(s.State, state.letters) {
				return s.Name + " " + state.words
			}
		}
		return s.Name + " is in state " + s.State
	}))
}

// explainValue is for a resource that is no consumable.
func (f explainer) explainValue(o fit.Outcome, verdict Verdict, a *Answer) {
	d, name := o.Failed.Resource, o.Failed.Resource.Name
	if passing := slices.DeleteFunc(slices.Clone(o.Instances), func(s *fit.Instance) bool { return !o.Failed.Admits(s) }); len(passing) > 0 {
		hosts := namesOf(passing, func(s *fit.Instance) string { return s.Supply.Host })
		a.say(verdict, o.Failed.Cause, "asks for %s; only %s %s that, which is too little for %s",
			asWritten(d), text.Some(hosts), plural(len(hosts), "has", "have"), f.asks())
		return
	}
	if verdict == Never && f.IsLoadValue(d) {
		name = cmp.Or(model.TotalOf(name), name)
	}
	var values []string
	var best *fit.Instance
	most := math.Inf(-1)
	for _, s := range shutOut(o) {
		if value, found := s.Value(name); found {
			amount := value.Amount
			if amount > most {
				best, most = s, amount
			}
			if d.Type.IsAmount() {
				value.Text = d.Spell(amount)
			}
			values = append(values, value.Text)
		}
	}
	say := func(format string, args ...any) {
		a.say(verdict, o.Failed.Cause, "asks for %s, and "+format, append([]any{asWritten(d)}, args...)...)
	}
	hosts := "the hosts that would otherwise do"
	if len(o.Instances) == len(f.Instances) {
		hosts = "the hosts"
	}
	switch {
	case d.Type == qstat.Time && slices.ContainsFunc(o.Instances, fit.IsHidden):
		say("the queues for it (%s) allow less", queuesOf(o.Instances))
		return
	case best == nil:
		say("none of %s has %s", hosts, name)
		return
	case d.Name == "hostname":
		say("%s are %s", hosts, text.Some(distinct(values)))
		return
	case d.Relation() != "<=" || !d.Type.IsAmount():
		say("%s have %s", hosts, text.Some(distinct(values)))
		return
	case d.Type == qstat.Time:
		say("the most that the queues for it allow is %s (%s)", d.Spell(most), best.Queue)
	case verdict == NotNow:
		say("the most that %s have now is %s (%s)", hosts, d.Spell(most), best.Supply.Host)
	default:
		say("the most that %s have is %s (%s)", hosts, d.Spell(most), best.Supply.Host)
	}
	a.Figures = &Figures{Resource: d.Name, Wanted: d.Amount, Available: most, Host: best.Supply.Host}
}

// outOfServiceOn says what is wrong with a host's cards; "" if nothing is known to be.
func outOfServiceOn(host *qstat.Supply) string {
	if host.Error.Code != 0 && host.Cards == 0 {
		return "its driver does not answer (" + host.ErrorText() + ")"
	}
	var parts []string
	add := func(cards int, state string) {
		if cards > 0 {
			parts = append(parts, fmt.Sprint(text.Count(cards, "card"), plural(cards, " is ", " are "), state))
		}
	}
	add(host.Drained, "drained")
	add(host.Faulty, "faulty")
	if parts == nil {
		add(host.Unusable, "out of service or in use outside Grid Engine")
	}
	return strings.Join(parts, " and ")
}

// asWritten returns the item of -l as a user would write it.
func asWritten(d *fit.Resource) string {
	if d.Type == qstat.Time {
		return d.Name + "=" + d.Spell(d.Amount)
	}
	return spellOptions([]string{d.Name + "=" + d.Value})
}
