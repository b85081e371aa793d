package accounting

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
	"unicode"

	"pgregory.net/rapid"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/submit/policy"
)

// TestMain sets a zone in which a month does not begin when it does in UTC.
func TestMain(m *testing.M) {
	time.Local = time.FixedZone("east", 2*3600)
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func at(text string) time.Time {
	t, _ := ParseTime(text, time.Now())
	return t
}

func output(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	must(t, write(&out))
	return out.String()
}

func figures(mean float64, peak uint64, joules float64) usage.Figures {
	return usage.Figures{MeanUtilization: &mean, PeakMemory: &peak, Energy: &joules}
}

func someRecords() []usage.Record {
	return []usage.Record{{
		Version: 1, Host: "a", Job: 10, Task: 1, User: "bob", Start: at("2026-10-31 23:00"), Seconds: 4 * 3600,
		GPUs: []usage.GPU{{Model: "T4"}, {Model: "H100"}}, Figures: figures(50, 7, 800),
	}, {
		Version: 2, Host: "b", Job: 9, Task: 2, User: "alice",
		Labels: usage.Labels{Project: "p", Department: "d", Queue: "q", Name: "n"},
		Start:  at("2026-11-05"), Seconds: 100,
		GPUs: []usage.GPU{
			{Model: "H100", Figures: figures(100, 5, 30)}, {Model: "H100", Figures: figures(0, 1, 10)},
		}, Figures: figures(50, 5, 40),
	}, {
		Version: 2, Host: "b", Job: 11, Task: 1, User: "bob",
		Labels: usage.Labels{Queue: "q", Name: "n"}, Start: at("2026-12-01"), Seconds: 1000,
		GPUs: []usage.GPU{
			{Model: "H100", Profile: "1g.10gb", Fraction: 0.125, Samples: 4, BusySamples: 3},
			{Model: "T4", Share: true, Fraction: 0.5},
		},
	}}
}

func TestSums(t *testing.T) {
	november, _ := ParseMonth("2026-11", time.Now())
	for name, c := range map[string]struct {
		by     string
		filter Filter
		want   string
	}{
		"by user":       {by: "user", want: "alice,1,200,50,5,40 bob,2,29425,49.9,7,800"},
		"by job":        {by: "job", want: "9,alice,1,200,50,5,40 10,bob,1,28800,50,7,800 11,bob,1,625,25,,"},
		"by project":    {by: "project,queue", want: ",,1,28800,50,7,800 NONE,q,1,625,25,, p,q,1,200,50,5,40"},
		"by model":      {by: "model", want: "H100,2,14600,50,7,440 H100 1g.10gb,1,125,25,, T4,1,14400,50,7,400 T4 share,1,500,,,"},
		"by month":      {by: "month,host", want: "2026-10,a,1,7200,50,7,200 2026-11,a,1,21600,50,7,600 2026-11,b,1,200,50,5,40 2026-12,b,1,625,25,,"},
		"by department": {by: "department", want: ",2,29425,49.9,7,800 d,1,200,50,5,40"},
		"by day": {by: "day,month", want: "2026-10-31,2026-10,1,7200,50,7,200 2026-11-01,2026-11,1,21600,50,7,600 " +
			"2026-11-05,2026-11,1,200,50,5,40 2026-12-01,2026-12,1,625,25,,"},
		"a month":    {"user", Filter{Period: november}, "alice,1,200,50,5,40 bob,1,21600,50,7,600"},
		"inside one": {"user", Filter{Period: Period{at("2026-11-01"), at("2026-11-01 01:00")}}, "bob,1,7200,50,7,200"},
		"at its end": {"user", Filter{Period: Period{at("2026-11-01 03:00"), at("2026-11-05")}}, ""},
		"a user":     {"host", Filter{Users: []string{"alice", "carol"}}, "b,1,200,50,5,40"},
		"no project": {"job", Filter{Projects: []string{"NONE"}}, "11,bob,1,625,25,,"},
		"some jobs":  {"job", Filter{Jobs: []spool.JobID{{Number: 9, Task: 1}, {Number: 11}}}, "11,bob,1,625,25,,"},
	} {
		by, err := ParseDimensions(strings.Split(c.by, ","))
		must(t, err)
		sums := Sums{By: by, Filter: c.filter}
		for _, r := range someRecords() {
			sums.Add(&r)
		}
		withoutCharge := strings.ReplaceAll(output(t, sums.WriteCSV), ",\n", "\n") // which is empty without a price
		got := strings.Join(strings.Split(strings.TrimSpace(withoutCharge), "\n")[1:], " ")
		if got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestPeriodsAndMonthsAddUpToTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		moment := func(name string) time.Time {
			return at("2026-01").Add(time.Duration(rapid.IntRange(0, 400).Draw(t, name)) * 6 * time.Hour)
		}
		r := usage.Record{
			Start: moment("start"), Seconds: float64(rapid.IntRange(0, 400).Draw(t, "length")) * 6 * 3600,
			GPUs: []usage.GPU{{}},
		}
		r.Energy = new(1000.0)
		edge := moment("edge")
		by := rapid.SampledFrom([]Dimension{Month, Day}).Draw(t, "by")
		var seconds, charged, joules float64
		for _, period := range []Period{{Until: edge}, {Since: edge}} {
			sums := Sums{By: []Dimension{by}, Filter: Filter{Period: period}, Price: &Price{}}
			sums.Add(&r)
			for _, total := range sums.sorted() {
				seconds, charged, joules = seconds+total.gpuSeconds, charged+total.chargedSeconds, joules+total.joules
			}
		}
		if math.Abs(seconds-r.Seconds) > 1e-3 || charged != seconds || math.Abs(joules-1000) > 1e-6 {
			t.Fatalf("%v s and %v J, of %v s", seconds, joules, r.Seconds)
		}
	})
}

func TestTimes(t *testing.T) {
	now := at("2026-03-31 12:00")
	for text, want := range map[string]string{
		"2026-11": "2026-11-01 00:00", "2026-1-3": "2026-01-03 00:00", "2026-11-03 09:30:10": "2026-11-03 09:30",
		"2026-11-03T09:30:00Z": "2026-11-03 11:30",
		"yesterday":            "2026-03-30 00:00", "2w": "2026-03-17 12:00", "90m": "2026-03-31 10:30",
		"2026-02-30": "", "11/03/2026": "", "-3d": "", "": "",
	} {
		if got, err := ParseTime(text, now); (err != nil) != (want == "") || err == nil && minute(got) != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	if last, _ := ParseMonth("last", now); last.String() != "From 2026-02-01 00:00 until 2026-03-01 00:00" {
		t.Error(last)
	}
}

func TestBarsAndTotal(t *testing.T) {
	sums := Sums{By: []Dimension{Model}, Price: &Price{}}
	for _, r := range someRecords() {
		sums.Add(&r)
	}
	const want = `MODEL         RECORDS   GPU HOURS  IDLE  PEAK MEMORY  ENERGY KWH  █ used ░ idle
H100                2        4.06   50%            7        0.00  ████████░░░░░░░░
H100 1g.10gb        1        0.03   25%            -           -  █
T4                  1        4.00   50%            7        0.00  ████████░░░░░░░░
T4 share            1        0.14     -            -           -  ·
TOTAL               3        8.23   50%            7        0.00
`
	got := output(t, func(w io.Writer) error { return sums.WriteTable(w, Layout{Total: true, Bars: true}) })
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestCharge(t *testing.T) {
	sums := Sums{By: []Dimension{Model}, Price: &Price{Weights: policy.Weights{"h100": 4}}}
	records := someRecords()
	records[0].GPUs[0].Failed = true
	for _, r := range records {
		sums.Add(&r)
	}
	const want = `MODEL         RECORDS   GPU HOURS  IDLE  PEAK MEMORY  ENERGY KWH  CHARGED HOURS
H100                2        4.06   50%            7        0.00          16.22
H100 1g.10gb        1        0.03   25%            -           -           0.14
T4                  1        4.00   50%            7        0.00           0.00
T4 share            1        0.14     -            -           -           0.14
TOTAL               3        8.23   50%            7        0.00          16.50
`
	if got := output(t, func(w io.Writer) error { return sums.WriteTable(w, Layout{Total: true}) }); got != want {
		t.Errorf("got:\n%s", got)
	}
}

// FuzzRecord checks that whatever is accepted as a record comes out as sound text in every format.
func FuzzRecord(f *testing.F) {
	f.Add(`{"version":1,"job":2,"user":" =a,\"\n\u001b[2J","gpus":[{},null],"seconds":1e9,"energy_joules":1e18}`)
	f.Add(`{"version":1,"job":3,"user":"ü","gpus":[{}],"seconds":5e-324,"mean_utilization_percent":0.1,"energy_joules":-0}`)
	f.Add(`{"version":2,"job":3,"user":"u","host":"@\u009b","project":"+\r","name":"\u0007","queue":"-\t",` +
		`"incidents":["\u001b"],"start":"9999-12-31T00:00:00Z","seconds":1e6,` +
		`"gpus":[{"model":"=\u001b","profile":"\n","fraction":1,"samples":9,"history":"100 x 101 -1 0"}]}`)
	f.Fuzz(func(t *testing.T, line string) {
		path := t.TempDir() + "/log"
		must(t, os.WriteFile(path, []byte(line), 0o644))
		sums, page := Sums{By: []Dimension{Job, User, Project, Department, Queue, Model, Host, Month}}, ""
		reader := Reader{Skipped: func(error) {}, Each: func(r *usage.Record) {
			sums.Add(r)
			report, _ := NewJobReport(spool.JobID{Number: r.Job}, []usage.Record{*r}, Choices{}, &Price{})
			page += report.Text(false, false)
		}}
		reader.Named = true
		if reader.Files([]string{path}, nil) != nil {
			return
		}
		var document struct{ Rows []row }
		must(t, json.Unmarshal([]byte(output(t, func(w io.Writer) error {
			return sums.WriteJSON(w, Caveats{})
		})), &document))
		for _, r := range document.Rows {
			if r.Records < 1 || r.GPUSeconds < 0 || r.Idle != nil && (*r.Idle < 0 || *r.Idle > 100) {
				t.Errorf("JSON: %+v", r)
			}
		}
		rows, err := csv.NewReader(strings.NewReader(output(t, sums.WriteCSV))).ReadAll()
		if err != nil || len(rows) != len(document.Rows)+1 {
			t.Fatalf("CSV: %q, %v", rows, err)
		}
		for _, field := range slices.Concat(rows...) {
			if strings.IndexAny(strings.TrimSpace(field), "=+-@") == 0 {
				t.Errorf("CSV: %q is a formula", field)
			}
		}
		table := output(t, func(w io.Writer) error { return sums.WriteTable(w, Layout{Bars: true}) })
		if strings.Count(table, "\n") != len(rows) ||
			strings.ContainsFunc(strings.ReplaceAll(table+page, "\n", ""), unicode.IsControl) {
			t.Errorf("text: %q", table+page)
		}
	})
}

func TestMonthWhoseFirstMidnightDoesNotExist(t *testing.T) {
	zone, err := time.LoadLocation("America/Asuncion") // whose clocks went from 00:00 to 01:00 on 2023-10-01
	must(t, err)
	now := time.Date(2023, 11, 5, 0, 0, 0, 0, zone)
	september, _ := ParseMonth("2023-09", now)
	october, _ := ParseMonth("last", now)
	got := october.Since.Format(time.DateTime)
	if got != "2023-10-01 01:00:00" || !september.Until.Equal(october.Since) {
		t.Errorf("September ends at %v, and October begins at %v", september.Until, got)
	}
}

func TestDaysAreAsLongAsTheClocksMakeThem(t *testing.T) {
	for name, c := range map[string]struct{ day, want string }{
		"America/Asuncion": {"2023-10-01", "23h0m0s"}, "Europe/Berlin": {"2026-10-25", "25h0m0s"},
		"Pacific/Apia": {"2011-12-29", "24h0m0s"}, // which was followed by the 31st
	} {
		zone, err := time.LoadLocation(name)
		must(t, err)
		start, _ := ParseTime(c.day, time.Now().In(zone))
		if day := dayOf(start); !day.Since.Equal(start) || day.Until.Sub(start).String() != c.want {
			t.Errorf("%s: %v", name, day)
		}
	}
}

func TestJobsThatHadTheSameNumberStayApart(t *testing.T) {
	run := func(start, submitted string) usage.Record {
		r := usage.Record{Job: 7, User: "bob", Start: at(start), Seconds: 100, GPUs: []usage.GPU{{}}}
		if submitted != "" {
			r.Submitted = at(submitted).Unix()
		}
		return r
	}
	for want, records := range map[string][]usage.Record{
		"[200 100]": {
			run("2026-01-02", "2026-01-01"), run("2026-01-09", "2026-01-08"), run("2026-09-01", "2026-01-01"),
		},
		"[300]": { // requeued twice
			run("2026-01-02", "2026-01-01"), run("2026-01-03", "2026-01-02 00:01:43"),
			run("2026-01-04", "2026-01-03 00:01:41"),
		},
		"[100 200]": {run("2026-01-02", ""), run("2026-09-01", ""), run("2026-09-09", "")},
	} {
		sums := Sums{By: []Dimension{Job}}
		for i := range records {
			sums.Add(&records[i])
		}
		var seconds []float64
		for _, total := range sums.sorted() {
			seconds = append(seconds, total.gpuSeconds)
		}
		if got := fmt.Sprint(seconds); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCardsOfHostsWithoutATask(t *testing.T) {
	start := at("2026-11-05")
	var booked taskless
	for _, r := range []usage.Record{
		{
			Host: "a", Start: start, Seconds: 1000,
			Elsewhere: []usage.Booking{{Host: "never", Cards: 4}, {Host: "late", Cards: 2}, {Host: "prompt", Cards: 2}},
		},
		{Host: "b", Start: start, Seconds: 1000, Elsewhere: []usage.Booking{{Host: "noticed", Cards: 1}}},
		{Host: "noticed", Start: start.Add(-time.Second), Seconds: 1020, NoTask: true},
		{Host: "late.example.org", Start: start.Add(600 * time.Second), Seconds: 400},
		{Host: "prompt", Start: start.Add(2 * time.Second), Seconds: 998},
		{Host: "never", Start: start.Add(-time.Hour), Seconds: 60}, // before a requeue
	} {
		r.Job, r.Parallel = 7, true
		booked.note(&r)
	}
	var got []string
	for _, r := range booked.records() {
		got = append(got, fmt.Sprint(r.Host, " ", len(r.GPUs), " ", r.Seconds))
	}
	if want := []string{"never 4 1000", "late 2 600"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
