package accounting

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// choice is a kind of card or MIG instance, in words that include how to request it.
type choice struct {
	bytes float64
	words string
}

// Choices are what a cluster has to offer to a job that needs less. The zero Choices has nothing.
type Choices struct {
	cards, instances []choice
	// largestShare is 0 where no card is shared.
	largestShare float64
}

var profileSize = regexp.MustCompile(`\.(\d+)gb`)

// ChoicesOf returns those of the hosts that are up.
func ChoicesOf(s site.Site, offers site.Offers) (c Choices) {
	card := func(kind site.Kind) {
		if kind.Memory > 0 {
			request := "-l " + attribute.Model.Name + "=" + text.Quote(kind.Model)
			c.cards = append(c.cards, choice{kind.Memory, fmt.Sprintf("a card of %s (%s)", size(kind.Memory), request)})
		}
	}
	for _, o := range offers.Where(site.Offer.Trusted) {
		layout := s.LayoutOf(o.Host)
		if kind := o.Kind(); kind.Model != attribute.Mixed && o.Cards > o.MIG+len(layout.Shares) {
			card(kind)
		}
		for _, model := range layout.Models {
			card(model.Kind)
		}
		for profile := range layout.Instances {
			if match := profileSize.FindStringSubmatch(profile); match != nil {
				gib, _ := strconv.ParseFloat(match[1], 64)
				_, own := gpu.Instance{Profile: profile, TotalBytes: gpu.Known(uint64(gib * (1 << 30)))}.Memory()
				words := fmt.Sprintf("a MIG instance (-l %s=1)", site.ProfileCount(profile).Name)
				c.instances = append(c.instances, choice{float64(own.Value), words})
			}
		}
		for _, shared := range layout.Shares {
			c.largestShare = max(c.largestShare, float64(shared.Bytes))
		}
	}
	return c
}

// headroom allows for a peak between two samples, and for the memory that the driver keeps.
const headroom = 1.25

// need is what a job has shown of its memory: it needs so many bytes, and held so many.
type need struct{ bytes, held float64 }

// isMetBy reports whether a size has room, and is clearly smaller than what was held.
func (n need) isMetBy(bytes float64) bool { return bytes >= n.bytes && bytes <= 0.75*n.held }

// smallestOf returns the words of the smallest choice that meets the need, if any does.
func (n need) smallestOf(choices []choice) []string {
	bySize := func(a, b choice) int { return cmp.Or(cmp.Compare(a.bytes, b.bytes), cmp.Compare(a.words, b.words)) }
	for _, c := range slices.SortedFunc(slices.Values(choices), bySize) {
		if n.isMetBy(c.bytes) {
			return []string{c.words}
		}
	}
	return nil
}

// partsFor returns the smallest MIG instance and the smallest share that meet the need.
func (c Choices) partsFor(n need) []string {
	fits := n.smallestOf(c.instances)
	if share := math.Ceil(n.bytes/(1<<30)) * (1 << 30); n.isMetBy(share) && share <= c.largestShare {
		fits = append(fits, fmt.Sprintf("a share (-l %s=%s)", site.ShareCount.Name, size(share)))
	}
	return fits
}
