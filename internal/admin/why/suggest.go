package why

import (
	"cmp"
	"context"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// suggest offers requests that are near the job's own and that the scheduler would start now:
// one for any queue, one for other cards, and one that asks for less.
func (f explainer) suggest(ctx context.Context, j job, o fit.Outcome, a *Answer) {
	less := f.askingLess(o) // while the outcome's limits are in force
	if anyQueue := f.Submission; f.Queues != nil {
		anyQueue.Queues = nil
		f.offerFirst(ctx, j, []qstat.Submission{anyQueue}, a)
	}
	f.offerFirst(ctx, j, f.otherCards(), a)
	f.offerFirst(ctx, j, less, a)
}

// offerFirst adds the first of the requests that would start. The figures sort out those that
// are not worth a trial.
func (f explainer) offerFirst(ctx context.Context, j job, requests []qstat.Submission, a *Answer) {
	const mostChecks = 8
	trialsLeft := 3
	if j.Owner != f.User || j.Special || f.isAtJobLimit(j.Owner) {
		return
	}
	defaults := slices.DeleteFunc(slices.Clone(j.row.Items), func(item qstat.Item) bool {
		return slices.ContainsFunc(j.Items, func(d qstat.Item) bool { return d.Name == item.Name })
	})
	for _, request := range requests[:min(len(requests), mostChecks)] {
		other := fit.Quick(f.Cluster, request, defaults)
		// The trial knows the capacities, so they need no call of their own.
		o := other.Narrow(other.Rules()[0], slices.DeleteFunc(other.Stages(nil), func(s fit.Stage) bool { return s.Cause == fit.TooLarge && s.Admits != nil && s.Resource != nil }))
		// A trial does not know what waiting jobs reserve, and a new job would be behind them all.
		if o.Failed != nil || f.reservingAt(o.Instances, func(job) bool { return true }) != nil {
			continue
		}
		request = f.tidy(request)
		if options, isComplete := f.submitChecks(); f.tryLike(ctx, qstat.AsItIs, request, options...).Fits {
			if !isComplete && a.Suggestions == nil {
				a.notef("The site's checks at submission cannot be tried from here, and may refuse another request.")
			}
			a.Suggestions = append(a.Suggestions, Suggestion{append([]string{}, request.Options()...), len(request.Queues) < len(j.Queues)})
			return
		}
		if trialsLeft--; trialsLeft == 0 {
			return
		}
	}
}

// submitChecks returns the options that put a trial through the submit policy, which qmaster
// skips for one. isComplete is false if qmaster is known to have a JSV that they leave out.
func (p *inquiry) submitChecks() (options []string, isComplete bool) {
	url := p.Scheduler.JSV
	if strings.EqualFold(url, "none") {
		return nil, true
	} else if p.PolicyJSV != "" && (url == "" || filepath.Base(url) == cluster.JSVName) {
		return []string{"-jsv", p.PolicyJSV}, true
	}
	return nil, url == ""
}

// tidy writes a request as people do: with the GPUs first, and times in hours and minutes.
func (p *inquiry) tidy(request qstat.Submission) qstat.Submission {
	var counts, others []qstat.Item
	for _, d := range request.Items {
		if seconds, isAmount := qstat.Amount(d.Value); d.Type == qstat.Time && isAmount {
			d.Value = (&fit.Resource{Item: d}).Spell(seconds)
		}
		if p.Site.HasCount(d.Name) {
			counts = append(counts, d)
		} else {
			others = append(others, d)
		}
	}
	slices.SortFunc(others, func(a, b qstat.Item) int { return cmp.Compare(a.Name, b.Name) })
	request.Items = slices.Concat(counts, others)
	return request
}

func (p *inquiry) isAtJobLimit(user string) bool {
	most := p.Scheduler.JobsPerUser
	return most > 0 && len(p.RunningTasks(func(r qstat.Row) bool { return r.Owner == user })) >= most
}

// with returns the request with a resource in place of the one called name, or else added.
func with(s qstat.Submission, name string, d qstat.Item) qstat.Submission {
	s.Items = slices.Clone(s.Items)
	if i := slices.IndexFunc(s.Items, func(d qstat.Item) bool { return d.Name == name }); i >= 0 {
		s.Items[i] = d
	} else {
		s.Items = append(s.Items, d)
	}
	return s
}

func (f explainer) withValue(d *fit.Resource, value string) qstat.Submission {
	changed := d.Item
	changed.Value = value
	return with(f.Submission, d.Name, changed)
}

// otherCards returns requests for as many GPUs of another model, MIG instances of another
// profile that is no smaller, or a whole card in place of a part.
func (f explainer) otherCards() (requests []qstat.Submission) {
	for _, d := range f.Resources {
		switch {
		case d.Name == attribute.Model.Name:
			for _, model := range f.otherModels(d.Value) {
				requests = append(requests, f.withValue(d, model))
			}
		case d.IsGPUs() && !d.Implicit:
			for _, count := range f.substitutes(d.Count) {
				other := qstat.Item{Name: count.Name, Value: d.Value, Per: d.Per, Type: qstat.Integer}
				if d.Count.Share {
					other.Value = "1"
				}
				requests = append(requests, with(f.Submission, d.Name, other))
			}
		}
	}
	return requests
}

// otherModels returns a request for each model. One that has the wanted text in its name comes
// first, since h100 is more likely meant as *h100* than as any other card.
func (f explainer) otherModels(wanted string) (models []string) {
	for _, name := range namesOf(f.Instances, (*fit.Instance).Model) {
		model, at := name, len(models)
		if word := site.ModelInName(name); word != "" && strings.Contains(strings.ToLower(name), word) {
			model = "*" + word + "*"
		}
		if strings.Contains(strings.ToLower(name), strings.ToLower(wanted)) {
			at = 0
		}
		if model != "" && model != attribute.Mixed && model != wanted {
			models = slices.Insert(models, at, model)
		}
	}
	return models
}

// substitutes returns the counts that could stand in for one, from the smallest units on.
func (f explainer) substitutes(count site.Count) []site.Count {
	size := func(c site.Count) float64 {
		if c.Profile == "" {
			return model.Unlimited
		}
		memory, _, _ := strings.Cut(c.Profile[strings.LastIndex(c.Profile, "g.")+len("g."):], "gb")
		gigabytes, _ := qstat.Amount(memory)
		return gigabytes
	}
	if count.IsGeneral() {
		return nil
	}
	counts := slices.DeleteFunc(slices.Clone(f.Site.Counts), func(c site.Count) bool {
		return c.Name == count.Name || c.Share || c.Boolean || size(c) < size(count) ||
			slices.ContainsFunc(f.Resources, func(d *fit.Resource) bool { return d.Name == c.Name })
	})
	slices.SortStableFunc(counts, func(a, b site.Count) int { return cmp.Compare(size(a), size(b)) })
	return counts
}

// askingLess returns requests that give way on what stopped the job, the least changed first.
func (f explainer) askingLess(o fit.Outcome) (requests []qstat.Submission) {
	if o.Failed == nil { // a quota whose limit is hidden
		for _, d := range f.Resources {
			if d.IsGPUs() && !d.Count.Share && d.Amount > 1 {
				for _, amount := range slices.Compact([]float64{d.Amount - 1, math.Ceil(d.Amount / 2), 1}) {
					requests = append(requests, f.withValue(d, d.Spell(amount)))
				}
			}
		}
		return requests
	}
	d := o.Failed.Resource
	if d == nil || !d.Type.IsAmount() || !d.IsConsumable() && d.Relation() != "<=" || d.Varies() && f.IsLoadValue(d) { // which would be gone by then
		return requests
	}
	for _, amount := range slices.Backward(distinct(f.amountsOnOffer(o))) {
		if d.Per == site.PerSlot && f.FewestSlots > 1 && (d.IsSlots() || d.IsGPUs()) {
			fewer := f.Submission
			fewer.FewestSlots = int(min(amount/d.Amount, float64(f.FewestSlots)))
			if fewer.MostSlots = fewer.FewestSlots; fewer.FewestSlots > 0 && fewer.FewestSlots < f.FewestSlots {
				requests = append(requests, fewer)
			}
			continue
		}
		if d.Per == site.PerSlot {
			amount /= float64(f.FewestSlots)
		}
		if d.IsGPUs() && !d.Count.Share {
			amount = math.Floor(amount)
		}
		if amount > 0 && amount < d.Amount && !d.IsSlots() {
			requests = append(requests, f.withValue(d, d.Spell(amount)))
		}
	}
	return requests
}

// amountsOnOffer returns how much of the failed resource the instances that were left have free.
func (f explainer) amountsOnOffer(o fit.Outcome) (amounts []float64) {
	d := o.Failed.Resource
	if !d.IsConsumable() {
		for _, s := range o.Instances {
			value, _ := s.Value(d.Name)
			amounts = append(amounts, value.Amount)
		}
		return amounts
	}
	for _, l := range f.Limits {
		l.Left = l.Free
	}
	for _, ofQuotas := range []bool{false, true} {
		o.Failed = &fit.Stage{Resource: d, OfQuotas: ofQuotas}
		for _, offer := range f.Offers(o) {
			amounts = append(amounts, offer.Amount)
		}
	}
	if o.Rule == fit.AnyNumber && d.Per == site.PerSlot {
		_, slots := f.Place(o.Rule, o.Instances)
		amounts = append(amounts, float64(slots)*d.Amount)
	}
	return amounts
}

// suggestEndingBy offers a run time limit that ends before a reservation begins.
func (f explainer) suggestEndingBy(ctx context.Context, j job, start time.Time, a *Answer) {
	const margin = 5 * time.Minute // for the scheduler's duration_offset, and for the user to act
	d := &fit.Resource{Item: qstat.Item{Name: qstat.RunTime, Type: qstat.Time}}
	if limit := (start.Sub(f.Now) - margin).Truncate(time.Minute); limit > 0 {
		f.offerFirst(ctx, j, []qstat.Submission{f.withValue(d, d.Spell(limit.Seconds()))}, a)
	}
}
