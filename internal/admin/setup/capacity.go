package setup

import (
	"fmt"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// countDefinition is charged once for a job, however many slots that has.
func countDefinition(name string) qconf.Complex {
	return qconf.Complex{Name: name, Shortcut: name, Type: "INT", Relation: "<=", Requestable: "YES", Consumable: "JOB", Default: "0", Urgency: "0"}
}

func isOurCount(c qconf.Complex) bool {
	c.Extra = nil
	return c.String() == countDefinition(c.Name).String()
}

// capacities returns the capacity to set on each host that needs one.
func (p *plan) capacities(offers site.Offers, count site.Count, force bool) map[string]string {
	capacities := map[string]string{}
	var withMIG []string
	for _, o := range offers {
		mismatch := fmt.Sprintf("%s has %s=%s but reports %s", o.Host, count.Name, o.Capacity.Text, text.Count(o.Cards, "GPU"))
		switch {
		case !o.Trusted() || o.Cards == 0:
		case o.MIG > 0 && o.Capacity.Count == 0:
			withMIG = append(withMIG, o.Host)
		case o.Capacity.Set && !o.CapacityDiffers() && !count.LacksIDs(o.Capacity):
		case o.Capacity.IDs != nil:
			p.note("%s; an RSMAP's ids are left to you: qconf -me %s", mismatch, o.Host)
		case o.CapacityDiffers() && !force:
			p.note("%s; --force sets that", mismatch)
		default:
			capacities[o.Host] = capacityFor(count, o.Cards)
		}
	}
	if withMIG != nil {
		p.note("MIG is on, so GPUs are not counted or handed out on %s", strings.Join(withMIG, ", "))
	}
	return capacities
}

func capacityFor(count site.Count, cards int) string {
	if !count.IsRSMAP() {
		return strconv.Itoa(cards)
	}
	ids := make([]string, cards)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	return fmt.Sprintf("%d(%s)", cards, strings.Join(ids, " "))
}
