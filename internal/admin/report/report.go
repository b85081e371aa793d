// Package report joins a period's usage records and tend's history in one set of figures, and
// writes those as a page, as CSV and as JSON. A figure that is not known is nil, never 0.
package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/text"
)

// maxDays keeps the plots readable.
const maxDays = 400

// PeriodFor completes the period that was asked for. None is last month, and none goes beyond now.
func PeriodFor(asked accounting.Period, now time.Time) (accounting.Period, error) {
	if asked == (accounting.Period{}) {
		return accounting.ParseMonth("last", now)
	}
	if asked.Until.IsZero() || asked.Until.After(now) {
		asked.Until = now
	}
	if !asked.Since.Before(asked.Until) {
		return asked, errors.New("the period has not begun")
	} else if asked.Until.Sub(asked.Since) > maxDays*24*time.Hour {
		return asked, fmt.Errorf("a report covers at most %d days; give --month or a later --since", maxDays)
	}
	return asked, nil
}

// Records gathers what a report needs of the usage records.
type Records struct {
	// all has every GPU, and failed those whose card failed under the job.
	all, failed accounting.Sums
	// seen is from the first start to the last end of any record, in the period or not.
	seen accounting.Period
	// kinds has each of usage.GPU.Kind, and cardModels the model of its card.
	kinds      names
	cardModels []string
	starts     starts
}

// NewRecords takes a period from PeriodFor, and a nil price where that is not known.
func NewRecords(period accounting.Period, price *accounting.Price) *Records {
	by := []accounting.Dimension{
		accounting.Day, accounting.Project, accounting.Department, accounting.User, accounting.Model,
	}
	filter := accounting.Filter{Period: period}
	return &Records{
		all: accounting.Sums{By: by, Filter: filter, Price: price}, failed: accounting.Sums{By: by, Filter: filter},
	}
}

// NeededSince is before the period, since a job that starts in it may have run before.
func (r *Records) NeededSince() time.Time { return r.all.Filter.Since.AddDate(0, 0, -90) }

// Add takes a record on the terms of usage.Scan.
func (r *Records) Add(record *usage.Record) {
	r.all.Add(record)
	if r.seen.Since.IsZero() || record.Start.Before(r.seen.Since) {
		r.seen.Since = record.Start
	}
	r.seen.Until = later(r.seen.Until, record.End())
	var failed []usage.GPU
	for _, g := range record.GPUs {
		if int(r.kinds.numberOf(g.Kind())) == len(r.cardModels) {
			r.cardModels = append(r.cardModels, modelName(g.Model))
		}
		if g.Failed {
			failed = append(failed, g)
		}
	}
	if failed != nil {
		lost := *record
		lost.GPUs = failed
		r.failed.Add(&lost)
	}
	if record.Start.Before(r.all.Filter.Until) && !record.End().Before(r.NeededSince()) {
		r.starts.add(record, r.kinds.numberOf(record.GPUs[0].Kind()))
	}
}

// names numbers strings from 0.
type names struct {
	numbers map[string]uint32
	list    []string
}

func (n *names) numberOf(name string) uint32 {
	number, isKnown := n.numbers[name]
	if !isKnown {
		if n.numbers == nil {
			n.numbers = map[string]uint32{}
		}
		number = uint32(len(n.list))
		n.numbers[name], n.list = number, append(n.list, name)
	}
	return number
}

// modelName is the same for a model in a record and in the history, which has it as a load value.
func modelName(model string) string {
	return strings.ReplaceAll(string(text.AppendValue(nil, model)), "_", " ")
}

// Report is the JSON of "usage --html".
type Report struct {
	Version int `json:"version"`
	accounting.Period
	Written time.Time `json:"written"`
	accounting.Caveats
	// Notes say what is lacking, beyond the Caveats.
	Notes []string `json:"notes,omitempty"`
	// Rows has those of the whole period, then those of each day.
	Rows []Row `json:"rows"`
}

// New works out the figures.
func New(records *Records, history History, caveats accounting.Caveats, now time.Time) Report {
	period := records.all.Filter.Period
	b := builder{
		tallies: map[Key]*tally{}, days: map[string]day{},
		isWhole: !records.all.IsEmpty() &&
			caveats.Lacking == nil && caveats.HostsUnchecked == "" && caveats.Skipped == 0,
	}
	for _, part := range period.Days() {
		b.days[dayName(part.Since)] = day{
			Period: part, hasHistory: history.covers(part),
			hasRecords: b.isWhole && records.seen.Since.Before(part.Until) && records.seen.Until.After(part.Since),
		}
	}
	b.addRecords(records)
	b.addCards(history.cards())
	waits, untold := records.starts.waits(period, records.NeededSince())
	for _, w := range waits {
		b.each(dayName(w.start), []Key{{By: Total}, {By: Model, Name: text.Line(records.kinds.list[w.kind])}},
			func(t *tally) { t.waits = append(t.waits, w.seconds) })
	}
	r := Report{Version: 1, Period: period, Written: now, Caveats: caveats, Notes: b.notes(history)}
	if untold > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("the waiting times leave out %s whose time of submission is not known "+
			"or does not fit a host's clock", text.Count(untold, "job")))
	}
	r.Rows = make([]Row, 0, len(b.tallies))
	for _, k := range slices.SortedFunc(maps.Keys(b.tallies), Key.compare) {
		r.Rows = append(r.Rows, b.tallies[k].row(k, records.all.Price != nil))
	}
	return r
}

func dayName(t time.Time) string { return t.Local().Format(time.DateOnly) }

// day is one of the period. One without a record of its own hasRecords only if it is known to have
// been unused: none are lacking, and there are some before and after it.
type day struct {
	accounting.Period
	hasRecords, hasHistory bool
}

type builder struct {
	tallies map[Key]*tally
	days    map[string]day
	// isWhole says that there are records, and no sign that any are lacking.
	isWhole bool
}

// each changes the tallies with these keys, of the day and of the whole period.
func (b *builder) each(day string, keys []Key, change func(*tally)) {
	for _, k := range keys {
		for _, k.Day = range []string{"", day} {
			if b.tallies[k] == nil {
				b.tallies[k] = &tally{}
			}
			change(b.tallies[k])
		}
	}
}

func (b *builder) addRecords(records *Records) {
	cardModels := map[string]string{}
	for i, kind := range records.kinds.list {
		cardModels[text.Line(kind)] = records.cardModels[i]
	}
	keysOf := func(label func(accounting.Dimension) string) []Key {
		return []Key{
			{By: Total}, {By: Project, Name: label(accounting.Project)},
			{By: Department, Name: label(accounting.Department)}, {By: User, Name: label(accounting.User)},
			{By: Model, Name: label(accounting.Model)}, {By: CardModel, Name: cardModels[label(accounting.Model)]},
		}
	}
	records.all.EachRow(func(label func(accounting.Dimension) string, sum accounting.Time) {
		name := label(accounting.Day)
		d := b.days[name]
		d.hasRecords = true
		b.days[name] = d
		b.each(name, keysOf(label), func(t *tally) { t.addTime(sum, d) })
	})
	records.failed.EachRow(func(label func(accounting.Dimension) string, sum accounting.Time) {
		b.each(label(accounting.Day), keysOf(label), func(t *tally) { t.failed += sum.Held })
	})
}

// addCards also gives every day its total.
func (b *builder) addCards(cards []card) {
	for _, name := range slices.Sorted(maps.Keys(b.days)) {
		d := b.days[name]
		b.each(name, []Key{{By: Total}}, func(t *tally) {
			t.hasRecords, t.hasHistory = t.hasRecords || d.hasRecords, t.hasHistory || d.hasHistory
		})
		for _, c := range cards {
			hours := c.timeIn(d.Period)
			if !d.hasHistory || hours.installed == 0 {
				continue
			}
			b.each(name, []Key{{By: Total}, {By: CardModel, Name: c.model}}, func(t *tally) {
				t.hasRecords = t.hasRecords || d.hasRecords && b.isWhole
				t.addCard(hours, d)
			})
			if hours.faulty+hours.drained > 0 {
				b.each(name, []Key{{By: Card, Name: c.name}}, func(t *tally) {
					t.hasHistory, t.faulty, t.drained = true, t.faulty+hours.faulty, t.drained+hours.drained
				})
			}
		}
	}
}

// notes says what the records and the history lack.
func (b *builder) notes(history History) (notes []string) {
	if days := b.daysWithout(func(d day) bool { return d.hasRecords }); days != "" {
		notes = append(notes, "there are no usage records for "+days+": either no job held a card, or they are missing")
	}
	if all := b.tallies[Key{By: Total}]; all.Held-all.Sampled > all.Held/200 {
		notes = append(notes, fmt.Sprintf("the use of %.0f%% of the hours held was not measured; "+
			"they count neither as used nor as idle", 100*(1-all.Sampled/all.Held)))
	}
	if days := b.daysWithout(func(d day) bool { return d.hasHistory }); days != "" {
		reason := cmp.Or(history.Absent,
			"the history of the cards covers only the time "+strings.ToLower(history.Known.String()))
		notes = append(notes, "cards installed and out of service are not known for "+days+": "+text.Line(reason))
	}
	return notes
}

// daysWithout returns such as "2026-11-01 to 2026-11-04 and 2026-11-30", or "" for none.
func (b *builder) daysWithout(has func(day) bool) string {
	var runs []string
	first, lacking := "", 0
	for _, name := range slices.Sorted(maps.Keys(b.days)) {
		if has(b.days[name]) {
			first = ""
		} else if lacking++; first == "" {
			first, runs = name, append(runs, name)
		} else {
			runs[len(runs)-1] = first + " to " + name
		}
	}
	if lacking == len(b.days) {
		return "this period"
	}
	return strings.Join(runs, " and ")
}
