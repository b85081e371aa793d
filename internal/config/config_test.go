package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/sys/yamlfile"
)

func load(t *testing.T, content string) (Sensor, error) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	loaded, err := Load(path, "")
	settings, sectionError := loaded.Sensor()
	return settings, errors.Join(err, sectionError)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for content, timeout := range map[string]time.Duration{
		"": 20, "\ufeff": 20, "# nothing yet\n": 20, "---\n": 20, "version: 1\nsensor:\n": 20,
		"\ufeffversion: 1\r\nsensor:\r\n  timeout: 5s\r\n":                 5,
		"---\nversion: '1'\nsensor: {timeout: \"5s\", classic: no}\n---\n": 5,
		"version: 1\njobs: &shared {timeout: 5s}\nsensor: {<<: *shared}":   5,
	} {
		if got, err := load(t, content); err != nil || got.Timeout.Duration != timeout*time.Second {
			t.Errorf("%q: timeout %v, %v", content, got.Timeout, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for content, want := range map[string]string{
		"sensor: {}":                                          `c.yaml:1: the line "version: 1" is missing`,
		"version: 2":                                          `c.yaml:1: version "2" is unknown`,
		"version:1":                                           "c.yaml:1: expected lines",
		"version: 1\nsensors: {}":                             `c.yaml:2: unknown key "sensors"; the top level takes`,
		"version: 1\nsensor:\n  timeout: 20":                  `c.yaml:3: sensor.timeout: "20" is not a time`,
		"version: 1\nsensor:\n  timeout: {a: b}":              "c.yaml:3: sensor.timeout: expected a single value",
		"version: 1\nsensor:\n  live: maybe":                  "c.yaml:3: sensor.live: expected true or false",
		"version: 1\nsensor:\n  hardware_xids: [7.9]":         "c.yaml:3: sensor.hardware_xids: expected a whole number",
		"version: 1\nsensor:\n  live: no\n  live: yes":        `c.yaml:4: "live" is given twice`,
		"version: 1\nsensor:\n\tlive: no":                     "c.yaml:3: not valid YAML",
		"version: 1\nsensor: &a {<<: *a}":                     "nested too deeply",
		"version: 1\nconsumable: a b":                         "c.yaml:2: consumable",
		"version: 1\nconsumable: " + strings.Repeat("a", 101): "c.yaml:2: consumable",
		"version: 1\n---\nversion: 1":                         "c.yaml:3: a second YAML document",
		strings.Repeat("#\n", 1<<19+1):                        "1 MiB",
	} {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %q", content, err, want)
		}
	}
}

// Decoding any of these without a limit would take gigabytes.
func TestFilesThatStandForHugeValuesAreRefused(t *testing.T) {
	repeat := strings.Repeat
	for name, content := range map[string]string{
		"repeated keys":        "consumable: {" + repeat("a,", 5000) + "}",
		"in a list":            "sensor: {hardware_xids: [{" + repeat("a,", 5000) + "}]}",
		"as a key":             "sensor: {? {" + repeat("a,", 5000) + "}: 1}",
		"up to the size limit": "consumable: {" + repeat("a,", 500_000) + "}",
		"aliases": "jobs: [&a [" + repeat("x,", 1000) + "], &b [" + repeat("*a,",
			1000) + "]]\nconsumable: [" + repeat("*b,", 1000) + "]",
		"an alias of keys": "jobs: &a {" + repeat("a,", 5000) + "}\nreplay: *a",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := load(t, "version: 1\n"+content)
		runtime.ReadMemStats(&after)
		allocated := (after.TotalAlloc - before.TotalAlloc) >> 20
		if err == nil || len(err.Error()) > 500 || allocated > 50 {
			t.Errorf("%s: %d MiB allocated, and the error is %.500v", name, allocated, err)
		}
	}
}

func TestCellsFileIsFound(t *testing.T) {
	const commonDir = "/sge/north/common"
	got := strings.Join(Candidates("", commonDir), " ")
	if got != "/etc/gpusensor/config.yaml /sge/north/common/gpusensor.yaml" {
		t.Error(got)
	}
	if _, err := Load(filepath.Join(t.TempDir(), "missing.yaml"), commonDir); err == nil {
		t.Error("a missing explicit file was accepted")
	}
}

func FuzzConfiguration(f *testing.F) {
	f.Add("version: 1\nsensor: {timeout: 1s, hardware_xids: [1, 2]}\n")
	f.Add("version: 1\nsensor: &a {<<: *a, ? [x] : y}\n")
	f.Add("\xff\xfev\x00")
	f.Fuzz(func(t *testing.T, content string) {
		loaded := Default()
		file, err := yamlfile.Parse("c.yaml", []byte(content))
		if err == nil {
			loaded, err = fromFile(file)
		}
		settings, sectionError := loaded.Sensor()
		err = errors.Join(err, sectionError)
		if err != nil && !strings.HasPrefix(err.Error(), "c.yaml") || settings.Timeout.Duration <= 0 {
			t.Errorf("timeout %v, error %v", settings.Timeout, err)
		}
	})
}

func TestExampleShowsTheDefaults(t *testing.T) {
	describe := func(c Config) string {
		sensor, sensorError := c.Sensor()
		jobs, jobsError := c.Jobs()
		usage, usageError := c.Usage()
		jobs.Confine = cmp.Or(jobs.Confine, ConfineOrRefuse) // as it is once setup has run
		return fmt.Sprint(c.Consumable, sensor.Timeouts(), sensor.Groups(),
			jobs, usage, sensorError, jobsError, usageError)
	}
	example, err := Load("../../examples/config.yaml", "")
	if got, want := describe(example), describe(Default()); err != nil || got != want {
		t.Errorf("%v\n got %s\nwant %s", err, got, want)
	}
}

func TestHostsFileOverridesTheCellsKeyByKey(t *testing.T) {
	host, cell := filepath.Join(t.TempDir(), "host.yaml"), filepath.Join(t.TempDir(), "cell.yaml")
	layered := func(hosts, cells string) (Config, error) {
		err := errors.Join(os.WriteFile(host, []byte(hosts), 0o644),
			os.WriteFile(cell, []byte("version: 1\n"+cells), 0o644))
		if err != nil {
			t.Fatal(err)
		}
		return loadLayers([]string{host, cell}, false)
	}
	const cells = "replay: r.yaml\njobs: {confine: false, wait: 2s}\nsensor: {hardware_xids: [1, 2]}\n" +
		"policy: {queues: {a.q: {max_gpus: 1, max_slots: 2}}}\n"
	loaded, err := layered(
		"version: 1\njobs:\n  wait: 9s\n  confine:\nsensor: {hardware_xids: 3}\npolicy: {queues: {a.q: {max_gpus: 4}}}\n", cells)
	var got []string
	for _, s := range loaded.File.Settings() {
		got = append(got, fmt.Sprintf("%s=%s %s:%d", s.Key, s.Value, filepath.Base(s.Path), s.Line))
	}
	want := []string{
		"jobs.wait=9s host.yaml:3", "jobs.confine=false cell.yaml:3", "sensor.hardware_xids=3 host.yaml:5",
		"policy.queues.a.q.max_gpus=4 host.yaml:6", "policy.queues.a.q.max_slots=2 cell.yaml:5",
		"replay=r.yaml cell.yaml:2",
	}
	jobs, jobsError := loaded.Jobs()
	if !slices.Equal(got, want) || jobs.Confine != ConfineNever ||
		loaded.Replay != filepath.Join(filepath.Dir(cell), "r.yaml") || errors.Join(err, jobsError) != nil {
		t.Errorf("got %q, %+v, %s, %v", got, jobs, loaded.Replay, errors.Join(err, jobsError))
	}
	if loaded, _ = layered("", cells); !loaded.File.Has("policy") {
		t.Error("an empty file of the host's hides the cell's")
	}
	loaded, _ = layered("version: 1\njobs: {wait: 9s}", "\njobs: {confine: maybe}")
	if _, err := loaded.Jobs(); err == nil || !strings.Contains(err.Error(), "cell.yaml:3") {
		t.Errorf("a mistake in the cell's file gives %v", err)
	}
}
