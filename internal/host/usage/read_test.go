package usage

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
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
	if len(problems) != 2 || !strings.Contains(problems[0].Error(), "log:1: longer than") ||
		!strings.Contains(problems[1].Error(), "log:2: ") {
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

func TestEmptyFileIsAnEmptyLog(t *testing.T) {
	for _, name := range compressedLogs {
		if jobs, problems := readAs(t, name, nil); jobs != nil || problems != nil {
			t.Errorf("%s: jobs %v, problems %v", name, jobs, problems)
		}
	}
}

func TestRotationsAreFound(t *testing.T) {
	dir := t.TempDir()
	rotations := []string{
		"usage.jsonl.2.xz", "usage.jsonl.gz", "usage.jsonl.1", "usage.jsonl-20261101.zst", "usage.jsonl",
	}
	for _, name := range append([]string{"usage.jsonl.lock", "usage.jsonl2", "pending.node01.json"}, rotations...) {
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
	}
	paths, err := Logs(filepath.Join(dir, "usage.jsonl"))
	must(t, err)
	for i := range paths {
		paths[i] = filepath.Base(paths[i])
	}
	if !slices.Equal(slices.Sorted(slices.Values(paths)), slices.Sorted(slices.Values(rotations))) ||
		paths[len(paths)-1] != "usage.jsonl" {
		t.Errorf("got %v", paths)
	}
}

func TestOneJobIsFoundHoweverItsLineIsSpaced(t *testing.T) {
	const log = `{"version":1,"job":7,"user":"a","gpus":[{}]}
		{"version": 1, "job": 7, "user": "b", "gpus": [{}]}
		{"version":1,"name":"\"job\":8,","user":"c","gpus":[{}],"job" : 7}
		{"version":1,"job":77,"user":"d","gpus":[{}]}
		{"version":1,"user":"e","gpus":[{}],"job":8}`
	var kept []Record
	must(t, Scan{Job: 7, Damaged: func(err error) { t.Error(err) }, Each: func(r Record) error {
		kept = append(kept, r)
		return nil
	}}.read(iotest.OneByteReader(strings.NewReader(log)), "log"))
	if len(kept) != 3 || kept[0].User+kept[1].User+kept[2].User != "abc" {
		t.Errorf("got %+v", kept)
	}
}

// filled leaves no field of the value zero.
func filled(v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			filled(v.Field(i))
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		filled(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		filled(v.Index(0))
		filled(v.Index(1))
	case v.Kind() == reflect.String:
		v.SetString("\"ü<")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

// FuzzDecoderAgreesWithTheStandardOne has a seed with every field, so that none can be forgotten.
func FuzzDecoderAgreesWithTheStandardOne(f *testing.F) {
	var full Record
	filled(reflect.ValueOf(&full).Elem())
	f.Add(string(full.line()))
	f.Add(`{"version": 1, "job": 2, "user": "\u00fc", "gpus": [{}, null], "more": [{"job": 3}], "seconds": 1e2, "energy_joules": null}`)
	f.Fuzz(func(t *testing.T, line string) {
		var want, got Record
		var d decoder
		if json.Unmarshal([]byte(line), &want) != nil || want.check() != nil {
			_ = d.parse([]byte(line), &got) // must not panic
			return
		}
		must(t, d.parse(full.line(), &got)) // which must leave nothing behind
		if err := d.parse(want.line(), &got); err != nil || !bytes.Equal(got.line(), want.line()) {
			t.Errorf("got %s, %v; want %s", got.line(), err, want.line())
		}
	})
}

func TestOnlyOneWholeObjectIsARecord(t *testing.T) {
	const good = `{"version": 1, "job": 2, "user": "u", "gpus": [null], "more": [{"job": 3}], "energy_joules": null}`
	for line, want := range map[string]bool{
		good:               true,
		good + good:        false,
		good + "{":         false,
		good + "x":         false,
		good[:len(good)-1]: false,
		"[" + good + "]":   false,
	} {
		if jobs, _ := readAs(t, "log", []byte(line)); slices.Equal(jobs, []int{2}) != want {
			t.Errorf("%s: jobs %v", line, jobs)
		}
	}
}
