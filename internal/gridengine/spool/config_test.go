package spool

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, path, content string) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil || os.WriteFile(path, []byte(content), 0o644) != nil {
		t.Fatal(path, err)
	}
}

// parallelTask returns a task of job 12.3 that has this config file.
func parallelTask(t *testing.T, config string) Task {
	dir := filepath.Join(t.TempDir(), "node02/active_jobs/12.3/1.node02")
	write(t, dir+"/config", config)
	task, _ := TaskAt(dir)
	return task
}

func TestSlotsOfATask(t *testing.T) {
	for config, want := range map[string]int{
		"pe_slots=8\nhost_slots=2\n":                2, // Son of Grid Engine
		"pe_slots=2\nhost_slots=0\n":                2, // Open Cluster Scheduler
		"pe_slots=2\nhost_slots=0\nhost_slots=64\n": 2,
	} {
		if place, err := parallelTask(t, config).Place(); place.Slots != want || place.Master || err != nil {
			t.Errorf("%q: %+v, %v", config, place, err)
		}
	}
}

func TestSystemdScope(t *testing.T) {
	const genuine = "enable_systemd=1\nsystemd_slice=ocs-jobs-12.3.slice\nsystemd_scope=ocs.12.3.1.node02.scope\n"
	forged := "  " + ErrForged.Error()
	for name, c := range map[string]struct{ config, want string }{
		"as written":    {genuine, "ocs-jobs-12.3.slice ocs.12.3.1.node02.scope <nil>"},
		"switched off":  {"enable_systemd=0\n", "  <nil>"},
		"a second line": {genuine + "job_arg1=x\nsystemd_scope=ocs.12.scope\n", forged},
		"with a blank":  {genuine + "job_arg1=x\n enable_systemd 0\n", forged},
		"after a long line": {
			genuine + "job_arg1=" + strings.Repeat("x", maxLine-len("job_arg1=")) + "systemd_slice=user.slice\n",
			forged,
		},
		"another job's": {strings.ReplaceAll(genuine, "ocs.12", "ocs.13"), forged},
		"a path":        {strings.ReplaceAll(genuine, "1.node02", "1/../../x"), forged},
	} {
		if got := strings.TrimSuffix(fmt.Sprintln(parallelTask(t, c.config).SystemdScope("ocs")), "\n"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestRequestsInExecdsRecord(t *testing.T) {
	request := func(name, value string) string {
		return "\x00\xff" + name + "\x00\x00\x00\x00\x00\x01" + value + "\x00?\xf0"
	}
	for record, want := range map[string]bool{
		request("gpu", "2"): true, request("gpu", "TRUE"): true, request("gpu", "0"): false,
		request("ngpu", "1"): false, "\x00gpu\x00alice\x00": false,
		request("my.gpu", "1"): false, request("gpus", "1"): false, request("h_rt", "60") + request("gpu", "1"): true,
		request("gpu", "0") + request("mig.1g.10gb", "1"): true,
		request("migx1gx10gb", "1"):                       false, request("gpu", "1\x01"): false,
		"\x00\xc3\xa9gpu\x00\x00\x00\x00\x00\x011\x00": true, "\x00gpu\x00\x00\x00\x00\x00\x011": false,
		request("gpu+a", "1"): true, request("a", "1"): false,
	} {
		dir, id := Dir(t.TempDir()), JobID{7, 1}
		write(t, dir.Path("jobs/00/0000/0007.1"), record)
		if got, err := dir.Requests(id, "gpu", "mig.1g.10gb", "gpu+a"); got != want || err != nil {
			t.Errorf("%q: got %t, %v", record, got, err)
		}
	}
}
