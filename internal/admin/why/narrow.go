package why

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// term says what it takes for a condition to go away.
type term int

const (
	forGood term = iota
	untilRepaired
	untilFree
)

// stage is one condition. It either shuts seats out, or puts limits in force.
type stage struct {
	cause  Cause
	term   term
	demand *demand
	admits func(*seat) bool
	// ofMaster says that admits is only about the master task.
	ofMaster bool
	// ofQuotas tells the site's quotas from the other limits of the demand.
	ofQuotas bool
}

func (s *stage) governs(l *limit) bool {
	return s.admits == nil && l.demand == s.demand && (l.quota != nil) == s.ofQuotas
}

// stages returns the conditions from the most lasting on. Among those, the cards come first, so
// that the later ones speak of the hosts that have them. refusals are the scheduler's, by seat.
func (f *fit) stages(refusals map[string]string) (stages []stage) {
	shut := func(cause Cause, t term, d *demand, admits func(*seat) bool) {
		stages = append(stages, stage{cause: cause, term: t, demand: d, admits: admits})
	}
	within := func(cause Cause, d *demand, option, value string) {
		selection := sync.OnceValue(func() qstat.Selection { return f.cluster.qmaster.Select(option, value) })
		shut(cause, forGood, d, func(s *seat) bool { return selection()[s.Name] })
	}
	limit := func(cause Cause, t term, which func(*demand) bool) {
		for _, d := range f.demands {
			if d.isConsumable() && which(d) {
				stages = append(stages, stage{cause: cause, term: t, demand: d, ofQuotas: cause == quota})
			}
		}
	}
	match := func(cause Cause, t term, which func(*demand) bool) {
		for _, d := range f.demands {
			if !d.isConsumable() && which(d) {
				shut(cause, t, d, f.matcher(d, t))
			}
		}
	}
	all, notGPUs := func(*demand) bool { return true }, func(d *demand) bool { return !d.isGPUs() }
	isTime := func(d *demand) bool { return d.Type == qstat.Time }

	shut(tooLarge, forGood, nil, func(*seat) bool { return true }) // fails for want of hosts
	match(noMatch, forGood, func(d *demand) bool { return !isTime(d) })
	limit(tooLarge, forGood, (*demand).isGPUs)
	if f.Queues != nil {
		within(wrongQueue, nil, "-q", strings.Join(f.Queues, ","))
	}
	if f.Environment != "" {
		within(environment, nil, "-pe", f.Environment)
	}
	within(noAccess, nil, "-U", f.Owner)
	shut(noAccess, forGood, nil, func(s *seat) bool { return refusals[s.Name] == "" })
	limit(tooLarge, forGood, notGPUs)
	for _, d := range f.demands {
		// A host's value hides a queue's capacity unless that has less free, and so does a reservation.
		mayBeLess := d.isGPUs() || (f.cluster.reservations != nil || slices.ContainsFunc(f.seats, isHidden)) && !f.isLoadValue(d)
		if d.isConsumable() && !d.implicit && mayBeLess {
			within(tooLarge, d, "-l", d.Name+"="+d.Value)
			stages[len(stages)-1].ofMaster = d.Per == site.PerJob && f.FewestSlots > 1
		}
	}
	match(runTime, forGood, isTime)
	limit(quota, forGood, all)

	limit(outOfService, untilRepaired, func(d *demand) bool { return d.isGPUs() || d.isSlots() })
	shut(queueClosed, untilRepaired, nil, (*seat).isOpen)

	limit(quota, untilFree, all)
	limit(cardsTaken, untilFree, (*demand).isGPUs)
	limit(othersTaken, untilFree, notGPUs)
	match(underLoad, untilFree, (*demand).varies)
	shut(underLoad, untilFree, nil, func(s *seat) bool { return s.State == "" })
	return stages
}

func isHidden(s *seat) bool { return s.Hidden }

// isLoadValue reports whether some host has only a load value for the demand.
func (f *fit) isLoadValue(d *demand) bool {
	return !d.isGPUs() && slices.ContainsFunc(f.cluster.hosts, func(host qstat.Supply) bool { return host.Values[d.Name].Source == qstat.Load })
}

// matcher tests a demand that is no consumable: for good, or against the load of the moment.
func (f *fit) matcher(d *demand, t term) func(*seat) bool {
	relation, isLoad, varies := d.relation(), f.isLoadValue(d), d.varies()
	byText := map[string]bool{}
	return func(s *seat) bool {
		value, found := s.value(d.Name)
		switch {
		case !found && isLoad && !s.host.Up:
			return true
		case !found:
			return s.Hidden && f.cluster.qmaster.Select("-l", d.Name+"="+d.Value)[s.Name]
		case value.Source == qstat.Load && varies && t == forGood:
			total, isKnown := s.value(totalOf(d.Name))
			return !isKnown || d.meets(relation, total)
		case relation != "":
			meets, isKnown := byText[value.Text]
			if !isKnown {
				meets = d.meets(relation, value)
				byText[value.Text] = meets
			}
			return meets
		}
		return value.Source == qstat.Load && varies || f.cluster.qmaster.Select("-l", d.Name+"="+d.Value)[s.Name]
	}
}

// A rule is how many of a job's slots each of its hosts gets.
const anyNumber = 0

// rules returns the job's allocation rule. Where that is not known, it returns the loosest and the strictest.
func (f *fit) rules() []int {
	fixed, err := strconv.Atoi(f.environment.Rule)
	switch {
	case f.FewestSlots == 1 && err != nil, f.environment.Rule == "$pe_slots":
		return []int{f.FewestSlots}
	case err == nil && fixed > 0:
		return []int{fixed}
	case f.environment.Rule != "", f.spreads:
		return []int{anyNumber}
	}
	return []int{anyNumber, f.FewestSlots}
}

// outcome is where the narrowing ended.
type outcome struct {
	rule int
	// failed is the stage that left no room; nil if there is room.
	failed *stage
	// seats are those that had room before it.
	seats []*seat
}

func (o outcome) isForGood() bool { return o.failed != nil && o.failed.term == forGood }

// narrow applies one stage after another, until one leaves no room.
func (f *fit) narrow(rule int, stages []stage) outcome {
	for _, l := range f.limits {
		l.left = unlimited
	}
	seats := f.seats
	for _, s := range seats {
		s.barsMaster = false
	}
	for i := range stages {
		s, rest := &stages[i], seats
		if s.ofMaster {
			for _, candidate := range seats {
				candidate.barsMaster = candidate.barsMaster || !s.admits(candidate)
			}
		} else if s.admits != nil {
			rest = slices.DeleteFunc(slices.Clone(seats), func(candidate *seat) bool { return !s.admits(candidate) })
		}
		isStricter := len(rest) < len(seats) || i == 0 || s.ofMaster
		for _, l := range f.limits {
			if s.governs(l) {
				left := [...]float64{forGood: l.size, untilRepaired: l.sound, untilFree: l.free}[s.term]
				l.left, isStricter = left, isStricter || left < l.left
			}
		}
		if !isStricter {
			continue
		}
		rest, slots := f.place(rule, rest)
		if slots < f.FewestSlots {
			return outcome{rule, s, seats}
		}
		seats = rest
	}
	return outcome{rule, nil, seats}
}

// place returns the seats on which a part of the job could run, and how many of its slots fit
// on them together.
func (f *fit) place(rule int, seats []*seat) (usable []*seat, slots int) {
	usable = make([]*seat, 0, len(seats))
	for onHost := range byHost(seats) {
		before := len(usable)
		release(onHost)
		for _, s := range onHost {
			if s.room() > 0 && (f.FewestSlots > 1 || s.takesMaster()) {
				usable = append(usable, s)
			}
		}
		if fill(usable[before:], max(rule, 1)) < rule || rule == f.FewestSlots && !slices.ContainsFunc(usable[before:], (*seat).takesMaster) {
			usable = usable[:before]
		}
	}
	if !slices.ContainsFunc(usable, (*seat).takesMaster) {
		return usable, 0
	}
	release(usable)
	for onHost := range byHost(usable) {
		if slots >= f.FewestSlots {
			break
		}
		if rule == anyNumber {
			slots += fill(onHost, f.FewestSlots-slots)
		} else if fill(onHost, rule) == rule {
			slots += rule
		}
	}
	return usable, slots
}

func release(seats []*seat) {
	for _, s := range seats {
		for _, l := range s.limits {
			l.taken = 0
		}
	}
}

// fill takes up to that many slots on the seats, and returns how many it got.
func fill(seats []*seat, wanted int) (got int) {
	for _, s := range seats {
		slots := min(s.room(), wanted-got)
		got += slots
		for _, l := range s.limits {
			if l.isPerSlot() {
				l.taken += float64(slots) * l.demand.amount
			}
		}
	}
	return got
}

func (l *limit) isPerSlot() bool { return l.demand.Per == site.PerSlot && !l.each }

// times returns how often the demand fits into what is left.
func (l *limit) times() int {
	return int(max(min((l.left-l.taken)/l.demand.amount*(1+printedTo(l.demand.Type)), math.MaxInt32), 0))
}

// room returns how many more slots the seat can take.
func (s *seat) room() int {
	room := math.MaxInt32
	for _, l := range s.limits {
		if times := l.times(); l.isPerSlot() || times == 0 && l.demand.Per != site.PerJob {
			room = min(room, times)
		}
	}
	return room
}

func (s *seat) takesMaster() bool {
	return !s.barsMaster && !slices.ContainsFunc(s.limits, func(l *limit) bool { return l.demand.Per == site.PerJob && l.times() == 0 })
}

// isOpen reports whether the instance takes jobs, or would but for its load.
func (s *seat) isOpen() bool { return strings.Trim(s.State, "aA") == "" }

// lastingOnly returns the stages that the end of other jobs does not change.
func lastingOnly(stages []stage) []stage {
	return slices.DeleteFunc(slices.Clone(stages), func(s stage) bool { return s.term == untilFree })
}

// loosest returns the outcome under the loosest allocation rule that the job can have.
func (f *fit) loosest() outcome { return f.narrow(f.rules()[0], f.stages(nil)) }

// lacksGPUsForGood reports whether the job's queues could not give it its GPUs on an idle cluster,
// whoever owns it and whatever else it needs.
func (f *fit) lacksGPUsForGood() bool {
	stages := slices.DeleteFunc(f.stages(nil), func(s stage) bool {
		isForSlots := s.demand != nil && s.demand.isSlots() && f.cluster.site.SlotQueues != nil
		isForOthers := s.demand != nil && !s.demand.isGPUs() && !attribute.IsOurs(s.demand.Name) && !isForSlots
		return s.term != forGood || s.cause == noAccess || s.ofQuotas || isForOthers
	})
	return f.narrow(f.rules()[0], stages).failed != nil
}

// getsPartOfACard reports whether the allocation rule is sure to charge the job a fraction of a card.
func (f *fit) getsPartOfACard(request site.ScopedRequest) bool {
	rules, counting := f.rules(), f.cluster.site
	if len(rules) > 1 || rules[0] == anyNumber {
		return false
	}
	for _, d := range f.demands {
		if d.isGPUs() {
			d.count.Per = d.Per
			counting = counting.WithCount(d.count)
		}
	}
	_, err := counting.Needs(request.At(counting, site.Place{Slots: rules[0], Master: true}))
	return err != nil
}
