package report

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/admin/events"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/submit/policy"
)

// east is a zone in which a day does not begin when it does in UTC.
var east = time.FixedZone("east", 2*3600)

func TestMain(m *testing.M) {
	time.Local = east
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// at takes a day of November 2026, and an hour.
func at(day, hour int) time.Time { return time.Date(2026, 11, day, hour, 0, 0, 0, east) }

var november = accounting.Period{Since: at(1, 0), Until: at(31, 0)}

// job has waited that long, and then held an H100 for two hours and used a quarter of that.
func job(number int, start time.Time, waited time.Duration, changes ...func(*usage.Record)) usage.Record {
	r := usage.Record{
		Version: 2, Host: "a", Job: number, Task: 1, User: "alice", Start: start, Seconds: 7200,
		Labels: usage.Labels{Name: "n", Project: "p", Department: "d", Submitted: start.Add(-waited).Unix()},
		GPUs: []usage.GPU{{
			Model: "NVIDIA H100", Figures: usage.Figures{MeanUtilization: new(25.0), Energy: new(3.6e6)},
		}},
	}
	for _, change := range changes {
		change(&r)
	}
	return r
}

func reportOf(history History, caveats accounting.Caveats, all ...usage.Record) Report {
	records := NewRecords(november, &accounting.Price{Weights: policy.Weights{"h100": 2}})
	for _, r := range all {
		records.Add(&r)
	}
	return New(records, history, caveats, at(32, 0))
}

func (r Report) row(day string, by By, name string) Row {
	if i := slices.IndexFunc(r.Rows, func(row Row) bool { return row.Key == Key{day, by, name} }); i >= 0 {
		return r.Rows[i]
	}
	return Row{}
}

func wantHours(t *testing.T, what, want string, figures ...*float64) {
	t.Helper()
	var got []string
	for _, figure := range figures {
		got = append(got, scaled(3600)(figure))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

func pageOf(t *testing.T, r Report, wanted ...string) string {
	t.Helper()
	var page strings.Builder
	must(t, r.WriteHTML(&page))
	for _, want := range wanted {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	bad := regexp.MustCompile(`NaN|Inf|ZgotmplZ|0x[0-9a-f]{6}|<script|<img|src=|href=|url\(`)
	if bad.MatchString(page.String()) {
		t.Errorf("the page has %q", bad.FindString(page.String()))
	}
	return page.String()
}

// event is about the card of host a with that index, which is also its UUID.
func event(when time.Time, kind events.Kind, index int) events.Event {
	e := events.Event{
		Time: when, Kind: kind, Hosts: []string{"a"},
		Card: &events.Card{Index: index, UUID: fmt.Sprint(index), Model: "NVIDIA_H100"},
	}
	if kind == events.Broken || kind == events.Mended {
		e.Name = events.OutOfService
	}
	return e
}

// historyOf has card 0 now, and is known since the time.
func historyOf(t *testing.T, since time.Time, all ...events.Event) History {
	h := History{Known: accounting.Period{Since: since, Until: at(40, 0)}}
	must(t, json.Unmarshal([]byte(`{"cards": {"a": [{"uuid": "0", "model": "NVIDIA_H100"}]}}`), &h.Journal))
	h.Journal.Events = all
	return h
}

func TestHours(t *testing.T) {
	r := reportOf(historyOf(t, at(0, 0)), accounting.Caveats{},
		job(1, at(0, 23), 0), job(2, at(2, 23), 0),
		job(3, at(30, 5), 0, func(r *usage.Record) { r.User, r.GPUs[0].Failed = "bob", true }),
		job(4, at(30, 5), 0, func(r *usage.Record) {
			r.Project, r.GPUs = "", []usage.GPU{{Model: "NVIDIA H100", Profile: "3g.40gb", Fraction: 0.5}}
		}))
	for k, want := range map[Key]string{
		{"", Total, ""}:                    "6.0 8.0 1.2 3.8 2.0 720",
		{"", CardModel, "NVIDIA H100"}:     "6.0 8.0 1.2 3.8 2.0 720",
		{"", Model, "NVIDIA H100 3g.40gb"}: "1.0 2.0 – – 0 –",
		{"", Project, "NONE"}:              "1.0 2.0 – – 0 –",
		{"", User, "bob"}:                  "2.0 0 0.5 1.5 2.0 –",
		{"2026-11-01", Department, "d"}:    "1.0 2.0 0.2 0.8 0 –",
		{"2026-11-03", Total, ""}:          "1.0 2.0 0.2 0.8 0 24",
		{"2026-11-04", Total, ""}:          "0 0 0 0 0 24",
	} {
		row := r.row(k.Day, k.By, k.Name)
		wantHours(t, fmt.Sprint(k), want, row.Held, row.Charged, row.Used, row.Idle, row.Failed, row.Installed)
	}
	pageOf(t, r, "<b>2.5 kWh</b>", "Hours charged", "no project", "The use of 17% of the hours held was not measured")
}

func TestWhatIsLackingIsNotZero(t *testing.T) {
	empty := reportOf(History{Absent: "tend has not run"}, accounting.Caveats{})
	for _, row := range empty.Rows {
		if row != (Row{Key: row.Key}) {
			t.Errorf("%+v", row)
		}
	}
	pageOf(t, empty, "no usage records for this period", "tend has not run")

	history, records := historyOf(t, at(20, 9)), []usage.Record{job(1, at(10, 0), 0), job(2, at(25, 0), 0)}
	late := reportOf(history, accounting.Caveats{}, records...)
	for day, want := range map[string]string{
		"09": "– – –",
		"11": "0 – –",
		"20": "0 – –",
		"21": "0 24 0",
		"26": "– 24 0",
	} {
		row := late.row("2026-11-"+day, Total, "")
		wantHours(t, day, want, row.Held, row.Installed, row.Faulty)
	}
	if held := value(late.Rows[0].HeldPercent); held != 1.7 { // 2 hours of the 5 days that have both
		t.Errorf("%v%% held", held)
	}
	pageOf(t, late, "records for 2026-11-01 to 2026-11-09 and 2026-11-26 to 2026-11-30",
		"not known for 2026-11-01 to 2026-11-20", "on the 10 days with a history")

	caveats := accounting.Caveats{Lacking: []accounting.Gap{{Host: "b", Reason: "it is down"}}}
	gap := reportOf(history, caveats, records...)
	wantHours(t, "with a gap", "– –",
		gap.row("2026-11-21", Total, "").Held, gap.row("2026-11-21", CardModel, "NVIDIA H100").Held)
	pageOf(t, gap, "Records may be lacking from b: it is down.")
}

func TestCardsOverTime(t *testing.T) {
	unanswered := func(e events.Event) events.Event { e.Card.UUID = ""; return e }
	type list = []events.Event
	for name, c := range map[string]struct {
		events list
		// want has the hours installed, faulty and drained.
		want string
	}{
		"no news":          {nil, "720 0 0"},
		"added":            {list{event(at(30, 12), events.Added, 0)}, "12 0 0"},
		"removed later":    {list{event(at(35, 0), events.Removed, 1)}, "1,440 0 0"},
		"came and went":    {list{event(at(3, 0), events.Added, 1), event(at(4, 0), events.Removed, 1)}, "744 0 0"},
		"broken before":    {list{event(at(-9, 0), events.Broken, 0), event(at(2, 0), events.Mended, 0)}, "720 24 0"},
		"its start is cut": {list{event(at(2, 0), events.Mended, 0)}, "720 24 0"},
		"still broken":     {list{event(at(30, 0), events.Broken, 0)}, "720 24 0"},
		"drained for its fault": {list{
			event(at(2, 0), events.Broken, 0), event(at(3, 0), events.Drained, 0),
			event(at(4, 0), events.Mended, 0), event(at(4, 10), events.Resumed, 0),
		}, "720 48 10"},
		"repaired elsewhere": {list{
			event(at(2, 0), events.Broken, 0), event(at(3, 0), events.Removed, 0), event(at(30, 0), events.Added, 0),
		}, "72 24 0"},
		"never answered": {
			list{unanswered(event(at(2, 0), events.Broken, 1)), unanswered(event(at(3, 0), events.Mended, 1))},
			"744 24 0",
		},
	} {
		r := reportOf(historyOf(t, at(-20, 0), c.events...), accounting.Caveats{})
		wantHours(t, name, c.want, r.Rows[0].Installed, r.Rows[0].Faulty, r.Rows[0].Drained)
		pageOf(t, r)
	}
}

func TestHistoryIsKnownOnlyWhereItIsWhole(t *testing.T) {
	dir, journal := t.TempDir(), historyOf(t, time.Time{}).Journal
	if LoadHistory(dir, at(30, 0)).Absent == "" {
		t.Error("a history without a journal")
	}
	wantKnown := func(since time.Time) {
		t.Helper()
		must(t, journal.Save(dir))
		must(t, os.WriteFile(plan.TendPath(dir), nil, 0o644))
		must(t, os.Chtimes(events.Path(dir), at(20, 0), at(20, 0)))
		must(t, os.Chtimes(plan.TendPath(dir), at(25, 0), at(25, 0)))
		if known := LoadHistory(dir, at(30, 0)).Known; !known.Since.Equal(since) || !known.Until.Equal(at(25, 0)) {
			t.Errorf("known: %v, want since %v", known, since)
		}
	}
	journal.Since = at(2, 0)
	journal.Add(slices.Repeat([]events.Event{{Time: at(3, 0), Kind: events.Idle, Job: "7.1"}}, 20_000)...)
	wantKnown(at(2, 0))
	journal.Add(slices.Repeat([]events.Event{event(at(5, 0), events.Drained, 0)}, 20_000)...)
	wantKnown(at(5, 0))
}

func TestWaits(t *testing.T) {
	const hour = time.Hour
	on := func(host string) func(*usage.Record) { return func(r *usage.Record) { r.Host = host } }
	second := func(r *usage.Record) { r.Task = 2 }
	type list = []usage.Record
	var ten list
	for i := 1; i <= 10; i++ {
		ten = append(ten, job(i, at(5, 0), time.Duration(i)*hour))
	}
	for name, c := range map[string]struct {
		records      list
		jobs, untold float64
		want         string
	}{
		"ten jobs":              {ten, 10, 0, "5.0 9.0 10"},
		"requeued":              {list{job(1, at(5, 9), 9*hour), job(1, at(5, 1), hour)}, 1, 0, "1.0 1.0 1.0"},
		"requeued as new":       {list{job(1, at(5, 1), hour), job(1, at(5, 9), 6*hour-time.Second)}, 1, 0, "1.0 1.0 1.0"},
		"first ran last month":  {list{job(1, at(0, 1), hour), job(1, at(1, 1), 25*hour)}, 0, 0, "– – –"},
		"starts next month":     {list{job(1, at(31, 0), hour)}, 0, 0, "– – –"},
		"an array":              {list{job(1, at(5, 1), hour), job(1, at(5, 4), 4*hour, second)}, 1, 0, "1.0 1.0 1.0"},
		"two hosts":             {list{job(1, at(5, 1), hour), job(1, at(5, 2), 2*hour, on("b"))}, 1, 0, "1.0 1.0 1.0"},
		"a number used again":   {list{job(1, at(5, 1), hour), job(1, at(20, 0), 2*hour)}, 2, 0, "1.0 2.0 2.0"},
		"a clock a little slow": {list{job(1, at(5, 1), -time.Second)}, 1, 0, "0 0 0"},
		"not recorded":          {list{job(1, at(5, 1), 0, func(r *usage.Record) { r.Submitted = 0 })}, 0, 1, "– – –"},
		"a host in another zone": {
			list{job(1, at(5, 1), -hour, on("b")), job(2, at(5, 1), 5*hour, on("b")), job(3, at(5, 1), hour)},
			1, 2, "1.0 1.0 1.0",
		},
	} {
		r := reportOf(History{Absent: "none"}, accounting.Caveats{}, c.records...)
		row := r.row("", Model, "NVIDIA H100")
		wantHours(t, name, c.want, row.MedianWait, row.P90Wait, row.LongestWait)
		notes := strings.Join(r.Notes, "\n")
		if value(row.Jobs) != c.jobs ||
			strings.Contains(notes, fmt.Sprint("leave out ", c.untold, " job")) != (c.untold > 0) {
			t.Errorf("%s: %v jobs, and %s", name, value(row.Jobs), notes)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	const name = "=<script>\"\u202e\x1b{{.}}"
	fault := event(at(2, 0), events.Broken, 1)
	fault.Hosts[0], fault.Card.Model = name, name
	gone := fault
	gone.Kind, gone.Name, gone.Time = events.Removed, "", at(3, 0)
	r := reportOf(historyOf(t, at(0, 0), fault, gone), accounting.Caveats{HostsUnchecked: name},
		job(1, at(5, 0), 0, func(r *usage.Record) {
			r.User, r.Project, r.Department, r.Name, r.GPUs[0].Model = name, name, name, name, name
		}))
	// As project, department, user, model twice, host of a card, and in the caveat.
	if count := strings.Count(pageOf(t, r), "=&lt;script&gt;&#34;??{{.}}"); count != 7 {
		t.Errorf("the name is there %d times", count)
	}
	for _, fields := range csvOf(t, r) {
		if strings.HasPrefix(fields[2], "=") {
			t.Errorf("a formula in %q", fields)
		}
	}
}

func csvOf(t *testing.T, r Report) [][]string {
	var out strings.Builder
	must(t, r.WriteCSV(&out))
	lines, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
	must(t, err)
	return lines
}

func TestCSVHasWhatJSONHas(t *testing.T) {
	r := reportOf(historyOf(t, at(0, 0), event(at(2, 0), events.Broken, 0)), accounting.Caveats{},
		job(1, at(5, 0), time.Minute), job(2, at(5, 3), time.Hour))
	var objects []map[string]json.RawMessage
	content, _ := json.Marshal(r.Rows)
	must(t, json.Unmarshal(content, &objects))
	lines := csvOf(t, r)
	for i, object := range objects {
		for column, key := range lines[0] {
			if got, want := lines[i+1][column], strings.Trim(string(object[key]), `"`); got != want {
				t.Errorf("row %d has %q for %s, and in JSON %q", i, got, key, want)
			}
			delete(object, key)
		}
		if len(object) > 0 {
			t.Errorf("no column for %s", object)
		}
	}
}

func TestLongTableSumsItsRest(t *testing.T) {
	var records []usage.Record
	for i := range mostLines + 7 {
		records = append(records, job(i+1, at(5, 0), 0, func(r *usage.Record) { r.User = fmt.Sprint("user", i) }))
	}
	pageOf(t, reportOf(History{Absent: "none"}, accounting.Caveats{}, records...), "<td>7 more<td><td>14<")
}

func TestPeriod(t *testing.T) {
	for asked, want := range map[accounting.Period]string{
		{}: "October 2026", november: "1 November 2026 to 20 November 2026", {Since: at(20, 1)}: "20 November 2026",
	} {
		if period, err := PeriodFor(asked, at(20, 9)); err != nil || titleOf(period) != want {
			t.Errorf("%v: got %v, %v", asked, period, err)
		}
	}
}
