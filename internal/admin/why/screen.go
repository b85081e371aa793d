package why

import (
	"context"
	"fmt"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

// Screening sorts out the waiting jobs whose request for GPUs is bound to fail.
type Screening struct {
	// Unmatched ask for a number, model, size or capability that no host has. Ask says that they can never start.
	Unmatched []int
	// Fractional come to a part of a card on some host, and will be refused by the prolog.
	Fractional []int
}

// Screen judges all the rows' waiting jobs as Ask does, but only by their GPUs, and without a trial.
func Screen(ctx context.Context, client qstat.Client, s site.Site, rows []qstat.Row) (found Screening, _ error) {
	isAboutGPUs := func(name string) bool { return s.HasCount(name) || attribute.IsOurs(name) }
	var firsts []int
	alike, firstWith := map[int][]int{}, map[string]int{}
	for _, row := range rows {
		if !row.Waits() || row.InError() || !row.AsksForGPUs(s) {
			continue
		}
		items := slices.DeleteFunc(slices.Clone(row.Items), func(item qstat.Item) bool { return !isAboutGPUs(item.Name) })
		key := fmt.Sprint(items, row.Queues, row.Environment, row.Slots)
		if _, seen := firstWith[key]; !seen {
			firstWith[key], firsts = row.Number, append(firsts, row.Number)
		}
		alike[firstWith[key]] = append(alike[firstWith[key]], row.Number)
	}
	if firsts == nil {
		return found, nil
	}
	p := newInquiry(client, s, "", rows)
	names, _ := p.namesAndOwners(firsts)
	jobs, err := p.read(ctx, firsts, slices.DeleteFunc(names, func(name string) bool { return !isAboutGPUs(name) }), nil)
	if err != nil {
		return found, err
	}
	for _, j := range jobs {
		switch f := p.Fit(j.Submission, j.row.Items); {
		case f.LacksGPUsForGood():
			found.Unmatched = append(found.Unmatched, alike[j.Number]...)
		case f.GetsPartOfACard(j.row.Request(p.Site)):
			found.Fractional = append(found.Fractional, alike[j.Number]...)
		}
	}
	return Screening{distinct(found.Unmatched), distinct(found.Fractional)}, p.failure
}
