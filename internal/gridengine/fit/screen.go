package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// Screening sorts out the waiting jobs whose request for GPUs is bound to fail.
type Screening struct {
	// Unmatched ask for a number, model, size or capability that no host has, and can never start.
	Unmatched []int
	// Fractional come to a part of a card on some host, and will be refused by the prolog.
	Fractional []int
}

// ToScreen is the [model.Parts.Examine] for Screen. It chooses one job for each different request for GPUs.
func ToScreen(s site.Site, jobs []qstat.Row) []int {
	return slices.Sorted(maps.Keys(alikeInGPUs(s, jobs)))
}

// alikeInGPUs groups the waiting GPU jobs, under the number of the first in each group.
func alikeInGPUs(s site.Site, jobs []qstat.Row) map[int][]qstat.Row {
	isForOthers := func(item qstat.Item) bool { return !s.HasCount(item.Name) && !attribute.IsOurs(item.Name) }
	alike, firstWith := map[int][]qstat.Row{}, map[string]int{}
	for _, row := range jobs {
		if !row.Waits() || row.InError() || !row.AsksForGPUs(s) {
			continue
		}
		gpuItems := slices.DeleteFunc(slices.Clone(row.Items), isForOthers)
		key := fmt.Sprint(gpuItems, row.Queues, row.Environment, row.Slots)
		first := cmp.Or(firstWith[key], row.Number)
		firstWith[key], alike[first] = first, append(alike[first], row)
	}
	return alike
}

// Screen judges all waiting jobs, but only by their GPUs. The cluster must have been read with ToScreen.
func Screen(c *model.Cluster) (Screening, error) {
	if c.Examined == nil {
		return Screening{}, nil
	}
	alike := alikeInGPUs(c.Site, c.Jobs)
	unmatched, fractional := map[int]bool{}, map[int]bool{}
	for _, submission := range c.Examined {
		rows := alike[submission.Number]
		var verdict map[int]bool
		switch f := New(c, submission, rows[0].Items); {
		case f.LacksGPUsForGood():
			verdict = unmatched
		case f.PrologsRefusal(rows[0].Request(c.Site)) != nil:
			verdict = fractional
		default:
			continue
		}
		for _, row := range rows {
			verdict[row.Number] = true
		}
	}
	return Screening{slices.Sorted(maps.Keys(unmatched)), slices.Sorted(maps.Keys(fractional))}, c.Faults.Err()
}

// LacksGPUsForGood reports whether the job's queues could not give it its GPUs on an idle cluster,
// whoever owns it and whatever else it needs.
func (f *Fit) LacksGPUsForGood() bool {
	o := f.Loosest(func(c Condition) bool {
		isForOthers := c.Resource != nil && !f.isAboutGPUs(c.Resource)
		return c.Lasts != ForGood || c.Cause == NoAccess || c.OfQuotas || isForOthers
	})
	if o.Failed != nil {
		return true
	}
	return f.taskLacksGPUs(site.MasterTask) || f.FewestSlots > 1 && f.taskLacksGPUs(site.SlaveTasks)
}

func (f *Fit) isAboutGPUs(r *Resource) bool {
	return r.IsGPUs() || attribute.IsOurs(r.Name) || r.IsSlots() && f.cluster.Site.SlotQueues != nil
}

// taskLacksGPUs takes what is requested for one scope as a job of its own, which must fit too.
func (f *Fit) taskLacksGPUs(scope site.Scope) bool {
	task := qstat.Submission{Owner: f.Owner, FewestSlots: 1}
	for _, item := range f.Items {
		if item.Scope == scope {
			item.Scope = site.AllTasks
			task.Items = append(task.Items, item)
		}
	}
	return task.Items != nil && New(f.cluster, task, nil).LacksGPUsForGood()
}

// PrologsRefusal returns why the prolog is sure to refuse the request, as for a fraction of a card; or nil.
func (f *Fit) PrologsRefusal(request site.ScopedRequest) error {
	rules, counting := f.Rules(), f.cluster.Site
	if len(rules) > 1 || rules[0] == AnyNumber {
		return nil
	}
	for _, r := range f.Resources {
		if r.IsGPUs() {
			count := r.Count
			count.Per = r.Per
			counting = counting.WithCount(count)
		}
	}
	_, err := counting.Needs(request.At(counting, site.Place{Slots: rules[0], Master: true}))
	return err
}
