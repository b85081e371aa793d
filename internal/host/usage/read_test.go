package usage

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
)

// testdata has one log of the jobs 1, 2 and 3, as gzip, zstd, xz and bzip2 compress it.
var compressedLogs = []string{"usage.jsonl.1.gz", "usage.jsonl.1.zst", "usage.jsonl.1.xz", "usage.jsonl.1.bz2"}

func fixture(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// readAs reads content from a file of that name. The problems are the damaged lines and the error.
func readAs(t *testing.T, name string, content []byte) (jobs []int, problems []error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
	note := func(err error) { problems = append(problems, err) }
	if err := ReadFile(path, func(r Record) error { jobs = append(jobs, r.Job); return nil }, note); err != nil {
		note(err)
	}
	return jobs, problems
}

func TestLogsAreDecompressedBySuffix(t *testing.T) {
	for _, name := range append([]string{"usage.jsonl.1"}, compressedLogs...) {
		// Each format allows files to be joined with cat.
		jobs, problems := readAs(t, name, slices.Repeat(fixture(t, name), 2))
		if !slices.Equal(jobs, []int{1, 2, 3, 1, 2, 3}) || problems != nil {
			t.Errorf("%s: jobs %v, problems %v", name, jobs, problems)
		}
	}
}

func TestWrongSuffixIsReported(t *testing.T) {
	for _, name := range compressedLogs {
		jobs, problems := readAs(t, name, fixture(t, "usage.jsonl.1"))
		if jobs != nil || len(problems) != 1 || !strings.Contains(problems[0].Error(), name) {
			t.Errorf("%s: jobs %v, problems %v", name, jobs, problems)
		}
	}
}

func TestCompressedLogThatIsCutShortIsReported(t *testing.T) {
	for _, name := range compressedLogs {
		whole := fixture(t, name)
		for length := 1; length < len(whole); length += 3 {
			// The xz library takes a file that ends inside a block's header for a whole one.
			if filepath.Ext(name) == ".xz" && length >= 12 && length < 24 {
				continue
			}
			if jobs, problems := readAs(t, name, whole[:length]); problems == nil && len(jobs) < 3 {
				t.Errorf("%s, %d of %d bytes: jobs %v and no problem", name, length, len(whole), jobs)
			}
		}
	}
}

func TestLongLineCountsAsOne(t *testing.T) {
	_, problems := readAs(t, "log", []byte(strings.Repeat(" ", 2*maxLine)+"x\ny\n"))
	if len(problems) != 2 || !strings.Contains(problems[0].Error(), "log:1: longer than") || !strings.Contains(problems[1].Error(), "log:2: ") {
		t.Errorf("got %v", problems)
	}
}

func FuzzDamageCostsNoOtherLine(f *testing.F) {
	const good = `{"version":1,"job":4242,"user":"u","gpus":[{}]}` + "\n"
	for _, seed := range []string{"{", "\x00\x00", `{"version":2}`, strings.Repeat("x", 200_000), "null"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, damage string) {
		found := 0
		err := Scan{Damaged: func(error) {}, Each: func(r Record) error {
			if r.Job == 4242 {
				found++
			}
			return nil
		}}.read(strings.NewReader(good+damage+"\n"+good), "log")
		if err != nil || found < 2 {
			t.Errorf("%d records, %v", found, err)
		}
	})
}

// FuzzRecord checks that whatever is accepted as a record gives one sound row in every format.
func FuzzRecord(f *testing.F) {
	f.Add(`{"version":1,"host":"a","job":1,"task":1,"user":"alice","gpus":[{"index":0,"uuid":"x","model":"m"}],"start":"2026-01-01T00:00:00Z",` +
		`"seconds":3600,"mean_utilization_percent":75,"peak_memory_bytes":2147483648,"energy_joules":3600000}`)
	f.Add(`{"version":1,"job":2,"user":" =a,\"\n\u001b[2J","gpus":[{},null],"seconds":1e10,"energy_joules":1e18}`)
	f.Add(`{"version":1,"job":3,"user":"ü","gpus":[{}],"seconds":5e-324,"mean_utilization_percent":0.1,"energy_joules":-0}`)
	f.Fuzz(func(t *testing.T, line string) {
		var record Record
		if record.parse([]byte(line)) != nil {
			return
		}
		sums := Sums{ByJob: true}
		sums.Add(record)
		sums.Add(record)

		var document struct{ Rows []row }
		if err := json.Unmarshal([]byte(output(t, sums.WriteJSON)), &document); err != nil || len(document.Rows) != 1 {
			t.Fatalf("JSON: %+v, %v", document, err)
		}
		r := document.Rows[0]
		if r.Job != record.Job || r.Records != 2 || r.GPUSeconds < 0 || r.Idle != nil && (*r.Idle < 0 || *r.Idle > 100) {
			t.Errorf("JSON: %s", output(t, sums.WriteJSON))
		}

		rows, err := csv.NewReader(strings.NewReader(output(t, sums.WriteCSV))).ReadAll()
		if err != nil || len(rows) != 2 {
			t.Fatalf("CSV: %q, %v", rows, err)
		}
		for _, field := range rows[1] {
			if strings.IndexAny(strings.TrimSpace(field), "=+-@") == 0 {
				t.Errorf("CSV: %q is a formula", field)
			}
		}

		_, tableRow, _ := strings.Cut(strings.TrimSuffix(output(t, sums.WriteTable), "\n"), "\n")
		if tableRow == "" || strings.ContainsFunc(tableRow, unicode.IsControl) {
			t.Errorf("table: %q", tableRow)
		}
	})
}
