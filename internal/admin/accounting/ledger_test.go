package accounting

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/host/usage"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/file"
)

// books is a shared folder, and a ledger that is stored between its updates.
type books struct {
	t      *testing.T
	folder usage.Folder
	stored []byte
	terms  Terms
	now    time.Time
}

func newBooks(t *testing.T) *books {
	now := time.Now().Truncate(time.Second)
	return &books{t: t, folder: usage.Folder(t.TempDir()), now: now, terms: Terms{
		Weights:  policy.Weights{"h100": 3},
		HalfLife: 24 * time.Hour,
		Periods:  []Period{{now.Add(time.Hour), now.AddDate(0, 0, 3)}},
	}}
}

func (b *books) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *books) path(host, name string) string { return filepath.Join(string(b.folder), host, name) }

func (b *books) log(r usage.Record) { b.must(r.Append(b.path(r.Host, "jobs-0.jsonl"))) }

func (b *books) summarize(host string, pending ...usage.Record) {
	b.must(os.MkdirAll(b.path(host, ""), 0o755))
	b.must(file.WriteState(b.path(host, "summary.json"), usage.Summary{Written: b.now, Pending: pending}))
}

// ended returns a record of a job that has just ended.
func (b *books) ended(job int, host string, length time.Duration) usage.Record {
	return usage.Record{
		Version: 2, Host: host, Job: job, Task: 1, User: "alice", Labels: usage.Labels{Name: "job"},
		Start: b.now.Add(-length), Seconds: length.Seconds(), GPUs: []usage.GPU{{Model: "Tesla T4"}},
	}
}

func (b *books) update() Statement {
	b.t.Helper()
	var ledger Ledger
	if b.stored != nil {
		b.must(json.Unmarshal(b.stored, &ledger))
	}
	statement, err := ledger.Update(b.folder, b.terms, b.now, time.Minute)
	b.must(err)
	b.stored, _ = json.Marshal(ledger)
	return statement
}

func totals(s Statement) (inPeriod, recent float64) {
	for _, charge := range s.Charges {
		inPeriod, recent = inPeriod+charge.InPeriods[0], recent+charge.Recent
	}
	return inPeriod, recent
}

// wantAsUsage compares an update with the sums of "usage", and with a ledger that reads everything.
func (b *books) wantAsUsage(when string) {
	b.t.Helper()
	sums := Sums{
		By: []Dimension{User}, Filter: Filter{Period: b.terms.Periods[0]}, Price: &Price{Weights: b.terms.Weights},
	}
	_, err := (&Reader{Each: sums.Add, Skipped: func(error) {}, Timeout: time.Minute}).Folder(b.folder)
	b.must(err)
	whole, err := new(Ledger).Update(b.folder, b.terms, b.now, time.Minute)
	b.must(err)
	inPeriod, recent := totals(b.update())
	_, wantRecent := totals(whole)
	want := *sums.all.amounts(sums.Price).Charged
	if math.Abs(inPeriod-want) > 0.1 || math.Abs(recent-wantRecent) > 0.1 {
		b.t.Fatalf("%s: %v in the period and %v of late, want %v and %v", when, inPeriod, recent, want, wantRecent)
	}
}

func TestLedgerAgreesWithUsage(t *testing.T) {
	for seed := range uint64(3) {
		b, random := newBooks(t), rand.New(rand.NewPCG(seed, 0))
		var logged []usage.Record
		for job := 1; job <= 120; job++ {
			b.now = b.now.Add([]time.Duration{0, time.Minute, time.Hour, 3 * time.Hour}[random.IntN(4)])
			r := b.ended(job, []string{"a", "b"}[random.IntN(2)], time.Duration(1+random.IntN(600))*time.Minute)
			r.User, r.Project = fmt.Sprint("user", random.IntN(3)), []string{"", "vision"}[random.IntN(2)]
			h100 := usage.GPU{Model: "NVIDIA H100", Failed: job%7 == 0, Share: job%3 == 0, Fraction: 0.25}
			r.GPUs = append(r.GPUs, h100)
			switch random.IntN(8) {
			case 0: // a host copies a record again
				logged = append(logged, r)
				b.log(logged[random.IntN(len(logged))])
			case 1: // it runs, and is then both in the summary and in the file
				r.Running = true
				b.summarize(r.Host, r)
				b.wantAsUsage("while a job runs")
				r.Running = false
			case 2: // a parallel job starts its task on another host late, or never
				r.Parallel, r.Elsewhere = true, []usage.Booking{{Host: "c", Cards: 2}}
				b.log(r)
				b.wantAsUsage("before another host's record")
				if task := b.ended(job, "c", time.Duration(r.Seconds/2)*time.Second); job%2 == 0 {
					task.Parallel = true
					b.log(task)
				}
			}
			logged = append(logged, r)
			b.log(r)
			b.wantAsUsage(fmt.Sprint("seed ", seed, ", job ", job))
			b.summarize(r.Host)
			switch job {
			case 60:
				b.must(exec.Command("gzip", b.path("a", "jobs-0.jsonl")).Run())
			case 90:
				b.terms.Weights = policy.Weights{"t4": 0.5}
			}
		}
		if lacking := b.update().Lacking; lacking != nil {
			t.Errorf("nothing is lacking: %q", lacking)
		}
	}
}

func TestLedgerReadsOnlyWhatIsNew(t *testing.T) {
	b := newBooks(t)
	b.now = b.now.Add(10 * time.Hour)
	b.log(b.ended(1, "a", time.Hour))
	b.update()
	path := b.path("a", "jobs-0.jsonl")
	first, err := os.ReadFile(path)
	b.must(err)
	b.now = b.now.Add(time.Hour)
	second, _ := json.Marshal(b.ended(2, "a", time.Hour))
	spoilt := strings.Repeat("x", len(first)-1) + "\n"
	for written, want := range []float64{3600, 7200} { // the host is at first in the middle of the line
		b.must(os.WriteFile(path, []byte(spoilt+[]string{string(second[:20]), string(second) + "\n"}[written]), 0o644))
		if s := b.update(); s.Charges[0].InPeriods[0] != want || s.Lacking != nil {
			t.Errorf("got %+v, want %v", s, want)
		}
	}
}

func TestUseFadesByItsHalfLife(t *testing.T) {
	b := newBooks(t)
	b.log(b.ended(1, "a", 10*time.Second))
	for _, want := range []float64{10, 5, 2.5} {
		if _, recent := totals(b.update()); math.Abs(recent-want) > 0.01 {
			t.Errorf("got %v, want %v", recent, want)
		}
		b.now = b.now.Add(b.terms.HalfLife)
	}
}

func TestLedgerSaysWhatItLacks(t *testing.T) {
	b := newBooks(t)
	b.log(b.ended(1, "a", time.Hour))
	b.log(b.ended(2, "b", time.Hour))
	b.update()
	b.must(os.RemoveAll(b.path("a", "")))
	b.must(os.WriteFile(b.path("b", "jobs-100000.jsonl"), []byte("{\n"), 0o644))
	for range 2 {
		got := strings.Join(b.update().Lacking, "; ")
		if !strings.Contains(got, "of b are damaged") || !strings.Contains(got, "of a have been deleted") {
			t.Errorf("got %q", got)
		}
	}
	if _, err := new(Ledger).Update(b.folder+"/unmounted", b.terms, b.now, time.Minute); err == nil {
		t.Error("a folder that is missing counts as nothing used")
	}
}

func TestPeriodsOfBudgets(t *testing.T) {
	zone, _ := time.LoadLocation("America/New_York")
	now := time.Date(2026, 12, 31, 23, 30, 0, 0, zone)
	day := func(text string) (d policy.Date) { _ = d.UnmarshalText([]byte(text)); return d }
	for want, b := range map[string]policy.Budget{
		"2026-12-01 2027-01-01 true":  {Per: policy.Month},
		"2026-10-01 2027-01-01 true":  {Per: policy.Quarter},
		"2026-12-31 2027-01-01 true":  {From: day("2026-12-31"), To: day("2026-12-31")},
		"2026-01-01 2026-12-31 false": {From: day("2026-01-01"), To: day("2026-12-30")},
		"2027-01-01 2027-02-01 false": {From: day("2027-1-1"), To: day("2027-01-31")},
	} {
		p, isInForce := PeriodOf(b, now)
		got := fmt.Sprint(p.Since.Format(time.DateOnly), " ", p.Until.Format(time.DateOnly), " ", isInForce)
		if got != want || p.Until.Hour() != 0 {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRecordsThatAreAwayForAWhile(t *testing.T) {
	b := newBooks(t)
	b.log(b.ended(1, "a", time.Hour))
	b.log(b.ended(2, "b", time.Hour))
	b.update()
	away := t.TempDir()
	b.must(os.Rename(b.path("a", ""), away+"/a"))
	b.update()
	b.must(os.Rename(b.path("b", ""), away+"/b"))
	var ledger Ledger
	b.must(json.Unmarshal(b.stored, &ledger))
	if _, err := ledger.Update(b.folder, b.terms, b.now, time.Minute); err == nil {
		t.Error("an empty mount point counts as nothing used")
	}
	for _, host := range []string{"a", "b"} {
		b.must(os.Rename(away+"/"+host, b.path(host, "")))
	}
	if lacking := b.update().Lacking; lacking != nil {
		t.Errorf("they are back, and it says %q", lacking)
	}
}
