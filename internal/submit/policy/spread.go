package policy

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// spreads reports whether users write whole cards for each host, while Grid Engine charges the count for each slot.
func (p *Policy) spreads(count *site.Count) bool {
	return p.GPUsPer == site.PerHost && count.Per == site.PerSlot && !count.Boolean && count.IsWhole()
}

// spreadOverSlots divides a parallel job's cards for each host by its slots there. The result
// has a decimal point, and any amount with one is taken to be for each slot already. So a job
// can pass a JSV twice, and a user can still ask for each slot.
func (p *Policy) spreadOverSlots(job Job) (v Verdict) {
	v.Job = job
	if p.GPUsPer != site.PerHost || job.MaxSlots <= 1 || job.Rules == nil {
		return v
	}
	items := strings.Split(job.Global.Resources, ",")
	for i, item := range items {
		name, value, _ := strings.Cut(item, "=")
		count, _ := p.site.Count(p.fullName(name))
		cards, err := site.Amount(value)
		if !p.spreads(&count) || cards == 0 || err != nil || strings.Contains(value, ".") {
			continue
		}
		slots, refusal := slotsOnEachHost(&job, count.Name)
		if slots == 0 {
			refusal.Job = job
			return refusal
		}
		items[i] = name + "=" + ForEachSlot(cards, slots)
		v.addChange("gpus_per", "-l "+items[i])
	}
	v.Job.Global.Resources = strings.Join(items, ",")
	return v
}

// ForEachSlot spells a number of cards divided by slots, with a decimal point.
func ForEachSlot(cards float64, slots int) string {
	fraction := strconv.FormatFloat(site.ForEachSlot(cards, slots), 'f', -1, 64)
	if !strings.Contains(fraction, ".") {
		fraction += ".0"
	}
	return fraction
}

// slotsOnEachHost returns 0 and the verdict if that cannot be known now.
func slotsOnEachHost(job *Job, count string) (int, Verdict) {
	rules := job.Rules()
	rule, agreed := rules.Of(job.Environment)
	fewest, most := rule.SlotsOnEachHost(job.MinSlots), rule.SlotsOnEachHost(job.MaxSlots)
	switch {
	case rules == nil && job.AtClient: // this host may not read them, and qmaster's JSV can
		return 0, Verdict{}
	case rules == nil || rule == "":
		refusal := Refuse("gpus_per",
			fmt.Sprintf("The parallel environment %.40q is not known. Check its name, and try again", job.Environment))
		refusal.Temporary = rules == nil
		return 0, refusal
	case agreed && most > 0 && fewest == most:
		return most, Verdict{}
	case agreed && most > 0:
		return 0, Refuse("gpus_per",
			"A job with GPUs needs a fixed number of slots, and this one asks for a range. Give -pe one number")
	}
	isNotFixed := func(name string) bool { return rules[name].FixedSlots() == 0 }
	fixed := slices.DeleteFunc(slices.Sorted(maps.Keys(rules)), isNotFixed)
	remedy := fmt.Sprintf("Ask for each slot, with a decimal point: -l %s=1.0", count)
	if len(fixed) > 0 {
		remedy += ". Or use -pe " + text.Some(fixed)
	}
	return 0, Refuse("gpus_per",
		fmt.Sprintf("%.40s does not fix the slots on each host, so the GPUs for each host cannot be worked out. %s",
			job.Environment, remedy))
}
