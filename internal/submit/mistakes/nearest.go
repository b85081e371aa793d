package mistakes

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// kinds returns those of the cluster's cards, each with the most whole ones that a host hands out.
func (d *draft) kinds() map[site.Kind]int {
	kinds := map[site.Kind]int{}
	for _, host := range d.Supplies {
		if !hasCapacity(host) {
			continue
		}
		for _, model := range host.Layout.Models {
			kinds[model.Kind] = max(kinds[model.Kind], model.Cards)
		}
		// A site's own queues may have values too, and a shared card's has.
		for _, i := range host.Instances {
			if own := i.Values[attribute.Model.Name].Text; own != "" {
				kind := site.Kind{
					Model: own, Memory: i.Values[attribute.Memory.Name].Amount,
					Capability: i.Values[attribute.Capability.Name].Amount,
				}
				kinds[kind] = max(kinds[kind], int(i.Values[d.Site.Main().Name].Amount))
			}
		}
		if kind := host.Kind(); kind.Model != "" {
			for _, count := range append(d.Site.OfWholeCards().Counts, site.Slots) {
				kinds[kind] = max(kinds[kind], host.Total(count.Name).Count)
			}
		}
	}
	return kinds
}

// whatThereIs tells of the cards, or of the shares or MIG instances if the job asks for those.
func (d *draft) whatThereIs() string {
	var most []string
	for _, item := range d.job.Items {
		if count, isCount := d.Site.Count(item.Name); isCount && !count.IsGeneral() {
			item.Value = spellAmount(item, slices.Max(append(d.amountsOf(item.Name), 0)))
			most = append(most, spell(item))
		}
	}
	if most == nil {
		for kind, cards := range d.kinds() {
			if cards > 0 {
				most = append(most, fmt.Sprintf("%d %s of %s", cards, kind.Model, syntax.Size(kind.Memory)))
			}
		}
	}
	if most == nil {
		return "gpusensor status --cluster shows what there is"
	}
	return "A host has at most " + text.Some(text.Distinct(most))
}

func inQueues(job qstat.Submission) string {
	if job.Queues == nil {
		return ""
	}
	return " in " + text.Cut(strings.Join(job.Queues, ","), 100)
}

// environmentRoom has the results of isBarredByEnvironment and mostSlots, which take several trials of Fit.
type environmentRoom struct {
	isBarred  bool
	mostSlots int
}

// isBarredByEnvironment reports whether the job would fit without its parallel environment, and with no number of slots in it.
func (d *draft) isBarredByEnvironment() bool {
	if d.job.Environment == "" || d.job.HasScopes() {
		return false
	}
	least, without := d.job, d.job
	least.FewestSlots = d.leastSlots()
	without.Environment, without.FewestSlots, without.MostSlots = "", 1, 1
	return !d.fits(least) && d.fits(without)
}

// inEnvironment tells of the -pe where that is a cause which forSlots does not name.
func (d *draft) inEnvironment(room environmentRoom) string {
	switch in := " in -pe " + text.Quote(text.Cut(d.job.Environment, 100)); {
	case room.isBarred:
		return in
	case d.forSlots() == "" && room.mostSlots > 0:
		return fmt.Sprint(in, " ", d.job.FewestSlots)
	}
	return ""
}

// forSlots tells of the slots where they multiply the GPUs.
func (d *draft) forSlots() string {
	isPerSlot := func(item qstat.Item) bool { return item.Per == site.PerSlot }
	if d.job.FewestSlots == 1 || !slices.ContainsFunc(d.job.Items, isPerSlot) {
		return ""
	}
	return fmt.Sprintf(" to each of %d slots", d.job.FewestSlots)
}

// amountsOf returns the values and capacities that the hosts and their queues have, the smallest first.
func (d *draft) amountsOf(name string) (amounts []float64) {
	for _, host := range d.Supplies {
		amounts = append(amounts, host.Values[name].Amount)
		for _, instance := range host.Instances {
			amounts = append(amounts, instance.Values[name].Amount)
		}
	}
	return slices.DeleteFunc(text.Distinct(amounts), func(amount float64) bool { return amount <= 0 })
}

func spellAmount(item qstat.Item, amount float64) string {
	const mib = 1 << 20
	if item.Type != qstat.Memory {
		return number(amount)
	} else if exact, _ := syntax.Number(syntax.Size(amount)); exact == amount {
		return syntax.Size(amount)
	}
	return fmt.Sprint(int64(amount/mib), "M")
}

// nearest returns up to two requests that fit, and that differ from the job's in one thing.
func (d *draft) nearest(room environmentRoom) (lines []string) {
	job := d.job
	if job.Queues = nil; d.job.Queues != nil && d.fits(job) {
		lines = append(lines, "another -q")
	}
	if room.isBarred {
		lines = append(lines, "another -pe")
	}
	for i := range d.job.Items {
		if job, found := d.withLessOf(i); found {
			lines = append(lines, options(job))
		}
	}
	if room.mostSlots > 0 {
		lines = append(lines, fmt.Sprintf("-pe %s %d", text.Quote(d.job.Environment), room.mostSlots))
	}
	return lines[:min(len(lines), 2)]
}

// withLessOf returns the job with the most of an item that fits, or else without it if it is no count.
func (d *draft) withLessOf(i int) (_ qstat.Submission, found bool) {
	job, item := d.job, d.job.Items[i]
	job.Items = slices.Clone(job.Items)
	asked, _ := qstat.Amount(item.Value)
	for _, amount := range slices.Backward(d.amountsOf(item.Name)) {
		if job.Items[i].Value = spellAmount(item, amount); amount < asked && d.fits(job) {
			return job, true
		}
	}
	job.Items = slices.Delete(job.Items, i, i+1)
	return job, !d.Site.HasCount(item.Name) && len(job.Items) > 0 && d.fits(job)
}

// mostSlots returns the most, below those that it asks for, with which the job would fit; 0 for none.
func (d *draft) mostSlots() int {
	if d.job.HasScopes() && d.forSlots() == "" { // it would fit only for want of slave tasks
		return 0
	}
	job, step := d.job, d.leastSlots()
	return step * sort.Search((job.FewestSlots-1)/step, func(fewer int) bool {
		job.FewestSlots = (fewer + 1) * step
		return !d.fits(job)
	})
}

// leastSlots returns the fewest that the job's parallel environment gives.
func (d *draft) leastSlots() int {
	return max(d.Qmaster.Environment(d.job.Environment).Rule.FixedSlots(), 1)
}
