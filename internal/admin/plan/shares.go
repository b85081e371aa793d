package plan

import (
	"fmt"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// sharesOf returns the host's shared cards, and adds their queues to parents.
func (v *view) sharesOf(
	o site.Offer, host cluster.Host, parents map[string]string,
) (shares []site.SharedCard, err error) {
	indices, named := v.goal.Shares[o.Host]
	if !named && o.Layout.Shares != nil {
		return v.earlierShares(o, host, parents), nil
	} else if !named {
		indices = v.sharesOfGroups(o, host)
	}
	for _, index := range indices {
		parent, err := v.queueToCopy(o.Host)
		if err != nil {
			return nil, err
		}
		card, err := sharedCard(o, host, index)
		if err != nil {
			return nil, hint.With(err,
				"name the cards to share there, as in --share "+o.Host+":0,1, or none with "+o.Host+":none")
		}
		card.Queue = site.CopyName(parent, card.Label())
		shares, parents[card.Queue] = append(shares, card), parent
	}
	return shares, nil
}

// sharesOfGroups returns those of the cards that earlier runs have asked of the host's groups which it can share.
func (v *view) sharesOfGroups(o site.Offer, host cluster.Host) (indices []int) {
	for _, index := range v.rememberedShares(o.Host) {
		parent, err := v.queueToCopy(o.Host)
		if err == nil {
			_, err = sharedCard(o, host, index)
		}
		if err != nil {
			v.shareNotes.add("a share that you asked of its group is left out: %v", err)
		} else if v.isEnforced(host, parent) {
			indices = append(indices, index)
		}
	}
	return indices
}

// earlierShares follows each shared card by its UUID. If it was replaced, the card that now has its
// index is shared, unless that one is already.
func (v *view) earlierShares(o site.Offer, host cluster.Host, parents map[string]string) (shares []site.SharedCard) {
	var taken []int
	for _, earlier := range o.Layout.Shares {
		if index, isThere := indexOf(earlier, host, o.Cards); isThere {
			taken = append(taken, index)
		}
	}
	for _, earlier := range o.Layout.Shares {
		parent := v.site.Parents[earlier.Queue]
		index, isThere := indexOf(earlier, host, o.Cards)
		card, err := sharedCard(o, host, index)
		switch {
		case !v.isEnforced(host, parent):
			v.shareNotes.addHost("no card of %s is shared any more, since "+parent+" or its hooks are not there",
				o.Host)
		case err != nil:
			v.shareNotes.add("%v; so %s is taken off that host", err, earlier.Queue)
		case !isThere && (o.Cards < o.Layout.Cards || slices.Contains(taken, index)):
			v.shareNotes.add("the card that %s shared through %s is gone", o.Host, earlier.Queue)
		default:
			if card.Queue = earlier.Queue; !isThere {
				v.shareNotes.add("GPU %d of %s is shared in place of a card that is gone", index, o.Host)
			}
			shares, parents[card.Queue] = append(shares, card), parent
		}
	}
	return shares
}

func uuidOf(host cluster.Host, index int) string {
	return host.Load.Get(attribute.CardPrefix(index) + attribute.CardUUID.Name)
}

// indexOf returns the index that a shared card has now, among so many. If it is gone, it returns
// the one that it had, and false.
func indexOf(card site.SharedCard, host cluster.Host, cards int) (index int, isThere bool) {
	for index := range cards {
		uuid := uuidOf(host, index)
		areKnown := uuid != "" && card.UUID != ""
		if areKnown && uuid == card.UUID || !areKnown && index == card.Card {
			return index, true
		}
	}
	return card.Card, false
}

func sharedCard(o site.Offer, host cluster.Host, index int) (card site.SharedCard, err error) {
	switch {
	case index >= o.Cards:
		return card, fmt.Errorf("%s has no GPU %d to share: it has %s, numbered from 0",
			o.Host, index, text.Count(o.Cards, "GPU"))
	case o.Hardware[index].MIG:
		return card, fmt.Errorf("GPU %d of %s cannot be shared, since it has MIG on", index, o.Host)
	case o.Hardware[index].Allocatable == 0:
		return card, fmt.Errorf("GPU %d of %s cannot be shared, since it does not report its memory", index, o.Host)
	}
	return site.SharedCard{Card: index, UUID: uuidOf(host, index), Bytes: o.Hardware[index].Allocatable}, nil
}
