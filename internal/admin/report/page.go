package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

//go:embed page.html
var pageSource string

// WriteHTML writes the page. Its template is parsed only now, since the hooks are the same program.
func (r Report) WriteHTML(to io.Writer) error {
	layout, err := template.New("page").Funcs(template.FuncMap{
		"hours": scaled(3600), "kwh": scaled(3.6e6), "percent": percent, "wait": waitText, "value": value,
		"count": func(n *float64) string { return grouped(value(n)) },
		"cut":   func(name string) string { return text.Cut(name, 48) },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	return layout.Execute(to, r.page())
}

// page is what the template shows.
type page struct {
	Title, Covers, Written string
	Lacking                []string
	Total                  Row
	MeanCards              string
	// PartOfHistory is such as "12 days" where only those have one.
	PartOfHistory string
	// ShowsCharge says that some row's differs from its hours held.
	ShowsCharge bool
	// ShowsFree says that every day has both records and history, so that a card not held was free.
	ShowsFree              bool
	Use, Lost              *plot
	CardModels, Waits, Bad table
	Hours                  []table
}

// table has the largest rows of one By.
type table struct {
	By   By
	Rows []line
	// Rest counts the rows that are left out.
	Rest int
	// RestHeld is their time held.
	RestHeld *float64
}

type line struct {
	Row
	Bar []segment
}

// mostLines is what a table can have and still be read.
const mostLines = 20

// tableOf draws a bar of each row's parts, and puts the rows with the longest first.
func (r Report) tableOf(by By, parts func(Row) []part) table {
	rows := list.Where(r.Rows, func(row Row) bool { return row.Day == "" && row.By == by && parts(row) != nil })
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(sum(parts(b)), sum(parts(a))) })
	t := table{By: by, Rest: max(len(rows)-mostLines, 0)}
	for _, row := range rows[:len(rows)-t.Rest] {
		t.Rows = append(t.Rows, line{row, stack(parts(row), sum(parts(rows[0])))})
	}
	for _, row := range rows[len(t.Rows):] {
		t.RestHeld = new(value(t.RestHeld) + value(row.Held))
	}
	return t
}

func heldParts(r Row) []part {
	if r.Held == nil {
		return nil
	}
	used, idle := value(r.Used), value(r.Idle)
	return []part{{"used", used}, {"idle", idle}, {"unmeasured", *r.Held - used - idle}}
}

func lostParts(r Row) []part {
	if r.Faulty == nil {
		return nil
	}
	return []part{{"faulty", *r.Faulty}, {"drained", *r.Drained}}
}

func waitParts(r Row) []part {
	if r.Jobs == nil {
		return nil
	}
	return []part{{"median", *r.MedianWait}, {"most", *r.P90Wait - *r.MedianWait}}
}

func (r Report) page() page {
	p := page{
		Title: titleOf(r.Period), Covers: r.String(), Written: r.Written.Local().Format("2006-01-02 15:04 MST"),
		Lacking: list.Map(r.lacking(), sentence), Total: r.Rows[0],
		MeanCards: scaled(r.Until.Sub(r.Since).Seconds())(r.Rows[0].Installed),
		ShowsCharge: slices.ContainsFunc(r.Rows, func(row Row) bool {
			return row.Day == "" && row.Charged != nil && scaled(3600)(row.Charged) != scaled(3600)(row.Held)
		}),
		Waits: r.tableOf(Model, waitParts), Bad: r.tableOf(Card, lostParts),
	}
	for _, by := range []By{Project, Department, User, Model} {
		if t := r.tableOf(by, heldParts); t.Rows != nil {
			p.Hours = append(p.Hours, t)
		}
	}
	days := list.Where(r.Rows, func(row Row) bool { return row.Day != "" && row.By == Total })
	if known := len(list.Where(days, func(row Row) bool { return row.Installed != nil })); known < len(days) {
		p.PartOfHistory = text.Count(known, "day")
	}
	p.ShowsFree = !slices.ContainsFunc(days, func(row Row) bool { return row.Installed == nil || row.Held == nil })
	p.CardModels = r.tableOf(CardModel, func(row Row) []part {
		free := part{class: "free"}
		if p.ShowsFree {
			free.amount = max(value(row.Installed)-value(row.Held), 0)
		}
		return append(heldParts(row), free)
	})
	if p.Total.Held != nil || p.Total.Installed != nil {
		p.Use = usePlot(r.Days(), days)
	}
	if p.Bad.Rows != nil {
		p.Lost = lostPlot(r.Days(), days)
	}
	return p
}

func (r Report) lacking() []string {
	all := slices.Concat(r.Notes, accounting.Sentences(r.Lacking))
	if r.HostsUnchecked != "" {
		all = append(all, "it could not be checked whether any host's records are lacking: "+r.HostsUnchecked)
	}
	if r.Skipped > 0 {
		all = append(all, "damaged lines or files of records were left out: "+strconv.Itoa(r.Skipped))
	}
	if r.ChargeUnknown != "" {
		all = append(all, "charged hours are left out, since the policy's weights cannot be read: "+r.ChargeUnknown)
	}
	return all
}

// sentence takes a clause that starts with a word of ours.
func sentence(clause string) string {
	return strings.ToUpper(clause[:1]) + text.Cut(clause[1:], 600) + "."
}

func titleOf(p accounting.Period) string {
	first, last := p.Since.Local(), p.Until.Add(-time.Second).Local()
	month, _ := accounting.ParseMonth("this", first)
	switch {
	case month.Since.Equal(p.Since) && month.Until.Equal(p.Until):
		return first.Format("January 2006")
	case dayName(first) == dayName(last):
		return first.Format("2 January 2006")
	}
	return first.Format("2 January 2006") + " to " + last.Format("2 January 2006")
}

// unknown stands for a figure that is nil.
const unknown = "–"

func value(figure *float64) float64 {
	if figure == nil {
		return 0
	}
	return *figure
}

// scaled returns a function that writes a figure in a larger unit, and never rounds it to 0.
func scaled(unit float64) func(*float64) string {
	return func(figure *float64) string {
		switch n := value(figure) / unit; {
		case figure == nil:
			return unknown
		case n > 0 && n < 0.1:
			return "<0.1"
		case n > 0 && n < 9.95:
			return fmt.Sprintf("%.1f", n)
		default:
			return grouped(n)
		}
	}
}

// grouped writes such as 12,345.
func grouped(n float64) string {
	digits := fmt.Sprintf("%.0f", n)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func percent(figure *float64) string {
	if figure == nil {
		return unknown
	} else if *figure > 0 && *figure < 1 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", *figure)
}

func waitText(seconds *float64) string {
	switch s := value(seconds); {
	case seconds == nil:
		return unknown
	case s < 90:
		return fmt.Sprintf("%.0f s", s)
	case s < 90*60:
		return fmt.Sprintf("%.0f min", s/60)
	case s < 48*3600:
		return fmt.Sprintf("%.1f h", s/3600)
	default:
		return fmt.Sprintf("%.1f days", s/86400)
	}
}
