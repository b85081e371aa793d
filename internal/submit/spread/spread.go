// Package spread turns "-pe gpus N", which asks for N cards on any hosts, into what Grid Engine can schedule:
// a number of hosts with the same slots and cards on each.
package spread

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// usualCores is the most slots that a card gets unasked, where the policy has no default.
const usualCores = 4

// Rule names this package in the log.
const Rule = "spread"

// Concerns reports whether the job asks for cards on any hosts. The site may be nil.
func Concerns(s *site.Site, job *policy.Job) bool {
	return s != nil && job.Environment != "" && job.Environment == s.Environment
}

// Misuse returns what to tell a job that requests one of the complexes for this in a way that cannot work, or "".
func Misuse(s *site.Site, job *policy.Job) string {
	if s == nil || s.Environment == "" {
		return ""
	}
	for _, list := range job.Requests() {
		for item := range strings.SplitSeq(list, ",") {
			switch name, value, _ := strings.Cut(item, "="); name {
			case attribute.Cores:
				if !Concerns(s, job) {
					return name + " goes only with -pe " + s.Environment + ". Elsewhere, the number after -pe is that of the cores"
				}
			case attribute.WholeHost:
				if part, _ := site.Amount(value); part < attribute.HostPerSlot || Concerns(s, job) {
					return name + " keeps jobs off the hosts that a job of -pe " + s.Environment + " has to itself. Leave it out"
				}
			}
		}
	}
	return ""
}

// request is what such a job asks for.
type request struct {
	// cards is the total. onEach and cores are 0 unless they are given.
	cards, onEach, cores int
	// others are the rest of its -l.
	others []string
}

// shape is how a job lies on its hosts. Cards and slots are those on each.
type shape struct{ hosts, cards, slots int }

// Translate returns the job as it is to be scheduled, with Changes unless its -pe is the site's own. It takes a
// [model.Idle] cluster, and the policy's slots for each card or 0.
func Translate(c *model.Cluster, job policy.Job, defaultCores int) policy.Verdict {
	count := c.Site.Main()
	if c.Qmaster.Environment(job.Environment).Slots > 0 { // the site has made it its own
		return policy.Verdict{Job: job}
	}
	r, refusal := read(count, &job)
	if refusal != "" {
		return policy.Refuse(Rule, refusal)
	}
	all := hostsFor(c, job, r)
	s, found := r.shapeOn(list.Where(all, func(h host) bool { return h.isOpen }), count, defaultCores)
	if !found { // it waits for the others to come back
		s, found = r.shapeOn(all, count, defaultCores)
	}
	if !found {
		return policy.Refuse(Rule, r.whyNot(all, count, &job))
	}
	added := s.items(count)
	job.Environment, job.MinSlots, job.MaxSlots = site.PerHostEnvironment(s.slots), s.hosts*s.slots, s.hosts*s.slots
	job.Global.Resources = strings.Join(append(r.others, added), ",")
	return policy.Verdict{
		Job: job, Rules: []string{Rule},
		Changes: []string{fmt.Sprintf("-pe %s %d", job.Environment, job.MinSlots), "-l " + added},
	}
}

func read(count site.Count, job *policy.Job) (r request, refusal string) {
	pe := "-pe " + job.Environment
	switch r.cards = job.MinSlots; {
	case !count.CanSpread():
		return r, "This cluster does not count GPUs in a way that " + pe + " can use. " +
			"gpusensor limits says how to ask for them"
	case job.MinSlots != job.MaxSlots || r.cards < 1:
		return r, pe + " takes the number of GPUs, and no range"
	case job.Master.Resources+job.Slave.Resources != "":
		return r, pe + " treats all hosts alike. Leave out -scope"
	}
	for item := range strings.SplitSeq(job.Global.Resources, ",") {
		name, value, _ := strings.Cut(item, "=")
		var number *int
		switch name {
		case "":
			continue
		case count.Name, count.Shortcut:
			number = &r.onEach
		case attribute.Cores:
			number = &r.cores
		default:
			r.others = append(r.others, item)
			continue
		}
		amount, err := site.Amount(value)
		if *number, _ = site.Whole(amount, site.PerJob); err != nil || *number < 1 {
			return r, fmt.Sprintf("With %s, %s is a whole number from 1 on, and not %.40q", pe, name, value)
		}
	}
	if r.onEach > 0 && r.cards%r.onEach != 0 {
		return r, fmt.Sprintf("%s %d asks for %[2]d GPUs in all, "+
			"which is no multiple of the %s=%d on each host. Leave out -l %[3]s",
			pe, r.cards, count.Name, r.onEach)
	}
	return r, ""
}

// host is what one job can have of it.
type host struct {
	cards, slots int
	// environments are the slots of those that it offers.
	environments []int
	// joins says that it can be one of several.
	joins, isOpen bool
}

// hostsFor returns those that have the job's kind of cards in its queues.
func hostsFor(c *model.Cluster, job policy.Job, r request) []host {
	count := c.Site.Main()
	job.Global.Resources, job.Environment, job.MinSlots, job.MaxSlots = strings.Join(r.others, ","), "", 1, 1
	single := known.Submission(c, &job).Without(func(item qstat.Item) bool { return !attribute.IsPinned(item.Name) })
	outcome := fit.Quick(c, single, nil).Loosest(func(c fit.Condition) bool { return c.Lasts != fit.ForGood })
	if outcome.Failed != nil {
		return nil
	}
	offered := environmentsByInstance(c)
	var hosts []host
	index := map[string]int{}
	for _, instance := range outcome.Instances {
		capacity, _ := instance.Value(count.Name)
		_, joins := instance.Value(attribute.WholeHost)
		h := host{
			cards: site.ParseCapacity(capacity.Text).Cards(), slots: instance.Slots, environments: offered[instance.Name],
			joins: joins || count.Per != site.PerJob, isOpen: instance.State == "",
		}
		if own, isLimited := instance.Supply.Values[site.Slots.Name]; isLimited {
			h.slots = min(h.slots, int(own.Amount))
		}
		switch at, isKnown := index[instance.Host]; {
		case h.cards == 0 || h.environments == nil:
		case !isKnown:
			index[instance.Host], hosts = len(hosts), append(hosts, h)
		case cmp.Or(h.cards-hosts[at].cards, h.slots-hosts[at].slots) > 0:
			hosts[at] = h
		}
	}
	return hosts
}

// environmentsByInstance leaves out those that are not what their names say.
func environmentsByInstance(c *model.Cluster) map[string][]int {
	slotsIn := map[string]int{}
	for _, environment := range c.Environments {
		name := environment.Get("pe_name")
		if slots := site.SlotsPerHostIn(name); cluster.AllocationRuleOf(environment).FixedSlots() == slots {
			slotsIn[name] = slots
		}
	}
	offered := map[string][]int{}
	for _, h := range c.Hosts {
		for _, instance := range h.Instances {
			for _, name := range cluster.SplitList(instance.Get("pe_list")) {
				if slots := slotsIn[name]; slots > 0 {
					offered[instance.Name()] = append(offered[instance.Name()], slots)
				}
			}
		}
	}
	return offered
}

// shapeOn returns the one with the fewest hosts. Where the cards do not divide among those, each gets the next
// whole number, and launch leaves the spare ones out.
func (r request) shapeOn(hosts []host, count site.Count, defaultCores int) (shape, bool) {
	var choices []int
	mostCards := 0
	for _, h := range hosts {
		choices, mostCards = append(choices, h.environments...), max(mostCards, h.cards)
	}
	choices = text.Distinct(choices)
	for cards := min(r.cards, mostCards); cards > 0; cards-- {
		s := shape{hosts: (r.cards + cards - 1) / cards, cards: cards}
		isEven := (r.cards+s.hosts-1)/s.hosts == cards
		if !isEven || r.onEach > 0 && cards != r.onEach {
			continue
		}
		for _, s.slots = range r.slotsFor(cards, choices, count, cmp.Or(defaultCores, usualCores)) {
			suiting := list.Where(hosts, func(h host) bool {
				// Slots that are not asked for leave the host's other cards their part.
				leavesEnough := r.cores > 0 || s.slots == choices[0] || count.NeedsSlotForEachCard() ||
					s.slots*h.cards <= h.slots*cards
				return h.cards >= cards && h.slots >= s.slots && slices.Contains(h.environments, s.slots) &&
					leavesEnough && (h.joins || s.hosts == 1)
			})
			if len(suiting) >= s.hosts {
				return s, true
			}
		}
	}
	return shape{}, false
}

// slotsFor returns the choices that would do for so many cards on a host, the best first.
func (r request) slotsFor(cards int, choices []int, count site.Count, defaultCores int) []int {
	switch {
	case count.NeedsSlotForEachCard():
		return list.Where(choices, func(slots int) bool { return slots == cards && r.cores <= 1 })
	case r.cores > 0:
		return list.Where(choices, func(slots int) bool { return slots >= cards*r.cores })
	}
	fewer := list.Where(choices, func(slots int) bool { return slots <= cards*defaultCores })
	slices.Reverse(fewer)
	return fewer
}

// items returns what the job requests for its cards.
func (s shape) items(count site.Count) string {
	switch {
	case count.NeedsSlotForEachCard():
		return count.Name + "=1"
	case count.Per == site.PerSlot:
		return count.Name + "=" + policy.ForEachSlot(float64(s.cards), s.slots)
	case count.Per == site.PerJob && s.hosts > 1: // which the scheduler looks for only on the master host
		return fmt.Sprintf("%s=%d,%s=%d,%s=%d",
			count.Name, s.cards, attribute.Usable.Name, s.cards, attribute.WholeHost, attribute.HostCapacity/s.slots)
	}
	return count.Name + "=" + strconv.Itoa(s.cards)
}

// whyNot says what the hosts have, and the most that can be asked for.
func (r request) whyNot(hosts []host, count site.Count, job *policy.Job) string {
	asked := fmt.Sprintf("-pe %s %d", job.Environment, r.cards)
	if hosts == nil {
		return "No host offers " + asked + " with this job's queues and kind of GPU. " +
			"gpusensor status --cluster lists the GPUs"
	}
	if r.cores > 1 && count.NeedsSlotForEachCard() {
		return "This cluster gives one slot for each GPU. Leave out " + attribute.Cores
	}
	alike, all := map[[2]int]int{}, 0
	for _, h := range hosts {
		alike[[2]int{h.cards, h.slots}]++
		all += h.cards
	}
	var kinds []string
	for kind, n := range alike {
		kinds = append(kinds, fmt.Sprintf("%s with %s and %s",
			text.Count(n, "host"), text.Count(kind[0], "GPU"), text.Count(kind[1], "slot")))
	}
	message := fmt.Sprintf("%s cannot be had with the same number on each host: for this job there %s %s",
		asked, text.Plural(len(hosts), "is", "are"), text.Some(text.Distinct(kinds)))
	for fewer := (request{cards: min(r.cards, all)}); fewer.cards > 0; fewer.cards-- {
		if _, found := fewer.shapeOn(hosts, count, 0); !found {
			continue
		}
		if message += fmt.Sprintf(". Use -pe %s %d", job.Environment, fewer.cards); r.onEach+r.cores > 0 {
			message += ", without " + count.Name + " or " + attribute.Cores + " in -l"
		}
		break
	}
	return message
}
