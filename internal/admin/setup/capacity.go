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
	values = u.instanceCapacities(p, o)
	if !u.countsWholeCards(o) {
		return append(values, u.firstCapacities(p, o)...)
	}
	for _, count := range u.site.OfWholeCards().Counts {
		total := o.Total(count.Name)
		cards, _ := u.site.CardsFor(count, o)
		if u.followsLayout(count, o) {
			if wanted := u.capacityFor(count, o); !sameValue(wanted, total.Text) {
				values = values.With(count.Name, wanted)
			}
			continue
		}
		mismatch := fmt.Sprintf("%s has %s=%s but reports %s", o.Host, count.Name, total.Text, text.Count(cards, "GPU"))
		differs := u.site.Differs(count, o)
		switch {
		case !differs && !count.LacksIDs(total), o.MIG > 0 && total.Count == 0 && !o.Layout.HasMIG:
		case cards == 0 && !count.IsGeneral():
			p.note("%s of the model %s; if it is for other cards, say so with --count %s=MODEL", mismatch, count.Model, count.Name)
		case total.Queue != "" && o.Layout.Models != nil: // planInstances sets those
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

// countsWholeCards reports whether the host has a capacity of them. A shared card's queue has one of 0.
func (u *run) countsWholeCards(o site.Offer) bool {
	return slices.ContainsFunc(o.Capacities, func(c site.Capacity) bool {
		count, _ := u.site.Count(c.Name)
		return count.IsWhole() && u.before.Parents[c.Queue] == ""
	})
}

// followsLayout reports whether the host's capacity is to change with its layout, as one does
// that setup has set, or would have. So ids of the site's own choosing are never rewritten.
func (u *run) followsLayout(count site.Count, o site.Offer) bool {
	own := o.OnHost(count.Name)
	if !own.Set || own.Shared() || count.Boolean || u.lacksCards(o) {
		return false
	}
	isOurs := u.record.hasLeft(Address{hostKind, o.Host, count.Name}, own.Text)
	if !u.concernsLayout(o.Host) { // but it may have had one, until a run that was interrupted
		cards, _ := u.site.CardsFor(count, o)
		return isOurs && own.Cards() < cards && o.MIG == 0 && u.record.added(Address{Kind: layoutKind, Object: o.Host})
	}
	withoutLayout := o
	withoutLayout.Layout = site.Layout{}
	return isOurs || sameValue(own.Text, u.capacityFor(count, withoutLayout))
}

// firstCapacities returns those for a host whose cards nothing counts yet.
func (u *run) firstCapacities(p *plan, o site.Offer) (values cluster.Object) {
	if other := u.survey.OtherCountOn(o, u.site, u.Ignore); other != "" {
		u.noteOtherCount(p, other, o)
		return nil
	}
	if o.MIG > 0 && !o.Layout.HasMIG {
		p.noteOfHosts("MIG is on and its instances are not counted, so no GPU is counted or handed out on %s", o.Host)
		return nil
	}
	general := slices.DeleteFunc(slices.Clone(u.site.Counts), func(count site.Count) bool { return !count.IsGeneral() })
	for _, count := range u.site.OfWholeCards().Counts {
		// A host's own capacity of a FORCED count would shut out every job that does not request it.
		isLeftToSite := count.IsForced() || count.Queues != nil || count.Boolean || count.IsGeneral() && len(general) > 1
		if cards, _ := u.site.CardsFor(count, o); cards > 0 && !isLeftToSite {
			values = values.With(count.Name, u.capacityFor(count, o))
		}
	}
	if values == nil && o.WholeCards() != nil {
		p.noteOfHosts("no job can ask for the cards of %s: give them a capacity, or a queue, as on the site's other hosts", o.Host)
	}
	return values
}

func (u *run) capacityFor(count site.Count, o site.Offer) string {
	var ids []string
	for _, index := range o.WholeCards() {
		if u.site.Covers(count, o.Kinds[index]) {
			ids = append(ids, strconv.Itoa(index))
		}
	}
	if !count.IsRSMAP() {
		return strconv.Itoa(len(ids))
	} else if ids == nil {
		return "" // an RSMAP cannot be empty
	}
	return fmt.Sprintf("%d(%s)", len(ids), strings.Join(ids, " "))
}
