package setup

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

func countDefinition(name string, per site.Per) qconf.Complex {
	count := qconf.Complex{Name: name, Shortcut: name, Type: "INT", Relation: "<=", Requestable: "YES", Consumable: "JOB", Default: "0", Urgency: "0"}
	switch per {
	case site.PerHost:
		count.Consumable = "HOST"
	case site.PerSlot:
		count.Type, count.Consumable = "DOUBLE", "YES" // for the fractions that the policy works out
	}
	return count
}

// capacities returns those to set on a host, and notes those that are wrong or missing and are left so.
func (u *run) capacities(p *plan, o site.Offer) (values cluster.Object) {
	if !o.Trusted() || o.Cards == 0 {
		return nil
	}
	if o.Capacities == nil {
		return u.firstCapacities(p, o)
	}
	for _, count := range u.site.Counts {
		total := o.Total(count.Name)
		cards, _ := u.site.CardsFor(count, o)
		mismatch := fmt.Sprintf("%s has %s=%s but reports %s", o.Host, count.Name, total.Text, text.Count(cards, "GPU"))
		differs := u.site.Differs(count, o)
		switch {
		case !differs && !count.LacksIDs(total), o.MIG > 0 && total.Count == 0:
		case cards == 0:
			p.note("%s of the model %s; if it is for other cards, say so with --count %s=MODEL", mismatch, count.Model, count.Name)
		case total.Queue != "":
			p.note("%s; a queue's capacity is left to you: qconf -mq %s", mismatch, total.Queue)
		case total.IDs != nil:
			p.note("%s; an RSMAP's ids are left to you: qconf -me %s", mismatch, o.Host)
		case differs && !u.Force:
			p.note("%s; --force sets that", mismatch)
		default:
			values = values.With(count.Name, u.capacityFor(count, o))
		}
	}
	return values
}

// firstCapacities returns those for a host whose cards nothing counts yet.
func (u *run) firstCapacities(p *plan, o site.Offer) (values cluster.Object) {
	if u.survey.OtherCountOn(o, u.site, u.Ignore) != "" {
		return nil
	}
	if o.MIG > 0 {
		p.noteOfHosts("MIG is on, so GPUs are not counted or handed out on %s", o.Host)
		return nil
	}
	general := slices.DeleteFunc(slices.Clone(u.site.Counts), func(count site.Count) bool { return !count.IsGeneral() })
	for _, count := range u.site.Counts {
		// A host's own capacity of a FORCED count would shut out every job that does not request it.
		isLeftToSite := count.IsForced() || count.Queues != nil || count.Boolean || count.IsGeneral() && len(general) > 1
		if cards, _ := u.site.CardsFor(count, o); cards > 0 && !isLeftToSite {
			values = values.With(count.Name, u.capacityFor(count, o))
		}
	}
	if values == nil {
		p.noteOfHosts("no job can ask for the cards of %s: give them a capacity, or a queue, as on the site's other hosts", o.Host)
	}
	return values
}

func (u *run) capacityFor(count site.Count, o site.Offer) string {
	var ids []string
	for index, kind := range o.Kinds {
		if u.site.Covers(count, kind) {
			ids = append(ids, strconv.Itoa(index))
		}
	}
	if !count.IsRSMAP() {
		return strconv.Itoa(len(ids))
	}
	return fmt.Sprintf("%d(%s)", len(ids), strings.Join(ids, " "))
}
