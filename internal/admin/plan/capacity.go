package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// capacities returns those to set on a host, and notes those that are wrong or missing and are left so.
func (v *view) capacities(o site.Offer) (values cluster.Object) {
	if !o.Trusted() || o.Cards == 0 {
		return nil
	}
	values = v.instanceCapacities(o)
	if !v.countsWholeCards(o) {
		return append(values, v.firstCapacities(o)...)
	}
	for _, count := range v.site.OfWholeCards().Counts {
		total := o.Total(count.Name)
		cards, _ := v.site.CardsFor(count, o)
		if v.followsLayout(count, o) {
			if wanted := v.capacityFor(count, o); !sameValue(wanted, total.Text) {
				values = values.With(count.Name, wanted)
			}
			continue
		}
		mismatch := fmt.Sprintf("%s has %s=%s but reports %s", o.Host, count.Name, total.Text, text.Count(cards, "GPU"))
		differs := v.site.Differs(count, o)
		switch {
		case !differs && !count.LacksIDs(total), o.MIG > 0 && total.Count == 0 && !o.Layout.HasMIG:
		case cards == 0 && !count.IsGeneral():
			v.notes.add("%s of the model %s; if it is for other cards, say so with --count %s=MODEL",
				mismatch, count.Model, count.Name)
		case total.Queue != "" && o.Layout.Models != nil: // instanceSettings sets those
		case total.Queue != "":
			v.notes.add("%s; a queue's capacity is left to you: %s", mismatch, total.EditQueues())
		case total.IDs != nil:
			v.notes.add("%s; an RSMAP's ids are left to you: qconf -me %s", mismatch, o.Host)
		case differs && !v.goal.Force && !v.followsCards(count, o):
			v.notes.add("%s; --force sets that", mismatch)
		default:
			values = values.With(count.Name, v.capacityFor(count, o))
		}
	}
	return values
}

// countsWholeCards reports whether the host has a capacity of them. A shared card's queue has one of 0.
func (v *view) countsWholeCards(o site.Offer) bool {
	return slices.ContainsFunc(o.Capacities, func(c site.Capacity) bool {
		count, _ := v.site.Count(c.Name)
		return count.IsWhole() && v.before.Parents[c.Queue] == ""
	})
}

// followsCards reports whether a capacity that setup has set is to change, since the host has gained cards
// or has had them replaced. One that has only lost some keeps it, as they may come back.
func (v *view) followsCards(count site.Count, o site.Offer) bool {
	own := o.OnHost(count.Name)
	cards, _ := v.site.CardsFor(count, o)
	isOneModel := func(kind site.Kind) bool { return kind.Model != "" && kind.Model != attribute.Mixed }
	areReplaced := isOneModel(o.Stored) && isOneModel(o.Reported) &&
		!strings.EqualFold(o.Stored.Model, o.Reported.Model)
	return v.Record.hasLeft(Address{HostKind, o.Host, count.Name}, own.Text) && (cards > own.Count || areReplaced)
}

// followsLayout reports whether the host's capacity is to change with its layout, as one does
// that setup has set, or would have. So ids of the site's own choosing are never rewritten.
func (v *view) followsLayout(count site.Count, o site.Offer) bool {
	own := o.OnHost(count.Name)
	if !own.Set || own.Shared() || count.Boolean || v.lacksCards(o) {
		return false
	}
	isOurs := v.Record.hasLeft(Address{HostKind, o.Host, count.Name}, own.Text)
	if !v.concernsLayout(o.Host) { // but it may have had one, until a run that was interrupted
		cards, _ := v.site.CardsFor(count, o)
		return isOurs && own.Cards() < cards && o.MIG == 0 && v.Record.added(Address{Kind: LayoutKind, Object: o.Host})
	}
	withoutLayout := o
	withoutLayout.Layout = site.Layout{}
	return isOurs || sameValue(own.Text, v.capacityFor(count, withoutLayout))
}

// firstCapacities returns those for a host whose cards nothing counts yet.
func (v *view) firstCapacities(o site.Offer) (values cluster.Object) {
	if other := v.survey.OtherCountOn(o, v.site, v.goal.Told.Ignore); other != "" {
		v.noteOtherCount(other, o)
		return nil
	}
	if o.MIG > 0 && !o.Layout.HasMIG {
		v.notes.addHost("MIG is on and its instances are not counted, so no GPU is counted or handed out on %s", o.Host)
		return nil
	}
	general := slices.DeleteFunc(slices.Clone(v.site.Counts), func(count site.Count) bool { return !count.IsGeneral() })
	for _, count := range v.site.OfWholeCards().Counts {
		// A host's own capacity of a FORCED count would shut out every job that does not request it.
		isLeftToSite := count.IsForced() || count.Queues != nil || count.Boolean ||
			count.IsGeneral() && len(general) > 1
		if cards, _ := v.site.CardsFor(count, o); cards > 0 && !isLeftToSite {
			values = values.With(count.Name, v.capacityFor(count, o))
		}
	}
	if values == nil && o.WholeCards() != nil {
		v.notes.addHost("no job can ask for the cards of %s: give them a capacity, or a queue, as on the site's other hosts",
			o.Host)
	}
	return values
}

func (v *view) capacityFor(count site.Count, o site.Offer) string {
	var ids []string
	for _, index := range o.WholeCards() {
		if v.site.Covers(count, o.Kinds[index]) {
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
