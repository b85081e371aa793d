package doctor

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/admin/status"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// roomQuota is the name of the resource quota set that doctor suggests.
const roomQuota = "gpu_room"

// The causes of stranded cards take their hosts.
const (
	takenByGPUJobs   = "on %s the GPU jobs themselves take it all"
	takenInGPUQueues = "jobs without cards run in the GPU queues of %s"
	lacksGPUQueue    = "a quota cannot tell GPU jobs from others in one queue, so %s first need a queue for them"
	quotaTooHigh     = "the quota " + roomQuota + " has not kept room on %s"
)

var strandedRemedies = map[string]string{
	takenByGPUJobs:   `"by_gpus" in the policy caps their slots and memory`,
	takenInGPUQueues: `"gpus: required" in the policy keeps them out`,
	lacksGPUQueue:    "qconf -aq gpu.q, then gpusensor setup",
	quotaTooHigh:     "if that lasts after today's jobs have ended, lower the limits: qconf -mrqs " + roomQuota,
}

// roomLimit holds some queues of each host to less than the host has of a consumable.
type roomLimit struct{ queues, consumable, amount string }

// strandedCards finds free cards beside which no job has room, and says for each host what would
// help. That passes as jobs end, and so is no problem.
func strandedCards(f *facts) []Finding {
	var all []string
	causes, limits := groups{}, map[roomLimit][]string{}
	withoutCards := groups{} // the queues of each host's jobs that have none
	for _, job := range f.Jobs {
		if !job.Waits() && !job.AsksForGPUs(f.Site) {
			withoutCards.add(job.Host, job.Queue)
		}
	}
	slotsPerCard, general := f.slotsPerCard(), f.generalQueues()
	for _, now := range f.statuses {
		at := slices.IndexFunc(f.Hosts, func(h cluster.Host) bool { return now.Lacks != "" && h.Name == now.Host })
		if at < 0 {
			continue
		}
		host, filled := f.Hosts[at], withoutCards[now.Host]
		isFilled := func(queue string) bool { return slices.Contains(filled, queue) }
		forCards, others := f.queuesByPurpose(host, general)
		all = append(all, host.Name)
		if filled == nil {
			causes.add(takenByGPUJobs, host.Name)
		}
		if slices.ContainsFunc(forCards, isFilled) {
			causes.add(takenInGPUQueues, host.Name)
		}
		if !slices.ContainsFunc(others, isFilled) {
			continue
		}
		if forCards == nil {
			causes.add(lacksGPUQueue, host.Name)
		}
		if f.isInRoomQuota(host.Name, now.Lacks) {
			causes.add(quotaTooHigh, host.Name)
		} else {
			limit := roomLimit{list(others), now.Lacks, amountForOthers(host, now, slotsPerCard)}
			limits[limit] = append(limits[limit], host.Name)
		}
	}
	return slices.Concat(
		aboutHosts(all, noRemedy, "free cards are stranded on %s, where no slot or too little memory is left"),
		causes.each(func(cause string, hosts []string) []Finding {
			return aboutHosts(hosts, strandedRemedies[cause], cause)
		}),
		when(len(limits) > 0, quotaCommand(limits, f.Quotas), "a new quota would keep room for them"))
}

// slotsPerCard returns the median of what the cluster's running GPU jobs take; 1 if there are none.
func (f *facts) slotsPerCard() int {
	var ratios []int
	for _, booking := range qstat.Bookings(f.Jobs, f.Site) {
		if cards := f.Site.Cards(booking.Charged); cards > 0 {
			ratios = append(ratios, (booking.Place.Slots+cards-1)/cards)
		}
	}
	if ratios == nil {
		return 1
	}
	slices.Sort(ratios)
	return max(ratios[(len(ratios)-1)/2], 1)
}

// generalQueues returns those that show a sign of being for jobs without cards: somewhere they are
// on a host without any, or have no hooks.
func (f *facts) generalQueues() map[string]bool {
	general := map[string]bool{}
	for n, host := range f.Hosts {
		for _, i := range host.Instances {
			general[i.Queue] = general[i.Queue] || !f.offers[n].HasGPUs() || !f.hooks[i.Name()].installed
		}
	}
	return general
}

// queuesByPurpose divides a host's queues. One is for cards by its name, by a capacity of its own,
// or by standing beside a general one without being so itself.
func (f *facts) queuesByPurpose(host cluster.Host, general map[string]bool) (forCards, others []string) {
	hasGeneral := slices.ContainsFunc(host.Instances, func(i cluster.Instance) bool { return general[i.Queue] })
	for _, i := range host.Instances {
		hasCapacity := slices.ContainsFunc(f.Site.Counts, func(c site.Count) bool {
			return site.ParseCapacity(i.Values().Get(c.Name)).Count > 0
		})
		besideGeneral := hasGeneral && !general[i.Queue]
		if site.SoundsLikeGPUs(i.Queue) || f.Site.CountsSlotsOf(i.Queue) || hasCapacity || besideGeneral {
			forCards = append(forCards, i.Queue)
		} else {
			others = append(others, i.Queue)
		}
	}
	return forCards, others
}

// amountForOthers keeps half of the memory for the cards. Of the slots it keeps what their jobs
// usually take, up to half, and never less than one for each card, instance and shared card.
func amountForOthers(host cluster.Host, now status.ClusterHost, slotsPerCard int) string {
	capacity, _ := syntax.Number(host.Values.Get(now.Lacks))
	if now.Lacks != site.Slots.Name {
		return fmt.Sprintf("%.0fM", math.Floor(capacity/2/(1<<20)))
	}
	slots, inLargestQueue := int(min(capacity, math.MaxInt32)), 0
	for _, i := range host.Instances {
		inQueue, _ := strconv.Atoi(i.Get(site.Slots.Name))
		inLargestQueue = max(inLargestQueue, inQueue)
	}
	if slots == 0 || len(host.Instances) == 1 {
		slots = min(cmp.Or(slots, inLargestQueue), inLargestQueue)
	}
	units := len(now.Shares)
	for _, pool := range append([]status.KindCounts{now.KindCounts}, now.Instances...) {
		units += pool.Free + pool.InUse
	}
	return strconv.Itoa(max(slots-max(min(units*slotsPerCard, slots/2), units), 0))
}

func (f *facts) isInRoomQuota(host, consumable string) bool {
	limits := func(rule cluster.QuotaRule) bool {
		return slices.Contains(cluster.FilterNames(rule.Hosts), host) && rule.Limits.Get(consumable) != ""
	}
	return slices.ContainsFunc(f.Quotas, func(set cluster.QuotaSet) bool {
		return set.Enabled && strings.HasPrefix(set.Name, roomQuota) && slices.ContainsFunc(set.ParsedRules(), limits)
	})
}

// quotaCommand adds a set under a name that none of the present ones has.
func quotaCommand(limits map[roomLimit][]string, present []cluster.QuotaSet) string {
	name := roomQuota
	for n := 2; slices.ContainsFunc(present, func(set cluster.QuotaSet) bool { return set.Name == name }); n++ {
		name = fmt.Sprint(roomQuota, n)
	}
	var rules []string
	for limit, hosts := range limits {
		rule := fmt.Sprintf("limit queues %s hosts {%s} to %s=%s",
			limit.queues, list(hosts), limit.consumable, limit.amount)
		rules = append(rules, text.Quote(rule))
	}
	slices.Sort(rules)
	const format = `printf '%%s\n' '{' 'name %[1]s' 'enabled TRUE' %[2]s '}' >%[1]s.rqs; qconf -Arqs %[1]s.rqs`
	return fmt.Sprintf(format, name, strings.Join(rules, " "))
}
