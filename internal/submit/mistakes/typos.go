package mistakes

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/text"
)

func number(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// respell corrects a value that is in the wrong unit, or only a part of a model's name.
func (d *draft) respell(item *qstat.Item) {
	correct := func(value, fault string) {
		d.faults = append(d.faults, spell(*item)+" "+fault)
		item.Value = value
	}
	const mib, mostGiB, newestCapability, oldestVersion = 1 << 20, 1000, 30, 1000
	switch amount, _ := syntax.Number(item.Value); {
	case item.Name == attribute.Model.Name:
		if meant := d.modelsMeantBy(item.Value); meant != item.Value {
			correct(meant, "is not the whole name of a model")
		}
	case amount == 0:
	case item.Type == qstat.Memory && amount < mib:
		figure, unit := strings.TrimRight(item.Value, "kKmMgGtT"), "G"
		if n, _ := syntax.Number(figure); n >= mostGiB {
			unit = "M"
		}
		correct(figure+unit, "is "+number(amount)+" bytes")
	case item.Name == attribute.Capability.Name && amount >= newestCapability && amount < 10*newestCapability:
		correct(fmt.Sprintf("%.1f", amount/10), "lacks its decimal point")
	case item.Name == attribute.CUDAVersion.Name && amount < oldestVersion:
		major, minor, _ := strings.Cut(number(amount), ".")
		if minor == "" && amount >= 100 { // as in cu124
			major, minor = major[:2], major[2:]
		}
		thousands, _ := strconv.Atoi(major)
		tens, _ := strconv.Atoi(minor)
		correct(strconv.Itoa(1000*thousands+10*tens), "is not how CUDA numbers its versions")
	}
}

// modelsMeantBy returns the expression with a pattern for each alternative that is only a word of
// some model's name, or its architecture. It leaves alone one that some model matches.
func (d *draft) modelsMeantBy(expression string) string {
	kinds := d.kinds()
	matching := func(pattern string) []string {
		return modelsOf(kinds, func(kind site.Kind) bool { return syntax.MatchFold(pattern, kind.Model) })
	}
	// A host that does not tell its model may have this one.
	if matching(expression) != nil || d.isInDoubt(qstat.Item{Name: attribute.Model.Name}) ||
		strings.ContainsAny(expression, "!&()") {
		return expression
	}
	alternatives := strings.Split(expression, "|")
	for i, alternative := range alternatives {
		word := strings.ToLower(strings.Trim(alternative, "*"))
		pattern := "*" + word + "*"
		// The pattern *a10* would take an A100 too.
		named := modelsOf(kinds, func(kind site.Kind) bool {
			return word != "" && d.Site.Covers(site.Count{Model: word}, kind)
		})
		if named != nil && slices.Equal(named, matching(pattern)) {
			alternatives[i] = pattern
		} else if named != nil {
			alternatives[i] = strings.Join(named, "|")
		}
	}
	return strings.Join(alternatives, "|")
}

func modelsOf(kinds map[site.Kind]int, passes func(site.Kind) bool) (models []string) {
	for kind := range maps.Keys(kinds) {
		if passes(kind) {
			models = text.Distinct(models, []string{kind.Model})
		}
	}
	return models
}

// addMissingGPU is for a job that describes a GPU, and would run without one. Naming a count, even with 0, shows
// that this is meant. Where slots are cards, the queue decides.
func (d *draft) addMissingGPU() {
	request := known.Request(d.Cluster, d.job)
	i := slices.IndexFunc(d.job.Items, func(item qstat.Item) bool {
		amount, _ := syntax.Number(item.Value)
		return describesCards(item) || item.Name == attribute.Cards.Name && amount > 0
	})
	if i < 0 || d.Site.SlotQueues != nil || slices.ContainsFunc(d.Site.CountNames(), request.Names) {
		return
	}
	described, amount := d.job.Items[i], "1"
	if described.Name == attribute.Cards.Name {
		amount = described.Value
	}
	with := func(count site.Count) qstat.Submission {
		job := d.job
		item := qstat.Item{Scope: described.Scope, Name: count.Name, Value: amount, Per: count.Per, Type: qstat.Double}
		job.Items = slices.Concat([]qstat.Item{item}, job.Items)
		return job
	}
	count := d.Site.Main()
	for _, other := range d.Site.OfWholeCards().Counts {
		if !d.fits(with(count)) && d.fits(with(other)) {
			count = other
		}
	}
	if count.Per != "" {
		d.job = with(count)
		d.faults = append(d.faults,
			described.Name+" only chooses the host, so this job would get no GPU (if that is meant, add "+count.Name+"=0)")
	}
}

// dropShareBesideCards is for a job of one slot that asks for a share and for whole cards, which no queue has
// both of. What is meant is cards of that size.
func (d *draft) dropShareBesideCards() {
	isShare := func(item qstat.Item) bool {
		count, _ := d.Site.Count(item.Name)
		amount, _ := syntax.Number(item.Value)
		return count.Share && amount > 0
	}
	i := slices.IndexFunc(d.job.Items, isShare)
	if i < 0 || d.job.MostSlots > 1 || d.Site.Cards(known.Request(d.Cluster, d.job).Master) == 0 {
		return
	}
	d.faults = append(d.faults,
		"A job gets either whole cards or a share of one, and "+d.job.Items[i].Name+" asks for a share")
	if d.job.Requests(attribute.Memory.Name) {
		d.job = d.job.Without(isShare)
	} else {
		d.job.Items[i].Name, d.job.Items[i].Per = attribute.Memory.Name, ""
	}
}

// roundUp corrects an amount that is sure to come to a part of a card, which the prolog would refuse.
func (d *draft) roundUp() {
	for i, item := range d.job.Items {
		count, isCount := d.Site.Count(item.Name)
		amount, err := site.Amount(item.Value)
		if !isCount || count.Share || err != nil || amount == math.Trunc(amount) {
			continue
		}
		slots := 1
		if count.Per == site.PerSlot {
			slots = d.slotsOnEachHost(item)
		}
		if _, isWhole := site.Whole(amount*float64(slots), count.Per); !isWhole {
			d.faults = append(d.faults, spell(item)+" comes to a part of a GPU")
			d.job.Items[i].Value = number(site.ForEachSlot(math.Ceil(amount*float64(slots)), slots))
		}
	}
}

// slotsOnEachHost returns how many an item is charged for on a host, or 0 if the scheduler decides that.
func (d *draft) slotsOnEachHost(item qstat.Item) int {
	rules := fit.Quick(d.Cluster, d.job, nil).Rules()
	if item.Scope != site.AllTasks || len(rules) > 1 || d.job.FewestSlots != d.job.MostSlots {
		return 0
	}
	return rules[0]
}
