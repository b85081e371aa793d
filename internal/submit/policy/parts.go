package policy

import (
	"fmt"
	"math"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// largestShare returns the most that a job can have of any shared card, and that rounded
// down to what reads well in a request.
func largestShare(s site.Site) (exact, rounded Size) {
	const mib = 1 << 20
	for _, layout := range s.Layouts {
		for _, card := range layout.Shares {
			exact = max(exact, Size(card.Bytes))
		}
	}
	return exact, Size(math.Floor(float64(exact)/mib) * mib)
}

// mostInstances returns how many MIG instances of a profile the host with the most has.
func mostInstances(s site.Site, profile string) (most int) {
	for _, layout := range s.Layouts {
		most = max(most, layout.Instances[profile])
	}
	return most
}

// whyNoHostHasParts says why the job's share or MIG instances could never be granted, or returns "".
func (p *Policy) whyNoHostHasParts(d *resources) string {
	for _, g := range d.gpus {
		if g.count.IsWhole() || g.Master <= 0 {
			continue
		}
		name := g.count.Name
		if !g.count.Share {
			if most := mostInstances(p.site, g.count.Profile); most == 0 {
				return fmt.Sprintf("No host has a MIG instance of %s. gpusensor status --cluster shows what there is",
					g.count.Profile)
			} else if g.Master > float64(most) {
				return fmt.Sprintf("No host has more than %s of %s; this job asks for %.0f. Ask for -l %s=%d or fewer",
					text.Count(most, "MIG instance"), g.count.Profile, g.Master, name, most)
			}
			continue
		}
		exact, largest := largestShare(p.site)
		cards := d.cardsAt(d.slots.least)
		switch {
		case exact == 0:
			return fmt.Sprintf("No card is shared at present. Ask for a whole one with %s in place of -l %s",
				p.optionForOneGPU(), name)
		case g.Master > float64(exact):
			return fmt.Sprintf("No shared card has more than %s; this job asks for %v. Ask for -l %s=%[1]s or less, or for a whole card with %[4]s",
				largest.request(), Size(g.Master), name, p.optionForOneGPU())
		case cards > 0 && d.slots.most == 1:
			return fmt.Sprintf("A job gets either whole cards or a share of one; this job asks for both. Leave out -l %s. To choose cards by their memory, use -l %s",
				name, attribute.Memory.Name)
		}
	}
	return ""
}
