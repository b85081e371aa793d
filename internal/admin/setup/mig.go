package setup

import (
	"cmp"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// planMIG fills in the layout of a host with MIG on, unless the site counts the instances in a
// way of its own, or no job could get one.
func (u *run) planMIG(p *plan, o site.Offer, host cluster.Host, layout *site.Layout) {
	if o.MIG == 0 || !o.Layout.HasMIG && u.siteCountsInstances(p, o) {
		return
	}
	counting := u.site.WithComplexes(u.State.Complexes)
	closed, anyOpen := QueuesClosedToMIG(counting, host, func(queue string) bool { return u.isEnforced(host, queue) })
	if !anyOpen {
		p.noteOfHosts(NoQueueForMIG+"; add such a queue", o.Host)
		return
	}
	layout.HasMIG, layout.Instances, layout.ClosedToMIG = true, o.Instances, closed
}

// NoQueueForMIG takes the names of hosts for which QueuesClosedToMIG finds no open queue.
const NoQueueForMIG = "the MIG instances of %s are not handed out: that needs the hooks in a queue there whose jobs need not take a whole card"

// QueuesClosedToMIG returns the host's queues in which a job would start without its instance, or
// would have to take a whole card too. A host on which no queue hasHooks is only counted, and so
// they are not needed there.
func QueuesClosedToMIG(s site.Site, host cluster.Host, hasHooks func(queue string) bool) (closed []string, anyOpen bool) {
	own := slices.DeleteFunc(slices.Clone(host.Instances), func(i cluster.Instance) bool { return s.Parents[i.Queue] != "" })
	needsHooks := s.SlotQueues != nil || s.Main().Queues != nil || slices.ContainsFunc(own, func(i cluster.Instance) bool { return hasHooks(i.Queue) })
	for _, instance := range own {
		isForced := func(count site.Count) bool {
			return count.IsForced() && cmp.Or(instance.Values().Get(count.Name), host.Values.Get(count.Name)) != ""
		}
		if needsHooks && !hasHooks(instance.Queue) || s.CountsSlotsOf(instance.Queue) || slices.ContainsFunc(s.OfWholeCards().Counts, isForced) {
			closed = append(closed, instance.Queue)
		}
	}
	return closed, len(closed) < len(own) || len(own) == 0
}

func (u *run) siteCountsInstances(p *plan, o site.Offer) bool {
	if u.survey.OtherCountOn(o, u.site, u.Ignore) != "" {
		return true
	}
	for _, count := range u.site.OfWholeCards().Counts {
		if total := o.Total(count.Name); total.Cards() > o.Cards && !u.Force {
			p.note("%s has %s=%s, which seems to count MIG instances, and which the hooks cannot hand out; --force gives each profile a count of its own",
				o.Host, count.Name, total.Text)
			return true
		}
	}
	return false
}

// instanceCapacities returns those of the MIG profiles that differ from what the host has. An
// RSMAP, which setup does not define, is left to the site.
func (u *run) instanceCapacities(p *plan, o site.Offer) (values cluster.Object) {
	for _, count := range u.site.Counts {
		total, wanted := o.Total(count.Name), o.Layout.Instances[count.Profile]
		_, isOurs := u.record.original(Address{hostKind, o.Host, count.Name}, total.Text)
		switch {
		case count.Profile == "" || total.Count == wanted || !u.concernsLayout(o.Host) && !isOurs:
		case count.IsRSMAP() || total.Queue != "":
			p.note("%s has %s=%s but %s; that capacity is left to you", o.Host, count.Name, cmp.Or(total.Text, "0"), text.Count(wanted, "such instance"))
		case wanted == 0:
			values = values.With(count.Name, "")
		default:
			values = values.With(count.Name, strconv.Itoa(wanted))
		}
	}
	return values
}
