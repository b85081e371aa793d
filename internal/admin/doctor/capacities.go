package doctor

import (
	"gpusensor/internal/admin/setup"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

func (d *doctor) checkCapacities(f facts) {
	d.section("capacities")
	count := f.site.Count
	d.problemOn(f.hostsWhere(func(o site.Offer) bool { return o.Trusted() && o.Cards > 0 && o.MIG == 0 && !o.Capacity.Set }),
		"gpusensor setup --hosts NAMES", "none on %s, so no GPU job runs there")
	d.problemOn(f.hostsWhere(func(o site.Offer) bool { return count.LacksIDs(o.Capacity) }),
		"gpusensor setup --force --hosts NAMES", count.Name+" is an RSMAP, but has no ids on %s")
	for _, offer := range f.offers {
		d.checkCapacity(offer, count.Name)
	}
	d.checkStoredKinds(f)
}

func (d *doctor) checkCapacity(o site.Offer, count string) {
	has := o.Host + " has " + count + "=" + o.Capacity.Text
	inService := o.Cards - o.Unusable
	switch {
	case !o.Capacity.Set, o.Capacity.Count == 0 && (o.Cards == 0 || o.MIG > 0):
	case o.Trusted() && o.Cards == 0:
		d.problem("qconf -dattr exechost complex_values "+count+" "+o.Host, "%s, but no GPU", has)
	case o.CapacityDiffers() && o.Capacity.IDs != nil:
		d.problem("qconf -me "+o.Host, "%s but %s", has, text.Count(o.Cards, "GPU"))
	case o.CapacityDiffers():
		d.problem("gpusensor setup --force --hosts "+o.Host, "%s but %s", has, text.Count(o.Cards, "GPU"))
	case o.Cards > 0 && inService < o.Capacity.Cards():
		d.problem("fix the cards that gpusensor doctor names on "+o.Host+", or gpusensor resume them", "%s but %s in service", has, text.Count(inService, "GPU"))
	}
}

// checkStoredKinds finds a model, memory or capability in complex_values that hides the
// reported one: the scheduler then sends jobs that the prolog has to refuse, or none.
func (d *doctor) checkStoredKinds(f facts) {
	d.problemOn(f.hostsWhere(func(o site.Offer) bool { return setup.ValuesToPin(o, f.Complexes) != nil }),
		"gpusensor setup --hosts NAMES", "the pinned model, memory or capability does not match the hardware on %s")
	byHost := map[string]site.Offer{}
	globalMismatch := site.Kind{}
	for _, o := range f.offers {
		byHost[o.Host] = o
		d.checkStoredKind(o, f)
		if wrong := site.KindIn(f.globalValues).Contradicting(o.Reported); wrong != (site.Kind{}) {
			globalMismatch = wrong
		}
	}
	for _, value := range globalMismatch.Values() {
		d.problem("qconf -dattr exechost complex_values "+value.Name+" global", "the global host has %s=%s, which not all cards match", value.Name, value.Value)
	}
	var instances []string
	for _, i := range f.instances {
		if site.KindIn(i.Values()).Contradicting(byHost[i.Host].Reported) != (site.Kind{}) {
			instances = append(instances, i.Name())
		}
	}
	d.problemOn(instances, "take it out of the queue's complex_values with qconf -mq", "a stored model, memory or capability does not match the hardware in %s")
}

// checkStoredKind finds what setup would not correct on a host.
func (d *doctor) checkStoredKind(o site.Offer, f facts) {
	if o.Reporting && !o.HasGPUs() {
		for _, value := range o.Stored.Values() {
			d.problem("qconf -dattr exechost complex_values "+value.Name+" "+o.Host, "%s has %s=%s, but no GPU", o.Host, value.Name, value.Value)
		}
	}
	for _, value := range o.Stored.Contradicting(o.Reported).Values() {
		if setup.ValuesToPin(o, f.Complexes).Get(value.Name) == "" {
			d.problem("qconf -me "+o.Host, "%s has %s=%s, but reports %s", o.Host, value.Name, value.Value, o.Reported.Values().Get(value.Name))
		}
	}
}
