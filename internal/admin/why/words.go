package why

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

var plainModel = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\*([[:alnum:]]*\d[[:alnum:]]*)\*$`) })

// phrase names an amount of the demand, as in "4 H100s" or "8G of h_vmem".
func (f explainer) phrase(d *demand, amount float64) string {
	number, many := d.spell(amount), amount != 1
	noun := "GPU"
	var kind []string
	for _, other := range f.demands {
		if match := plainModel().FindStringSubmatch(other.Value); other.Name == attribute.Model.Name && match != nil && d.count.IsWhole() {
			noun = strings.ToUpper(match[1])
		} else if attribute.IsOurs(other.Name) {
			kind = append(kind, other.asWritten())
		}
	}
	switch {
	case d.isSlots():
		return text.Count(int(amount), "slot")
	case !d.isGPUs():
		return number + " of " + d.Name
	case d.count.Share:
		number, noun, many = "a share of "+number, "on a GPU", false
	case d.count.Profile != "":
		noun = "MIG instance"
	case d.count.Model != "":
		noun = strings.ToUpper(d.count.Model)
	}
	if many && strings.HasSuffix(noun, "S") {
		noun += " cards"
	} else if many {
		noun += "s"
	}
	if d.count.Profile != "" {
		noun += " of " + d.count.Profile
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
	i := slices.IndexFunc(f.demands, (*demand).isGPUs)
	switch {
	case i < 0 && f.Environment == "":
		return "1 slot"
	case i < 0:
		return f.slotsPhrase()
	case f.FewestSlots == 1:
		return f.phrase(f.demands[i], f.demands[i].amount)
	case f.demands[i].Per == site.PerSlot:
		return f.slotsPhrase() + " with " + f.phrase(f.demands[i], f.demands[i].amount) + " each"
	}
	return f.slotsPhrase() + " with " + f.phrase(f.demands[i], f.demands[i].amount)
}

func nameOf(r qstat.Reservation) string { return fmt.Sprintf("reservation %d of %s", r.ID, r.Owner) }

func namesOf(seats []*seat, name func(*seat) string) []string {
	names := make([]string, len(seats))
	for i, s := range seats {
		names[i] = name(s)
	}
	return distinct(names)
}

func queuesOf(seats []*seat) string {
	return text.Some(namesOf(seats, func(s *seat) string { return s.Queue }))
}

// explain puts into words the stage that left no room.
func (f explainer) explain(o outcome, refusals map[string]string, a *Answer) {
	s, verdict := o.failed, NotNow
	if o.isForGood() {
		verdict = Never
	}
	say := func(format string, args ...any) { a.say(verdict, s.cause, format, args...) }
	switch {
	case len(o.seats) == 0:
		say("needs a queue, and the cluster has none")
	case s.cause == tooLarge && s.demand == nil:
		say("asks for %s, which takes %d on each host, and there are too few hosts", f.slotsPhrase(), o.rule)
	case s.admits == nil:
		f.explainLimit(o, verdict, a)
	case s.cause == tooLarge:
		say("asks for %s, which is more than %s can give to a job", f.phrase(s.demand, s.demand.amount), queuesOf(o.seats))
	case s.demand != nil:
		f.explainValue(o, verdict, a)
	case s.cause == wrongQueue:
		say("asks for %s, but what it needs (%s) is in %s", spellOptions([]string{"-q", strings.Join(f.Queues, ",")}), f.asks(), text.Some(namesOf(shutOut(o), f.placeName())))
	case s.cause == environment:
		say("asks for the parallel environment %s, and the queues that would suit it (%s) do not offer that", f.Environment, queuesOf(shutOut(o)))
	case s.cause == noAccess:
		say("has no access to the queues that would suit it (%s)", queuesOf(shutOut(o)))
		a.Scheduler = slices.DeleteFunc(namesOf(o.seats, func(s *seat) string { return refusals[s.Name] }), func(line string) bool { return line == "" })
		if len(a.Scheduler) == 0 {
			a.Advice = "Their access lists leave out " + f.Owner + "; an administrator can change that."
		}
	case s.cause == queueClosed:
		say("waits because the queues that would suit it take no jobs: %s", closedSeats(shutOut(o)))
		a.Advice = "It will start once they are open again; an administrator can tell when."
	default:
		say("waits because the hosts that have room for it (%s) are over their queue's load threshold",
			text.Some(namesOf(shutOut(o), func(s *seat) string { return s.host.Host })))
	}
}

// placeName names seats as closely as the job's -q does.
func (f explainer) placeName() func(*seat) string {
	if strings.Contains(strings.Join(f.Queues, ""), "@") {
		return func(s *seat) string { return s.Name }
	}
	return func(s *seat) string { return s.Queue }
}

func shutOut(o outcome) []*seat { return slices.DeleteFunc(slices.Clone(o.seats), o.failed.admits) }

// closedStates are qstat's letters, from the one that matters most.
var closedStates = []struct{ letters, words string }{
	{"u", "cannot be reached"}, {"E", "is in error"}, {"d", "is disabled"}, {"DC", "is closed by its calendar"},
	{"s", "is suspended"}, {"S", "is suspended for another queue's jobs"}, {"co", "is misconfigured"},
}

func closedSeats(seats []*seat) string {
	return text.Some(namesOf(seats, func(s *seat) string {
		for _, state := range closedStates {
			if strings.ContainsAny(s.State, state.letters) {
				return s.Name + " " + state.words
			}
		}
		return s.Name + " is in state " + s.State
	}))
}

// explainValue is for a demand that is no consumable.
func (f explainer) explainValue(o outcome, verdict Verdict, a *Answer) {
	d, name := o.failed.demand, o.failed.demand.Name
	if passing := slices.DeleteFunc(slices.Clone(o.seats), func(s *seat) bool { return !o.failed.admits(s) }); len(passing) > 0 {
		hosts := namesOf(passing, func(s *seat) string { return s.host.Host })
		a.say(verdict, o.failed.cause, "asks for %s; only %s %s that, which is too little for %s",
			d.asWritten(), text.Some(hosts), plural(len(hosts), "has", "have"), f.asks())
		return
	}
	if verdict == Never && f.isLoadValue(d) {
		name = cmp.Or(totalOf(name), name)
	}
	var values []string
	var best *seat
	most := math.Inf(-1)
	for _, s := range shutOut(o) {
		if value, found := s.value(name); found {
			amount := value.Amount
			if amount > most {
				best, most = s, amount
			}
			if d.Type.IsAmount() {
				value.Text = d.spell(amount)
			}
			values = append(values, value.Text)
		}
	}
	say := func(format string, args ...any) {
		a.say(verdict, o.failed.cause, "asks for %s, and "+format, append([]any{d.asWritten()}, args...)...)
	}
	hosts := "the hosts that would otherwise do"
	if len(o.seats) == len(f.seats) {
		hosts = "the hosts"
	}
	switch {
	case d.Type == qstat.Time && slices.ContainsFunc(o.seats, isHidden):
		say("the queues for it (%s) allow less", queuesOf(o.seats))
		return
	case best == nil:
		say("none of %s has %s", hosts, name)
		return
	case d.Name == "hostname":
		say("%s are %s", hosts, text.Some(distinct(values)))
		return
	case d.relation() != "<=" || !d.Type.IsAmount():
		say("%s have %s", hosts, text.Some(distinct(values)))
		return
	case d.Type == qstat.Time:
		say("the most that the queues for it allow is %s (%s)", d.spell(most), best.Queue)
	case verdict == NotNow:
		say("the most that %s have now is %s (%s)", hosts, d.spell(most), best.host.Host)
	default:
		say("the most that %s have is %s (%s)", hosts, d.spell(most), best.host.Host)
	}
	a.Figures = &Figures{Resource: d.Name, Wanted: d.amount, Available: most, Host: best.host.Host}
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
