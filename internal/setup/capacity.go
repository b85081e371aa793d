package setup

import (
	"fmt"
	"strconv"
	"strings"

	"gpusensor/internal/cluster"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// consumableDefinition is charged once for a job, however many slots that has.
func consumableDefinition(name string) qconf.Complex {
	return qconf.Complex{Name: name, Shortcut: name, Type: "INT", Relation: "<=", Requestable: "YES", Consumable: "JOB", Default: "0", Urgency: "0"}
}

func isOurConsumable(c qconf.Complex) bool {
	c.Extra = nil
	return c.String() == consumableDefinition(c.Name).String()
}

// Counts reports whether a complex can count GPUs.
func Counts(c qconf.Complex) bool { return c.Name != "" && c.Consumable != "NO" }

// CapacityDiffers reports whether a host has a capacity that does not fit the GPUs which it
// reports. An RSMAP's ids may leave cards out or repeat them, and a count may leave out
// those with MIG on.
func CapacityDiffers(h cluster.Host, consumable string) bool {
	capacity, count := h.Capacity(consumable), h.Count("cuda.count")
	if !capacity.Set || !h.Sound() {
		return false
	} else if capacity.IDs != nil {
		return len(capacity.IDs) > count
	}
	return capacity.Count > count || capacity.Count < count-h.Count("cuda.mig")
}

// LacksIDs reports whether a host's capacity of an RSMAP is a bare number.
func LacksIDs(h cluster.Host, definition qconf.Complex) bool {
	capacity := h.Capacity(definition.Name)
	return definition.Type == "RSMAP" && capacity.Count > 0 && capacity.IDs == nil
}

// capacities returns the capacity to set on each host that needs one.
func (p *plan) capacities(hosts []cluster.Host, definition qconf.Complex, force bool) map[string]string {
	capacities := map[string]string{}
	var withMIG []string
	for _, h := range hosts {
		name, count := definition.Name, h.Count("cuda.count")
		present, differs := h.Values.Get(name), CapacityDiffers(h, name)
		switch {
		case !h.Sound() || count == 0:
		case h.Count("cuda.mig") > 0 && h.Capacity(name).Count == 0:
			withMIG = append(withMIG, h.Name)
		case present != "" && !differs && !LacksIDs(h, definition):
		case h.Capacity(name).IDs != nil:
			p.note("%s has %s=%s but reports %s; an RSMAP's ids are left to you: qconf -me %[1]s", h.Name, name, present, text.Count(count, "GPU"))
		case differs && !force:
			p.note("%s has %s=%s but reports %s; --force sets that", h.Name, name, present, text.Count(count, "GPU"))
		case definition.Type == "RSMAP":
			ids := make([]string, count)
			for i := range ids {
				ids[i] = strconv.Itoa(i)
			}
			capacities[h.Name] = fmt.Sprintf("%d(%s)", count, strings.Join(ids, " "))
		default:
			capacities[h.Name] = strconv.Itoa(count)
		}
	}
	if withMIG != nil {
		p.note("MIG is on, so GPUs are not counted or handed out on %s", strings.Join(withMIG, ", "))
	}
	return capacities
}
