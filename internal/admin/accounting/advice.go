package accounting

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/host/usage"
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

// wasUnused is false for a card that ran nothing but held the job's data.
func wasUnused(g *usage.GPU) bool {
	return g.Samples >= minSamples && g.BusySamples == 0 && (g.PeakMemory == nil || *g.PeakMemory < contextBytes)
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

func (j JobReport) use() (u use) {
	for i := range j.Runs {
		r, used := &j.Runs[i], 0
		if u.held += len(r.GPUs); !slices.ContainsFunc(r.GPUs, func(g usage.GPU) bool { return g.Samples >= minSamples }) {
			continue // as a task that has just started: it shows neither use nor the lack of it
		}
		for n := range r.GPUs {
			g := &r.GPUs[n]
			if g.Samples >= minSamples {
				u.judged++
			}
			if wasUnused(g) {
				u.unused++
				continue
			}
			used++
			u.working.add(r, g, 1)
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

type adviceList []Advice

func (l *adviceList) add(kind, format string, args ...any) {
	*l = append(*l, Advice{kind, fmt.Sprintf(format, args...)})
}

func (j JobReport) advise(choices Choices) []Advice {
	list, u := adviceList{}, j.use()
	j.adviseOnFaults(&list)
	j.adviseOnSlowCards(&list)
	j.adviseOnHosts(&list)
	if u.judged == 0 {
		if slices.ContainsFunc(j.Runs, func(r usage.Record) bool { return r.Version > 1 }) {
			list.add(fewSamples, "There are too few samples to judge its use: one is taken at each load report, and it takes %d.", minSamples)
		}
		return list
	}
	if slices.ContainsFunc(list, func(a Advice) bool { return a.Kind == failed }) {
		return list // a card that has failed looks unused
	}
	j.adviseOnUnused(&list, u)
	if u.unused == u.judged {
		return list
	}
	if idle := u.working.amounts().Idle; !j.adviseOnIdleEnd(&list) && !u.lacksMean && idle != nil && 100-*idle < lowUtilization {
		list.add(mostlyIdle, "The GPUs that it used were busy for only %s of the time. Often a job waits for its data or its CPUs.", percent(100-*idle))
	}
	j.adviseOnMemory(&list, u, choices)
	return list
}

func (j JobReport) adviseOnFaults(list *adviceList) {
	const maxTold = 5
	var lost, silent []string
	told := 0
	for i := range j.Runs {
		r := &j.Runs[i]
		if r.CutShort {
			lost = append(lost, j.place(r))
		}
		if isStale(r) {
			silent = append(silent, j.place(r))
		}
		if r.Incidents != nil {
			if told++; told <= maxTold {
				list.add(failed, "%s: %s.", j.place(r), strings.Join(r.Incidents, "; "))
			}
		}
	}
	if told > 0 {
		list.add(failed, "A card failed or raised an error in %s. Check the job's results, and submit it again if they are not whole.", text.Count(told, "run"))
	}
	if lost != nil {
		list.add(cutShort, "The end of the job was not seen (%s), as when a host crashes. Its figures stop at the last sample that was saved.", text.Some(lost))
	}
	if silent != nil {
		list.add(stale, "No figures have come for over an hour (%s), so the job may have ended there. qstat -j %d says whether it runs.", text.Some(silent), j.Job)
	}
}

func (j JobReport) adviseOnSlowCards(list *adviceList) {
	var places []string
	for i := range j.Runs {
		for _, sentence := range j.Runs[i].Slowdowns() {
			places = append(places, j.place(&j.Runs[i])+": "+sentence)
		}
	}
	if places != nil {
		list.add(slow, "%s. That is the host's fault: it costs time, and leaves the results as they are.", text.Some(places))
	}
}

// isStale holds for a run whose host has not been heard from, as when it crashed and is still down.
func isStale(r *usage.Record) bool { return r.Running && time.Since(r.End()) > overdue }

// adviseOnHosts tells of hosts that no hook ran on, and which therefore have no record.
func (j JobReport) adviseOnHosts(list *adviceList) {
	recorded := map[int]int{} // hosts by task
	var withoutTask []string
	for i, r := range j.Runs {
		if r.NoTask {
			withoutTask = append(withoutTask, fmt.Sprintf("%s on %s for %s", r.Held(), j.place(&r), span(r.Seconds)))
		}
		if i == 0 || r.Task != j.Runs[i-1].Task || r.Host != j.Runs[i-1].Host {
			recorded[r.Task]++
		}
	}
	if withoutTask != nil {
		list.add(unseenHosts, "It held %s without starting a task there through Grid Engine. Check that it uses all of its hosts, or request fewer.", text.Some(withoutTask))
		return
	}
	for _, r := range j.Runs {
		if r.Hosts > recorded[r.Task] {
			list.add(unseenHosts, "There are figures from only %d of its %d hosts. If it was given GPUs on the others, check that it starts tasks there through Grid Engine.",
				recorded[r.Task], r.Hosts)
			return
		}
	}
}

func (j JobReport) adviseOnUnused(list *adviceList, u use) {
	if u.unused == 0 {
		return
	}
	verb := map[bool]string{true: "was", false: "were"}[u.unused == 1] + " never used"
	if j.Running {
		verb = map[bool]string{true: "has", false: "have"}[u.unused == 1] + " not been used so far"
	}
	noun := j.Runs[0].GPUs[0].Noun()
	switch {
	case u.unused == u.held:
		subject := "Its " + strings.TrimPrefix(text.Count(u.held, noun), "1 ")
		list.add(unused, "%s %s. Check that the program finds CUDA, or submit it without a GPU.", subject, verb)
	case u.mostUsed == 0:
		list.add(unused, "%d of its %s %s, and the others have too few samples. Check that the program finds CUDA.", u.unused, text.Count(u.held, noun), verb)
	case u.mostUsed < u.mostHeld:
		request := strconv.Itoa(u.mostUsed)
		if j.Parallel && len(j.Runs) > 1 {
			request += " on each host"
		}
		list.add(unused, "%d of its %s %s. Request %s, or make the program use them all.", u.unused, text.Count(u.held, noun), verb, request)
	default:
		list.add(unused, "%d of its %s %s (%s). Check that the program finds a GPU there.", u.unused, text.Count(u.held, noun), verb, text.Some(u.idlePlaces))
	}
}

// idleEnd returns for how many seconds at its end none of a run's cards did anything.
func idleEnd(r *usage.Record) float64 {
	least := 1.0
	for i := range r.GPUs {
		points, idle := r.GPUs[i].History.Points(), 0
		for _, point := range slices.Backward(points) {
			if point == nil || *point > 0 {
				break
			}
			idle++
		}
		if !r.GPUs[i].HasUtilization() || idle == 0 {
			return 0
		}
		least = min(least, float64(idle-1)/float64(len(points))) // the last point may stand for next to no time
	}
	return least * r.Seconds
}

func (j JobReport) adviseOnIdleEnd(list *adviceList) (told bool) {
	shortest := j.Runs[0].Seconds
	for i := range j.Runs {
		seconds := idleEnd(&j.Runs[i])
		if seconds < max(minIdleEnd, j.Runs[i].Seconds/4) || isStale(&j.Runs[i]) {
			return false
		}
		shortest = min(shortest, seconds)
	}
	if j.Running {
		list.add(idleAtEnd, "Its GPUs have done nothing for the last %s or more. Check that it does not hang.", span(shortest))
	} else {
		list.add(idleAtEnd, "Its GPUs did nothing for the last %s or more. What it does at its end could be a job without a GPU.", span(shortest))
	}
	return true
}

func (j JobReport) adviseOnMemory(list *adviceList, u use, choices Choices) {
	for i := range j.Runs {
		for _, g := range j.Runs[i].GPUs {
			if g.Share && g.PeakMemory != nil && *g.PeakMemory > g.Memory {
				list.add(overShare, "It took %s, more than its share of %s, which others on the card may lack. Request more.", size(float64(*g.PeakMemory)), size(float64(g.Memory)))
				return
			}
		}
	}
	// A run with few samples may have had its peak between them.
	if !u.working.hasPeak || u.working.peak == 0 || u.judged < u.held {
		return
	}
	idle := u.working.amounts().Idle
	mayShare := u.mostUsed == 1 && !j.Parallel && (u.hasParts || idle != nil && *idle >= 50)
	fits := choices.fitting(float64(u.working.peak), float64(u.leastMemory), mayShare, !u.hasParts)
	if fits == nil {
		return
	}
	verb := "It would have fitted"
	if j.Running {
		verb = "So far it would fit"
	}
	list.add(smaller, "No sample showed more than %s of memory in use. %s %s.", size(float64(u.working.peak)), verb, strings.Join(fits, ", or "))
}
