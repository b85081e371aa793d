package why

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// suggest offers requests that are near the job's own and that the scheduler would start now:
// one for any queue, one for other cards, and one that asks for less.
func (e *explainer) suggest() {
	less := e.askingLess() // while the outcome's limits are in force
	if anyQueue := e.Submission; anyQueue.Queues != nil {
		anyQueue.Queues = nil
		e.offerFirst(anyQueue)
	}
	e.offerFirst(e.otherCards()...)
	e.offerFirst(less...)
}

// offerFirst adds the first of the requests that would start. The figures sort out those that
// are not worth a trial.
func (e *explainer) offerFirst(requests ...qstat.Submission) {
	const mostChecks = 8
	trialsLeft, mostJobs := 3, e.Scheduler.JobsPerUser
	_, asOwner := e.credentialsFor(e.Owner)
	isManager := e.now.Fits || e.now.Fails // the scheduler tries the job for nobody else
	if !asOwner && !isManager || e.HasMoreOptions() || mostJobs > 0 && len(e.tasksOf(e.Owner)) >= mostJobs {
		return
	}
	defaults := list.Where(e.job.row.Items, func(item qstat.Item) bool { return !e.Requests(item.Name) })
	// The trial knows the capacities, so they need no call of their own.
	asksForCapacity := func(c fit.Condition) bool { return c.Cause == fit.TooLarge && c.Admits != nil && c.Resource != nil }
	for _, request := range requests[:min(len(requests), mostChecks)] {
		o := fit.Quick(e.Cluster, request, defaults).Loosest(asksForCapacity)
		// A trial does not know what waiting jobs reserve, and a new job would be behind them all.
		if o.Failed != nil || e.reservingAt(o.Instances, func(job) bool { return true }) != nil {
			continue
		}
		request = e.tidy(request)
		if options, isComplete := e.submitChecks(); e.tryRequest(qstat.AsItIs, request, options...).Fits {
			if !isComplete && e.reply.Suggestions == nil {
				e.reply.notef("The site's checks at submission cannot be tried from here, and may refuse another request.")
			}
			if !asOwner && e.reply.Suggestions == nil {
				e.reply.notef("What could start was tried as %s; only root can try it as %s.", e.User, e.Owner)
			}
			e.addSuggestion(request)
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
	if jsv := cluster.Command(url); strings.EqualFold(url, "none") || jsv.IsChecksJSV() {
		return nil, !jsv.ChainsJSV()
	} else if p.PolicyJSV != "" && (url == "" || jsv.IsPolicyJSV()) {
		return []string{"-jsv", p.PolicyJSV}, !jsv.ChainsJSV()
	}
	return nil, url == ""
}

// tidy writes a request as people do: with the GPUs first, times in hours and minutes, and without
// what only the JSV writes.
func (p *inquiry) tidy(request qstat.Submission) qstat.Submission {
	var counts, others []qstat.Item
	for _, r := range request.Items {
		if seconds, isAmount := qstat.Amount(r.Value); r.Type == qstat.Time && isAmount {
			r.Value = (&fit.Resource{Item: r}).Spell(seconds)
		}
		if p.Site.HasCount(r.Name) {
			counts = append(counts, r)
		} else if r.Name != attribute.Urgency && !site.IsHeld(r.Name) {
			others = append(others, r)
		}
	}
	slices.SortFunc(others, func(a, b qstat.Item) int { return cmp.Compare(a.Name, b.Name) })
	request.Items = slices.Concat(counts, others)
	return request
}

// with returns the job's request with an item in place of the one called name, or else added.
func (e *explainer) with(name string, item qstat.Item) qstat.Submission {
	s := e.Without(func(other qstat.Item) bool { return other.Name == name })
	s.Items = append(s.Items, item)
	return s
}

func (e *explainer) withValue(r *fit.Resource, value string) qstat.Submission {
	return e.with(r.Name, qstat.Item{Name: r.Name, Value: value, Per: r.Per, Type: r.Type})
}

// otherCards returns requests for as many GPUs of another model, MIG instances of another
// profile that is no smaller, or a whole card in place of a part.
func (e *explainer) otherCards() (requests []qstat.Submission) {
	for _, r := range e.Resources {
		switch {
		case r.Name == attribute.Model.Name:
			for _, model := range e.otherModels(r.Value) {
				requests = append(requests, e.withValue(r, model))
			}
		case r.IsGPUs() && !r.Implicit:
			for _, count := range e.substitutes(r.Count) {
				other := qstat.Item{Name: count.Name, Value: r.Value, Per: r.Per, Type: qstat.Integer}
				if r.Count.Share {
					other.Value = "1"
				}
				requests = append(requests, e.with(r.Name, other))
			}
		}
	}
	return requests
}

// otherModels returns a request for each model. One that has the wanted text in its name comes
// first, since h100 is more likely meant as *h100* than as any other card.
func (e *explainer) otherModels(wanted string) (models []string) {
	for _, name := range namesOf(e.Instances, (*fit.Instance).Model) {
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
func (e *explainer) substitutes(count site.Count) []site.Count {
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
	counts := slices.DeleteFunc(slices.Clone(e.Site.Counts), func(c site.Count) bool {
		return c.Name == count.Name || c.Share || c.Boolean || size(c) < size(count) ||
			slices.ContainsFunc(e.Resources, func(r *fit.Resource) bool { return r.Name == c.Name })
	})
	slices.SortStableFunc(counts, func(a, b site.Count) int { return cmp.Compare(size(a), size(b)) })
	return counts
}

// askingLess returns requests that give way on what stopped the job, the least changed first.
func (e *explainer) askingLess() (requests []qstat.Submission) {
	o := e.outcome
	if o.Failed == nil { // a quota whose limit is hidden
		for _, r := range e.Resources {
			if r.IsGPUs() && !r.Count.Share && r.Amount > 1 {
				for _, amount := range slices.Compact([]float64{r.Amount - 1, math.Ceil(r.Amount / 2), 1}) {
					requests = append(requests, e.withValue(r, r.Spell(amount)))
				}
			}
		}
		return requests
	}
	r := o.Failed.Resource
	if r == nil || !r.Type.IsAmount() || !r.IsConsumable() && r.Relation() != "<=" {
		return nil
	} else if r.Varies() && e.IsLoadValue(r) { // what there is now would be gone by then
		return nil
	}
	for _, amount := range slices.Backward(text.Distinct(e.amountsOnOffer(o))) {
		if r.Per == site.PerSlot && e.FewestSlots > 1 && (r.IsSlots() || r.IsGPUs()) {
			fewer := e.Submission
			fewer.FewestSlots = int(min(amount/r.Amount, float64(e.FewestSlots)))
			if fewer.MostSlots = fewer.FewestSlots; fewer.FewestSlots > 0 && fewer.FewestSlots < e.FewestSlots {
				requests = append(requests, fewer)
			}
			continue
		}
		if r.Per == site.PerSlot {
			amount /= float64(e.FewestSlots)
		}
		if r.IsGPUs() && !r.Count.Share {
			amount = math.Floor(amount)
		}
		if amount > 0 && amount < r.Amount && !r.IsSlots() {
			requests = append(requests, e.withValue(r, r.Spell(amount)))
		}
	}
	return requests
}

// amountsOnOffer returns how much of the failed resource the instances that were left have free.
func (e *explainer) amountsOnOffer(o fit.Outcome) (amounts []float64) {
	r := o.Failed.Resource
	if !r.IsConsumable() {
		for _, s := range o.Instances {
			value, _ := s.Value(r.Name)
			amounts = append(amounts, value.Amount)
		}
		return amounts
	}
	for _, l := range e.Limits {
		l.Left = l.Free
	}
	for _, ofQuotas := range []bool{false, true} {
		o.Failed = &fit.Condition{Resource: r, OfQuotas: ofQuotas}
		for _, offer := range e.Offers(o) {
			amounts = append(amounts, offer.Amount)
		}
	}
	if o.Rule == fit.AnyNumber && r.Per == site.PerSlot {
		_, slots := e.Place(o.Rule, o.Instances)
		amounts = append(amounts, float64(slots)*r.Amount)
	}
	return amounts
}

// suggestEndingBy offers a run time limit that ends before a reservation begins.
func (e *explainer) suggestEndingBy(start time.Time) {
	const margin = 5 * time.Minute // for the scheduler's duration_offset, and for the user to act
	r := &fit.Resource{Item: qstat.Item{Name: qstat.RunTime, Type: qstat.Time}}
	if limit := (start.Sub(e.Now) - margin).Truncate(time.Minute); limit > 0 {
		e.offerFirst(e.withValue(r, r.Spell(limit.Seconds())))
	}
}
