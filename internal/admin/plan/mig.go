package plan

import (
	"cmp"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// migLayout returns a host's layout with its MIG instances, unless the site counts them in a way of
// its own, or no job could get one.
func (v *view) migLayout(o site.Offer, host cluster.Host) site.Layout {
	if o.MIG == 0 || !o.Layout.HasMIG && v.siteCountsInstances(o) {
		return site.Layout{}
	}
	hasHooks := func(queue string) bool { return v.isEnforced(host, queue) }
	closed, anyOpen := queuesClosedToMIG(v.site.WithComplexes(v.Complexes), host, hasHooks)
	if !anyOpen {
		v.notes.addHost(NoQueueForMIG+"; add such a queue", o.Host)
		return site.Layout{}
	}
	return site.Layout{HasMIG: true, Instances: o.Instances, ClosedToMIG: closed}
}

// NoQueueForMIG takes the names of hosts for which queuesClosedToMIG finds no open queue.
const NoQueueForMIG = "the MIG instances of %s are not handed out: " +
	"that needs the hooks in a queue there whose jobs need not take a whole card"

// queuesClosedToMIG returns the host's queues in which a job would start without its instance, or
// would have to take a whole card too. A host on which no queue hasHooks is only counted, and so
// they are not needed there.
func queuesClosedToMIG(
	s site.Site, host cluster.Host, hasHooks func(queue string) bool,
) (closed []string, anyOpen bool) {
	own := slices.DeleteFunc(slices.Clone(host.Instances), func(i cluster.Instance) bool {
		return s.Parents[i.Queue] != ""
	})
	countsInQueues := s.SlotQueues != nil || s.Main().Queues != nil
	needsHooks := countsInQueues || slices.ContainsFunc(own, func(i cluster.Instance) bool { return hasHooks(i.Queue) })
	for _, instance := range own {
		isForced := func(count site.Count) bool {
			return count.IsForced() && cmp.Or(instance.Values().Get(count.Name), host.Values.Get(count.Name)) != ""
		}
		takesWholeCard := s.CountsSlotsOf(instance.Queue) || slices.ContainsFunc(s.OfWholeCards().Counts, isForced)
		if takesWholeCard || needsHooks && !hasHooks(instance.Queue) {
			closed = append(closed, instance.Queue)
		}
	}
	return closed, len(closed) < len(own) || len(own) == 0
}

// modelsWithoutMIG returns the queues of those of a host's models that have no instances, while another has. The
// scheduler would send a job there that asks for an instance of that model.
func modelsWithoutMIG(o site.Offer, layout site.Layout) (queues []string) {
	for _, model := range layout.Models {
		hasMIG := false
		for index, kind := range o.Kinds {
			hasMIG = hasMIG || index < len(o.Hardware) && o.Hardware[index].MIG && model.Kind.IsLike(kind)
		}
		if layout.HasMIG && !hasMIG && !slices.Contains(layout.ClosedToMIG, model.Queue) {
			queues = append(queues, model.Queue)
		}
	}
	return queues
}

func (v *view) siteCountsInstances(o site.Offer) bool {
	if v.survey.OtherCountOn(o, v.site, v.goal.Told.Ignore) != "" {
		return true
	}
	for _, count := range v.site.OfWholeCards().Counts {
		if total := o.Total(count.Name); total.Cards() > o.Cards && !v.goal.Force {
			v.notes.add("%s has %s=%s, which seems to count MIG instances, and which the hooks cannot hand out; "+
				"--force gives each profile a count of its own",
				o.Host, count.Name, total.Text)
			return true
		}
	}
	return false
}

// instanceCapacities returns those of the MIG profiles that differ from what the host has. An
// RSMAP, which setup does not define, is left to the site.
func (v *view) instanceCapacities(o site.Offer) (values cluster.Object) {
	for _, count := range v.site.Counts {
		total, wanted := o.Total(count.Name), o.Layout.Instances[count.Profile]
		_, isOurs := v.Record.original(Address{HostKind, o.Host, count.Name}, total.Text)
		switch {
		case count.Profile == "" || total.Count == wanted || !v.concernsLayout(o.Host) && !isOurs:
		case count.IsRSMAP() || total.Queue != "":
			v.notes.add("%s has %s=%s but %s; that capacity is left to you",
				o.Host, count.Name, cmp.Or(total.Text, "0"), text.Count(wanted, "such instance"))
		case wanted == 0:
			values = values.With(count.Name, "")
		default:
			values = values.With(count.Name, strconv.Itoa(wanted))
		}
	}
	return values
}
