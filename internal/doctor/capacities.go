package doctor

import (
	"gpusensor/internal/cluster"
	"gpusensor/internal/setup"
	"gpusensor/internal/text"
)

func (d *doctor) checkCapacities(f facts) {
	d.section("capacities")
	name := d.config.Consumable
	definition, _ := f.Complexes.Find(name)
	d.wrongOn(f.hostsWhere(func(h cluster.Host) bool {
		return h.Sound() && h.Count("cuda.count") > 0 && h.Count("cuda.mig") == 0 && !h.Capacity(name).Set
	}), "gpusensor setup --hosts NAMES", "none on %s, so no GPU job runs there")
	d.wrongOn(f.hostsWhere(func(h cluster.Host) bool { return setup.LacksIDs(h, definition) }),
		"gpusensor setup --force --hosts NAMES", name+" is an RSMAP, but has no ids on %s")
	for _, h := range f.Hosts {
		d.checkCapacity(h)
	}
	d.checkStoredValues(f)
}

func (d *doctor) checkCapacity(h cluster.Host) {
	name := d.config.Consumable
	capacity, count := h.Capacity(name), h.Count("cuda.count")
	has := h.Name + " has " + name + "=" + h.Values.Get(name)
	switch inService := count - h.Count("cuda.unusable"); {
	case capacity.Count == 0 && (!capacity.Set || count == 0 || h.Count("cuda.mig") > 0):
	case h.Sound() && count == 0:
		d.wrong("qconf -dattr exechost complex_values "+name+" "+h.Name, "%s, but no GPU", has)
	case setup.CapacityDiffers(h, name) && capacity.IDs != nil:
		d.wrong("qconf -me "+h.Name, "%s but %s", has, text.Count(count, "GPU"))
	case setup.CapacityDiffers(h, name):
		d.wrong("gpusensor setup --force --hosts "+h.Name, "%s but %s", has, text.Count(count, "GPU"))
	case count > 0 && inService < capacity.Cards():
		d.wrong("mend the cards that gpusensor doctor names on "+h.Name+", or gpusensor resume them", "%s but %s in service", has, text.Count(inService, "GPU"))
	}
}

// checkStoredValues finds a model, memory or capability in complex_values that hides the
// reported one: the scheduler then sends jobs that the prolog has to refuse, or none.
func (d *doctor) checkStoredValues(f facts) {
	hosts := map[string]cluster.Host{}
	for _, h := range f.Hosts {
		hosts[h.Name] = h
	}
	d.wrongOn(f.hostsWhere(func(h cluster.Host) bool { return setup.StalePins(h, f.Complexes) != nil }),
		"gpusensor setup --hosts NAMES", "the pinned model, memory or capability does not match the hardware on %s")
	for _, name := range setup.Pinned {
		differs := func(stored string, h cluster.Host) bool {
			return stored != "" && h.Load.Get(name) != "" && !setup.SameValue(stored, h.Load.Get(name))
		}
		for _, h := range f.Hosts {
			switch stored := h.Values.Get(name); {
			case stored != "" && h.Reports() && !h.HasGPUs(d.config.Consumable):
				d.wrong("qconf -dattr exechost complex_values "+name+" "+h.Name, "%s has %s=%s, but no GPU", h.Name, name, stored)
			case differs(stored, h) && setup.StalePins(h, f.Complexes).Get(name) == "":
				d.wrong("qconf -me "+h.Name, "%s has %s=%s, but reports %s", h.Name, name, stored, h.Load.Get(name))
			}
		}
		if stored := f.globalValues.Get(name); len(f.hostsWhere(func(h cluster.Host) bool { return differs(stored, h) })) > 0 {
			d.wrong("qconf -dattr exechost complex_values "+name+" global", "the global host has %s=%s, which not all cards match", name, stored)
		}
		var instances []string
		for _, i := range f.instances {
			if differs(i.Values().Get(name), hosts[i.Host]) {
				instances = append(instances, i.Name())
			}
		}
		d.wrongOn(instances, "take it out of the queue's complex_values with qconf -mq", "a stored "+name+" does not match the hardware in %s")
	}
}
