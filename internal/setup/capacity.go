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

// Capacity returns the number in a host's capacity, which for an RSMAP has ids after it.
func Capacity(h cluster.Host, consumable string) string {
	number, _, _ := strings.Cut(h.Values.Get(consumable), "(")
	return number
}

// CapacityDiffers reports whether a host has a capacity other than the GPUs that it reports.
func CapacityDiffers(h cluster.Host, consumable string) bool {
	capacity := Capacity(h, consumable)
	return capacity != "" && h.Sound() && !sameValue(capacity, h.Load.Get("cuda.count"))
}

// capacities returns the capacity to set on each host that needs one.
func (p *plan) capacities(hosts []cluster.Host, definition qconf.Complex, force bool) map[string]string {
	capacities := map[string]string{}
	var withMIG []string
	for _, h := range hosts {
		name, count := definition.Name, h.Count("cuda.count")
		switch present := h.Values.Get(name); {
		case !h.Sound() || count == 0:
		case h.Count("cuda.mig") > 0:
			withMIG = append(withMIG, h.Name)
		case present != "" && !CapacityDiffers(h, name):
		case present != "" && definition.Type == "RSMAP":
			p.note("%s has %s=%s but reports %s; an RSMAP's ids are left to you: qconf -me %[1]s", h.Name, name, present, text.Count(count, "GPU"))
		case present != "" && !force:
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
