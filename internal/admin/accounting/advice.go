package accounting

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// Advice is something that a job's figures show, with what to do about it.
type Advice struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// The kinds of Advice.
const (
	failed      = "failed"
	notCharged  = "not_charged"
	endedIdle   = "ended_idle"
	slow        = "slow"
	cutShort    = "cut_short"
	stale       = "stale"
	unseenHosts = "unseen_hosts"
	fewSamples  = "few_samples"
	unused      = "unused"
	idleAtEnd   = "idle_at_end"
	mostlyIdle  = "mostly_idle"
	overShare   = "over_share"
	smaller     = "smaller"
)

const (
	// minSamples is how many readings it takes to say anything about a GPU's use.
	minSamples = 5
	// contextBytes is more than a process takes that has only opened a card.
	contextBytes = 1 << 30
	// lowUtilization is the mean below which cards count as mostly idle.
	lowUtilization = 30
	// minIdleEnd is the seconds from which an idle end is worth telling, if it is also a quarter of the run.
	minIdleEnd = 600
)

func canBeJudged(g usage.GPU) bool { return g.Samples >= minSamples }

// wasUnused is false for a card that ran nothing but held the job's data.
func wasUnused(g usage.GPU) bool {
	return canBeJudged(g) && g.BusySamples == 0 && (g.PeakMemory == nil || *g.PeakMemory < contextBytes)
}

// use is what all of a job's GPUs come to.
type use struct {
	// judged counts the GPUs with enough samples, and unused those of them that did nothing.
	held, judged, unused int
	// mostHeld and mostUsed are the most GPUs of any one run.
	mostHeld, mostUsed int
	// idlePlaces are the runs that have unused GPUs.
	idlePlaces []string
	// working sums the GPUs that were used, and leastMemory is the size of the smallest.
	working     total
	leastMemory uint64
	// hasParts says that a MIG instance or a share is among those.
	hasParts bool
	// lacksMean says that one of those has no utilisation of its own.
	lacksMean bool
}

func useOf(j JobReport) (u use) {
	for _, r := range j.Runs {
		if u.held += len(r.GPUs); !slices.ContainsFunc(r.GPUs, canBeJudged) {
			continue // as a task that has just started: it shows neither use nor the lack of it
		}
		used := 0
		for _, g := range r.GPUs {
			if canBeJudged(g) {
				u.judged++
			}
			if wasUnused(g) {
				u.unused++
				continue
			}
			used++
			u.working.add(&r, &g, 1, nil)
			u.hasParts, u.lacksMean = u.hasParts || !g.IsWhole(), u.lacksMean || !g.HasUtilization()
			if u.leastMemory == 0 || g.Memory < u.leastMemory {
				u.leastMemory = g.Memory
			}
		}
		if used < len(r.GPUs) {
			u.idlePlaces = append(u.idlePlaces, j.place(r))
		}
		u.mostHeld, u.mostUsed = max(u.mostHeld, len(r.GPUs)), max(u.mostUsed, used)
	}
	return u
}

// advisor gathers the advice on one job.
type advisor struct {
	JobReport
	use
	list []Advice
}

func (a *advisor) add(kind, format string, args ...any) {
	a.list = append(a.list, Advice{kind, fmt.Sprintf(format, args...)})
}

// places names the runs for which the condition holds.
func (j JobReport) places(holds func(usage.Record) bool) (places []string) {
	for _, r := range j.Runs {
		if holds(r) {
			places = append(places, j.place(r))
		}
	}
	return places
}

// tense returns the words for a job that has ended, or those for one that runs.
func (j JobReport) tense(ended, running string) string {
	if j.Running {
		return running
	}
	return ended
}

func (j JobReport) advise(choices Choices) []Advice {
	a := advisor{j, useOf(j), []Advice{}}
	hasIncidents := a.onCards()
	a.onFreeTime()
	a.onIdleEnding()
	a.onLostRuns()
	a.onSlowCards()
	a.onHosts()
	switch {
	case a.judged == 0 && slices.ContainsFunc(j.Runs, func(r usage.Record) bool { return r.Version > 1 }):
		a.add(fewSamples, "There are too few samples to judge its use: one is taken at each load report, and it takes %d.",
			minSamples)
	case a.judged == 0, hasIncidents: // a card that has failed looks unused
	default:
		if a.onUnused(); a.unused < a.judged {
			a.onIdleness()
			a.onMemory(choices)
		}
	}
	return a.list
}

func (a *advisor) onCards() (hasIncidents bool) {
	const maxTold = 5
	runs := slices.DeleteFunc(slices.Clone(a.Runs), func(r usage.Record) bool { return r.Incidents == nil })
	for _, r := range runs[:min(len(runs), maxTold)] {
		a.add(failed, "%s: %s.", a.place(r), strings.Join(r.Incidents, "; "))
	}
	if len(runs) > 0 {
		a.add(failed, "A card failed or raised an error in %s. "+
			"Check the job's results, and submit it again if they are not whole.", text.Count(len(runs), "run"))
	}
	return len(runs) > 0
}

func (a *advisor) onFreeTime() {
	free := 0.0
	places := a.places(func(r usage.Record) bool { return slices.ContainsFunc(r.GPUs, hasFailed) })
	for _, r := range a.Runs {
		for _, g := range list.Where(r.GPUs, hasFailed) {
			free += r.Seconds * g.Cards()
		}
	}
	if places != nil {
		a.add(notCharged, "Its time on a card that failed is free: %s GPU hours are not charged (%s).",
			hours(free), text.Some(text.Distinct(places)))
	}
}

func hasFailed(g usage.GPU) bool { return g.Failed }

// onIdleEnding gives the first reason, since each host of a parallel job and each task may have one.
func (a *advisor) onIdleEnding() {
	ended := list.Where(a.Runs, func(r usage.Record) bool { return r.EndedIdle != "" })
	if ended == nil {
		return
	}
	which := "It was ended"
	if tasks := text.Distinct(list.Map(ended, func(r usage.Record) int { return r.Task })); len(tasks) > 1 {
		which = fmt.Sprintf("%d tasks were ended for idle cards, task %d", len(tasks), ended[0].Task)
	} else if a.Array {
		which = fmt.Sprintf("Task %d was ended", ended[0].Task)
	}
	a.add(endedIdle, "%s because %s. Do the work that needs no GPU in a job without one.", which, ended[0].EndedIdle)
}

func (a *advisor) onLostRuns() {
	if lost := a.places(func(r usage.Record) bool { return r.CutShort }); lost != nil {
		a.add(cutShort, "The end of the job was not seen (%s), as when a host crashes. "+
			"Its figures stop at the last sample that was saved.", text.Some(lost))
	}
	if silent := a.places(isStale); silent != nil {
		a.add(stale, "No figures have come for over an hour (%s), so the job may have ended there. "+
			"qstat -j %d says whether it runs.", text.Some(silent), a.Job)
	}
}

// isStale holds for a run whose host has not been heard from, as when it crashed and is still down.
func isStale(r usage.Record) bool { return r.Running && time.Since(r.End()) > overdue }

func (a *advisor) onSlowCards() {
	var places []string
	for _, r := range a.Runs {
		for _, sentence := range r.Slowdowns() {
			places = append(places, a.place(r)+": "+sentence)
		}
	}
	if places != nil {
		a.add(slow, "%s. That is the host's fault: it costs time, and leaves the results as they are.", text.Some(places))
	}
}

// onHosts tells of the hosts on which a parallel job started no task.
func (a *advisor) onHosts() {
	recorded := map[int]int{} // hosts by task
	var withoutTask []string
	for i, r := range a.Runs {
		if r.NoTask {
			withoutTask = append(withoutTask, fmt.Sprintf("%s on %s for %s", r.Held(), a.place(r), span(r.Seconds)))
		}
		if i == 0 || r.Task != a.Runs[i-1].Task || r.Host != a.Runs[i-1].Host {
			recorded[r.Task]++
		}
	}
	lacksHosts := func(r usage.Record) bool { return r.Hosts > recorded[r.Task] }
	if withoutTask != nil {
		a.add(unseenHosts, "It held %s without starting a task there through Grid Engine. "+
			"Check that it uses all of its hosts, or request fewer.", text.Some(withoutTask))
	} else if i := slices.IndexFunc(a.Runs, lacksHosts); i >= 0 {
		a.add(unseenHosts, "There are figures from only %d of its %d hosts. "+
			"If it was given GPUs on the others, check that it starts tasks there through Grid Engine.",
			recorded[a.Runs[i].Task], a.Runs[i].Hosts)
	}
}

func (a *advisor) onUnused() {
	held, verb := text.Count(a.held, a.Runs[0].GPUs[0].Noun()), a.tense("were never used", "have not been used so far")
	if a.unused == 1 {
		verb = a.tense("was never used", "has not been used so far")
	}
	some := fmt.Sprintf("%d of its %s %s", a.unused, held, verb)
	switch {
	case a.unused == 0:
	case a.unused == a.held:
		a.add(unused, "Its %s %s. Check that the program finds CUDA, or submit it without a GPU.",
			strings.TrimPrefix(held, "1 "), verb)
	case a.mostUsed == 0:
		a.add(unused, "%s, and the others have too few samples. Check that the program finds CUDA.", some)
	case a.mostUsed == a.mostHeld:
		a.add(unused, "%s (%s). Check that the program finds a GPU there.", some, text.Some(a.idlePlaces))
	case a.Parallel && len(a.Runs) > 1:
		a.add(unused, "%s. Request %d on each host, or make the program use them all.", some, a.mostUsed)
	default:
		a.add(unused, "%s. Request %d, or make the program use them all.", some, a.mostUsed)
	}
}

// idleEnd returns for how many seconds at its end none of a run's cards did anything; 0 if that is not worth telling.
func idleEnd(r usage.Record) float64 {
	least := 1.0
	for _, g := range r.GPUs {
		points, idle := g.History.Points(), 0
		for _, point := range slices.Backward(points) {
			if point == nil || *point > 0 {
				break
			}
			idle++
		}
		if !g.HasUtilization() || idle == 0 {
			return 0
		}
		least = min(least, float64(idle-1)/float64(len(points))) // the last point may stand for next to no time
	}
	if least*r.Seconds < max(minIdleEnd, r.Seconds/4) || isStale(r) {
		return 0
	}
	return least * r.Seconds
}

func (a *advisor) onIdleness() {
	shortest := math.Inf(1)
	for _, r := range a.Runs {
		shortest = min(shortest, idleEnd(r))
	}
	if shortest > 0 {
		a.add(idleAtEnd, a.tense(
			"Its GPUs did nothing for the last %s or more. What it does at its end could be a job without a GPU.",
			"Its GPUs have done nothing for the last %s or more. Check that it does not hang."), span(shortest))
	} else if idle := a.working.amounts(nil).Idle; !a.lacksMean && idle != nil && 100-*idle < lowUtilization {
		a.add(mostlyIdle, "The GPUs that it used were busy for only %s of the time. "+
			"Often a job waits for its data or its CPUs.", percent(100-*idle))
	}
}

func (a *advisor) onMemory(choices Choices) {
	for _, r := range a.Runs {
		for _, g := range r.GPUs {
			if g.Share && g.PeakMemory != nil && *g.PeakMemory > g.Memory {
				a.add(overShare, "It took %s, more than its share of %s, which others on the card may lack. Request more.",
					size(float64(*g.PeakMemory)), size(float64(g.Memory)))
				return
			}
		}
	}
	peak, idle := float64(a.working.peak), a.working.amounts(nil).Idle
	if peak == 0 || a.judged < a.held { // a run with few samples may have had its peak between them
		return
	}
	mayShare := a.mostUsed == 1 && !a.Parallel && (a.hasParts || idle != nil && *idle >= 50)
	needed := need{bytes: peak * headroom, held: float64(a.leastMemory)}
	var fits []string
	if !a.hasParts {
		fits = needed.smallestOf(choices.cards)
	}
	if mayShare {
		fits = append(fits, choices.partsFor(needed)...)
	}
	if fits != nil {
		a.add(smaller, "No sample showed more than %s of memory in use. %s %s.",
			size(peak), a.tense("It would have fitted", "So far it would fit"), strings.Join(fits, ", or "))
	}
}
