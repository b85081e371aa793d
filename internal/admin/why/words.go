package why

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

var plainModel = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\*([[:alnum:]]*\d[[:alnum:]]*)\*$`)
})

// phrase names an amount of the resource, as in "4 H100s" or "8G of h_vmem".
func (e *explainer) phrase(r *fit.Resource, amount float64) string {
	number, many := r.Spell(amount), amount != 1
	noun := "GPU"
	var kind []string
	for _, other := range e.Resources {
		match := plainModel().FindStringSubmatch(other.Value)
		if other.Name == attribute.Model.Name && match != nil && r.Count.IsWhole() {
			noun = strings.ToUpper(match[1])
		} else if attribute.IsOurs(other.Name) && other.Name != attribute.WholeHost {
			kind = append(kind, asWritten(other))
		}
	}
	switch {
	case r.IsSlots():
		return text.Count(int(amount), "slot")
	case !r.IsGPUs():
		return number + " of " + r.Name
	case r.Count.Share:
		number, noun, many = "a share of "+number, "on a GPU", false
	case r.Count.Profile != "":
		noun = "MIG instance"
	case r.Count.Model != "":
		noun = strings.ToUpper(r.Count.Model)
	}
	if many && strings.HasSuffix(noun, "S") {
		noun += " cards"
	} else if many {
		noun += "s"
	}
	if r.Count.Profile != "" {
		noun += " of " + r.Count.Profile
	}
	if kind != nil {
		noun += " with " + strings.Join(kind, ",")
	}
	return number + " " + noun
}

func (e *explainer) slotsPhrase() string {
	return text.Count(e.FewestSlots, "slot") + " in " + e.Environment
}

// asks sums up the request by its GPUs and its slots.
func (e *explainer) asks() string {
	switch r := e.GPUs(); {
	case r == nil && e.Environment == "":
		return "1 slot"
	case r == nil:
		return e.slotsPhrase()
	case e.FewestSlots == 1:
		return e.phrase(r, r.Amount)
	default:
		return e.slotsWith(r)
	}
}

// slotsWith names the slots together with what they take of a resource.
func (e *explainer) slotsWith(r *fit.Resource) string {
	switch {
	case r.IsSlots():
		return e.slotsPhrase()
	case r.Per == site.PerSlot:
		return e.slotsPhrase() + " with " + e.phrase(r, r.Amount) + " each"
	}
	return e.slotsPhrase() + " with " + e.phrase(r, r.Amount)
}

func nameOf(r *qstat.Reservation) string { return fmt.Sprintf("reservation %d of %s", r.ID, r.Owner) }

// keptFor names the reservation that has a part of a host now; "" if there is none.
func (p *inquiry) keptFor(host string) string {
	if r := p.ReservationInForceOn(host); r != nil {
		return "kept for " + nameOf(r) + " until " + clock(r.End, p.Now)
	}
	return ""
}

// countIs returns "1 card is" or "2 cards are".
func countIs(n int, noun string) string { return text.Count(n, noun) + text.Plural(n, " is", " are") }

// namesOf returns each name once, in order.
func namesOf[T any](things []T, name func(T) string) []string {
	return text.Distinct(list.Map(things, name))
}

func queueOf(s *fit.Instance) string { return s.Queue }
func hostOf(s *fit.Instance) string  { return s.Host }

func queuesOf(instances []*fit.Instance) string { return text.Some(namesOf(instances, queueOf)) }

// blame sets the reason, with the verdict and the cause of the condition that left no room.
func (e *explainer) blame(format string, args ...any) {
	verdict := NotNow
	if e.outcome.IsForGood() {
		verdict = Never
	}
	e.reply.say(verdict, e.outcome.Failed.Cause, format, args...)
}

// explain puts that condition into words.
func (e *explainer) explain() {
	switch o, s := e.outcome, e.outcome.Failed; {
	case len(o.Instances) == 0:
		e.blame("needs a queue, and the cluster has none")
	case s.Cause == fit.TooLarge && s.Resource == nil:
		e.blame("asks for %s, which takes %d on each host, and there are too few hosts", e.slotsPhrase(), o.Rule)
	case s.Admits == nil:
		e.explainLimit()
	case s.Cause == fit.TooLarge:
		e.blame("asks for %s, which is more than %s can give to a job",
			e.phrase(s.Resource, s.Resource.Amount), queuesOf(o.Instances))
	case s.Resource != nil:
		e.explainValue()
	case s.Cause == fit.WrongQueue:
		queues, place := strings.Join(e.Queues, ","), queueOf
		if strings.Contains(queues, "@") { // as closely as the job names them
			place = func(s *fit.Instance) string { return s.Name }
		}
		e.blame("asks for %s, but what it needs (%s) is in %s",
			spellOptions([]string{"-q", queues}), e.asks(), text.Some(namesOf(o.ShutOut(), place)))
	case s.Cause == fit.NoEnvironment:
		e.blame("asks for the parallel environment %s, and the queues that would suit it (%s) do not offer that",
			e.Environment, queuesOf(o.ShutOut()))
	case s.Cause == fit.NoAccess:
		e.blame("has no access to the queues that would suit it (%s)", queuesOf(o.ShutOut()))
		lines := namesOf(o.Instances, func(s *fit.Instance) string { return e.refusals[s.Name] })
		e.reply.Scheduler = list.Where(lines, func(line string) bool { return line != "" })
		if e.reply.Scheduler == nil {
			e.reply.Advice = "Their access lists leave out " + e.Owner + "; an administrator can change that."
		}
	case s.Cause == fit.QueueClosed:
		e.blame("waits because the queues that would suit it take no jobs: %s", describeClosed(o.ShutOut()))
		e.reply.Advice = "It will start once they are open again; an administrator can tell when."
	default:
		e.blame("waits because the hosts that have room for it (%s) are over their queue's load threshold",
			text.Some(namesOf(o.ShutOut(), hostOf)))
	}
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
func (e *explainer) explainValue() {
	o, r, name := e.outcome, e.outcome.Failed.Resource, e.outcome.Failed.Resource.Name
	if hosts := namesOf(list.Where(o.Instances, o.Failed.Admits), hostOf); len(hosts) > 0 {
		e.blame("asks for %s; only %s %s that, which is too little for %s",
			asWritten(r), text.Some(hosts), text.Plural(len(hosts), "has", "have"), e.asks())
		return
	}
	if o.IsForGood() && e.IsLoadValue(r) {
		name = cmp.Or(model.TotalOf(name), name)
	}
	amountAt := func(s *fit.Instance) float64 { value, _ := s.Value(name); return value.Amount }
	having := list.Where(o.Instances, func(s *fit.Instance) bool { _, found := s.Value(name); return found })
	values := text.Some(namesOf(having, func(s *fit.Instance) string {
		if value, _ := s.Value(name); !r.Type.IsAmount() {
			return value.Text
		}
		return r.Spell(amountAt(s))
	}))
	say := func(format string, args ...any) {
		e.blame("asks for %s, and %s", asWritten(r), fmt.Sprintf(format, args...))
	}
	hosts := "the hosts that would otherwise do"
	if len(o.Instances) == len(e.Instances) {
		hosts = "the hosts"
	}
	switch {
	case r.Type == qstat.Time && slices.ContainsFunc(o.Instances, fit.IsHidden):
		say("the queues for it (%s) allow less", queuesOf(o.Instances))
	case having == nil:
		say("none of %s has %s", hosts, name)
	case r.Name == "hostname":
		say("%s are %s", hosts, values)
	case r.Relation() != "<=" || !r.Type.IsAmount():
		say("%s have %s", hosts, values)
	default:
		best := slices.MaxFunc(having, func(a, b *fit.Instance) int { return cmp.Compare(amountAt(a), amountAt(b)) })
		whose, where := hosts+" have", best.Host
		if r.Type == qstat.Time {
			whose, where = "the queues for it allow", best.Queue
		} else if !o.IsForGood() {
			whose += " now"
		}
		say("the most that %s is %s (%s)", whose, r.Spell(amountAt(best)), where)
		e.reply.Figures = &Figures{Resource: r.Name, Wanted: r.Amount, Available: amountAt(best), Host: best.Host}
	}
}

// outOfServiceOn says what is wrong with a host's cards; "" if nothing is known to be.
func outOfServiceOn(host *qstat.Supply) string {
	if host.Error.Code != 0 && host.Cards == 0 {
		return "its driver does not answer (" + host.ErrorText() + ")"
	}
	var parts []string
	add := func(cards int, state string) {
		if cards > 0 {
			parts = append(parts, countIs(cards, "card")+" "+state)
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
func asWritten(r *fit.Resource) string {
	if r.Type == qstat.Time {
		return r.Name + "=" + r.Spell(r.Amount)
	}
	return spellOptions([]string{r.Name + "=" + r.Value})
}
