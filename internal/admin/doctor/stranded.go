package doctor

import (
	"cmp"
	"context"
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

// roomLimit holds some queues of each host to less than the host has of a consumable.
type roomLimit struct{ queues, consumable, amount string }

// strandings sorts the hosts that have stranded cards by what would help. A host can be in several lists.
type strandings struct {
	all []string
	// limits have the hosts on which jobs without cards fill queues that are not for cards.
	limits map[roomLimit][]string
	// oneKindOfQueue have no queue for cards, and alreadyLimited are in a roomQuota.
	oneKindOfQueue, alreadyLimited []string
	// intruded have jobs without cards in a queue for cards, and greedy have only jobs with cards.
	intruded, greedy []string
}

// checkStranded finds free cards beside which no job has room. That passes as jobs end, so it
// only makes notes. It asks qhost, since qconf does not tell what is left of a host.
func (d *doctor) checkStranded(ctx context.Context, f facts) {
	if !slices.ContainsFunc(f.jobs, func(job qstat.Row) bool { return job.Host != "" }) {
		return
	}
	now, err := status.OfClusterWith(ctx, d.qstat(), f.site, f.jobs)
	if err != nil {
		d.failed("cluster-unreadable", err, "check that qhost works")
		return
	}
	found := findStrandings(f, now.Hosts)
	d.noteOn("cards-stranded", found.all, "free cards are stranded on %s, where no slot or too little memory is left")
	d.noteOn("cards-stranded", found.oneKindOfQueue, "a quota cannot tell GPU jobs from others in one queue, so %s first need a queue for them: qconf -aq gpu.q, then gpusensor setup")
	if len(found.limits) > 0 {
		d.note("cards-stranded", "this quota keeps room for them: %s", found.quotaCommand(f.Quotas))
	}
	d.noteOn("cards-stranded", found.alreadyLimited, "if that lasts on %s after today's jobs have ended, lower the limits: qconf -mrqs "+roomQuota)
	d.noteOn("cards-stranded", found.intruded, `jobs without cards run in the GPU queues of %s; "gpus: required" in the policy keeps them out`)
	d.noteOn("cards-stranded", found.greedy, `on %s the GPU jobs themselves take it all; "by_gpus" in the policy caps their slots and memory`)
}

func findStrandings(f facts, hosts []status.ClusterHost) strandings {
	found := strandings{limits: map[roomLimit][]string{}}
	withoutCards, byName := map[string][]string{}, map[string]cluster.Host{}
	for _, job := range f.jobs {
		if job.Host != "" && !job.AsksForGPUs(f.site) {
			withoutCards[job.Host] = append(withoutCards[job.Host], job.Queue)
		}
	}
	for _, host := range f.Hosts {
		byName[host.Name] = host
	}
	slotsPerCard, general := f.slotsPerCard(), f.generalQueues()
	for _, shown := range hosts {
		if shown.Lacks == "" {
			continue
		}
		host, filled := byName[shown.Host], withoutCards[shown.Host]
		forCards, others := f.queuesByPurpose(host, general)
		anyFilled := func(queues []string) bool {
			return slices.ContainsFunc(queues, func(queue string) bool { return slices.Contains(filled, queue) })
		}
		addIf := func(holds bool, list *[]string) {
			if holds {
				*list = append(*list, shown.Host)
			}
		}
		limited := f.isInRoomQuota(shown.Host, shown.Lacks)
		addIf(true, &found.all)
		addIf(filled == nil, &found.greedy)
		addIf(anyFilled(forCards), &found.intruded)
		addIf(anyFilled(others) && forCards == nil, &found.oneKindOfQueue)
		addIf(anyFilled(others) && limited, &found.alreadyLimited)
		if anyFilled(others) && !limited {
			limit := roomLimit{strings.Join(others, ","), shown.Lacks, amountForOthers(host, shown, slotsPerCard)}
			found.limits[limit] = append(found.limits[limit], shown.Host)
		}
	}
	return found
}

// slotsPerCard returns the median of what the cluster's running GPU jobs take; 1 if there are none.
func (f facts) slotsPerCard() int {
	var ratios []int
	for _, booking := range qstat.Bookings(f.jobs, f.site) {
		if cards := f.site.Cards(booking.Charged); cards > 0 {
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
func (f facts) generalQueues() map[string]bool {
	general := map[string]bool{}
	for n, host := range f.Hosts {
		for _, i := range host.Instances {
			general[i.Queue] = general[i.Queue] || !f.offers[n].HasGPUs() || !i.Hook("prolog", f.Configurations).Calls("prolog")
		}
	}
	return general
}

// queuesByPurpose divides a host's queues. One is for cards by its name, by a capacity of its own,
// or by standing beside a general one without being so itself.
func (f facts) queuesByPurpose(host cluster.Host, general map[string]bool) (forCards, others []string) {
	hasGeneral := slices.ContainsFunc(host.Instances, func(i cluster.Instance) bool { return general[i.Queue] })
	for _, i := range host.Instances {
		hasCapacity := slices.ContainsFunc(f.site.Counts, func(c site.Count) bool { return site.ParseCapacity(i.Values().Get(c.Name)).Count > 0 })
		if site.SoundsLikeGPUs(i.Queue) || f.site.CountsSlotsOf(i.Queue) || hasCapacity || hasGeneral && !general[i.Queue] {
			forCards = append(forCards, i.Queue)
		} else {
			others = append(others, i.Queue)
		}
	}
	return forCards, others
}

// amountForOthers keeps half of the memory for the cards. Of the slots it keeps what their jobs
// usually take, up to half, and never less than one for each card, instance and shared card.
func amountForOthers(host cluster.Host, shown status.ClusterHost, slotsPerCard int) string {
	capacity, _ := syntax.Number(host.Values.Get(shown.Lacks))
	if shown.Lacks != site.Slots.Name {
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
	units := len(shown.Shares)
	for _, pool := range append([]status.Pool{shown.Pool}, shown.Instances...) {
		units += pool.Free + pool.InUse
	}
	return strconv.Itoa(max(slots-max(min(units*slotsPerCard, slots/2), units), 0))
}

func (f facts) isInRoomQuota(host, consumable string) bool {
	return slices.ContainsFunc(f.Quotas, func(set cluster.QuotaSet) bool {
		return set.Enabled && strings.HasPrefix(set.Name, roomQuota) && slices.ContainsFunc(set.ParsedRules(), func(rule cluster.QuotaRule) bool {
			return slices.Contains(cluster.FilterNames(rule.Hosts), host) && rule.Limits.Get(consumable) != ""
		})
	})
}

// quotaCommand adds a set under a name that none of the present ones has.
func (s strandings) quotaCommand(present []cluster.QuotaSet) string {
	name := roomQuota
	for n := 2; slices.ContainsFunc(present, func(set cluster.QuotaSet) bool { return set.Name == name }); n++ {
		name = fmt.Sprint(roomQuota, n)
	}
	var rules []string
	for limit, hosts := range s.limits {
		rules = append(rules, text.Quote(fmt.Sprintf("limit queues %s hosts {%s} to %s=%s", limit.queues, strings.Join(hosts, ","), limit.consumable, limit.amount)))
	}
	slices.Sort(rules)
	return fmt.Sprintf(`printf '%%s\n' '{' 'name %[1]s' 'enabled TRUE' %[2]s '}' >%[1]s.rqs; qconf -Arqs %[1]s.rqs`, name, strings.Join(rules, " "))
}
