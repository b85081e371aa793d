package accounting

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/usage"
)

// writeLog writes the records of the jobs from first up to, but without, end.
func writeLog(t *testing.T, path string, first, end int) string {
	var log []byte
	for job := first; job < end; job++ {
		log = fmt.Appendf(log, `{"version":1,"job":%d,"user":"u","gpus":[{}]}`+"\n", job)
	}
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, log, 0o644))
	return path
}

func TestCopiesCountOnceHoweverFarApart(t *testing.T) {
	const last = 4 * generationSize
	dir := t.TempDir()
	early, middle := writeLog(t, dir+"/early", 1, last-9), writeLog(t, dir+"/middle", 5, 2*generationSize)
	late := writeLog(t, dir+"/late", last-generationSize, last+1)
	for _, paths := range [][]string{{early, late}, {early, middle, late}, {late, early, early, middle}} {
		counts := make([]int, last)
		reader := Reader{Skipped: func(err error) { t.Error(err) }, Each: func(r *usage.Record) { counts[r.Job-1]++ }}
		reader.Named = true
		must(t, reader.Files(paths, nil))
		for i, count := range counts {
			if count != 1 {
				t.Fatalf("%v: job %d counts %d times", paths, i+1, count)
			}
		}
	}
}

func TestLogsInOrderAreNotRemembered(t *testing.T) {
	finder := newCopyFinder([]string{writeLog(t, t.TempDir()+"/log", 1, 1)}, false)
	for i := range 10 * generationSize {
		// The numbers are in no order, and long jobs end among short ones.
		r := usage.Record{Job: 1 + i*7919%100_003, Seconds: float64(i % 5 * 86400)}
		if r.Start = time.Unix(int64(1e9+i-i%3*5)-int64(r.Seconds), 0); !finder.isFirst(0, &r) || finder.remembersAll {
			t.Fatalf("record %d: remembers all: %v", i, finder.remembersAll)
		}
	}
}

func TestHostThatHangsIsNamedAndCostsNoOther(t *testing.T) {
	dir := t.TempDir()
	writeLog(t, dir+"/a/jobs-0.jsonl", 1, 3)
	writeLog(t, dir+"/c/jobs-0.jsonl", 3, 4)
	must(t, os.Mkdir(dir+"/b", 0o755))
	must(t, syscall.Mkfifo(dir+"/b/jobs-0.jsonl", 0o644))
	records := 0
	reader := Reader{Timeout: time.Second, Each: func(*usage.Record) { records++ }}
	arrivals, err := reader.Folder(usage.Folder(dir))
	must(t, err)
	got := fmt.Sprint(records, Sentences(Gaps(arrivals, nil, "", time.Time{})))
	if got != "3 [records may be lacking from b: the file server does not answer]" {
		t.Error(got)
	}
}

func TestGaps(t *testing.T) {
	written := time.Now()
	arrivals := []Arrival{
		{Host: "astray", Written: written.Add(-2 * overdue)},
		{Host: "plain", Written: written.Add(-2 * overdue)},
	}
	for _, host := range []string{"fine", "down", "full", "moved", "off", "retired"} {
		arrivals = append(arrivals, Arrival{Host: host, Written: written, NoLog: host == "off"})
	}
	up := func(host, digest string, cards, lag int) site.Offer {
		return site.Offer{Host: host, Up: true, Reporting: true, Digest: digest, Cards: cards, UsageLag: lag}
	}
	offers := site.Offers{
		up("Fine.example.org", "s", 1, 0), up("plain", "s", 0, 0), up("new", "s", 1, 0),
		up("full", "s", 1, 9), up("moved", "t", 1, 0), up("off", "s", 1, 0),
		up("astray", "s", 1, 0), {Host: "down"}, {Host: "dead", Load: map[string]float64{"gpu": 4}},
		{Host: "plain-and-down"},
	}
	for until, want := range map[time.Time]string{
		{}:      "astray:never_came dead:silent down:silent full:held_up moved:other_site_file new:never_came off:turned_off",
		written: "astray:never_came dead:silent new:never_came off:turned_off",
	} {
		var got []string
		for _, gap := range Gaps(arrivals, offers, "s", until) {
			got = append(got, gap.Host+":"+string(gap.Cause))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("until %v: %v", until, got)
		}
	}
}
