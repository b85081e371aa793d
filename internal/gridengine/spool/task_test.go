package spool

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/sys/proc"
)

// batchJob returns job 12.3 on node01, with this config file.
func batchJob(t *testing.T, config string) Task {
	dir := filepath.Join(t.TempDir(), "node01/active_jobs/12.3")
	write(t, dir+"/config", config)
	task, _ := TaskAt(dir)
	return task
}

func TestTaskAt(t *testing.T) {
	for _, c := range []struct {
		dir             string
		found, parallel bool
	}{
		{"/spool/node01/active_jobs/12.3", true, false},
		{"/spool/node01/active_jobs/12.3/1.node01", true, true},
		{"/spool/node01/active_jobs/12.3/1.2", true, true},
		{"/spool/node01/active_jobs", false, false},
		{"/spool/node01/active_jobs/012.3", false, false},
		{"/spool/node01/active_jobs/12", false, false},
		{"/home/alice/12.3", false, false},
	} {
		task, found := TaskAt(c.dir)
		if found != c.found {
			t.Errorf("%s: found is %t", c.dir, found)
		} else if found && (task != Task{"/spool/node01", JobID{12, 3}, c.dir} || task.Parallel() != c.parallel) {
			t.Errorf("%s: got %+v, parallel %t", c.dir, task, task.Parallel())
		}
	}
}

func TestPlaceOnTheMasterHost(t *testing.T) {
	job := batchJob(t, "host_slots=64\n")
	if place, err := job.Place(); place.Slots != 1 || !place.Master || err != nil || job.OtherHosts() != nil {
		t.Errorf("a serial job has %+v, other hosts %v, %v", place, job.OtherHosts(), err)
	}
	write(t, job.hostfile(),
		"NODE01.example.org 2 a.q\nnode02.example.org 8 a.q\nNODE01.example.org 3 b.q\nnode02.example.org 1 b.q\n")
	if place, err := job.Place(); fmt.Sprint(place) != "{5 true map[a.q:2 b.q:3] a.q}" || err != nil {
		t.Errorf("a job in two queues has %+v, %v", place, err)
	}
	if got := fmt.Sprint(job.OtherHosts()); got != "[{node02 {9 false map[a.q:8 b.q:1] a.q} node02.example.org}]" {
		t.Errorf("the other hosts are %s", got)
	}
}

func TestTaskWithoutSlotsIsAnError(t *testing.T) {
	if place, err := parallelTask(t, "host_slots=0\npe_slots=many\n").Place(); err == nil {
		t.Errorf("it has %+v", place)
	}
}

func TestSettingsAreReadAsTheShepherdDoes(t *testing.T) {
	for config, want := range map[string][]string{
		"key=a=b c\n":              {"a=b c"},
		"key=\nkey\n":              {"", ""},
		"keys=a\nmy_key=b\n":       nil,
		"job_arg1=key=a\n":         nil,
		"key=a\njob_arg1=\n key b": {"a", "b"},
		"==key=a\n":                {"a"},
	} {
		if got := settingIn([]byte(config), "key"); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", config, got, want)
		}
	}
}

func TestClient(t *testing.T) {
	const port = "qrsh_control_port=login:4000\n"
	for config, want := range map[string]Client{
		"script_file=/spool/job_scripts/12\n": NoClient,
		"script_file=QRSH\n" + port:           RemoteCommand,
		"script_file=QRLOGIN\n" + port:        RemoteShell,
		"script_file=QLOGIN\n" + port:         RemoteShell,
		// A program named QRSH, and a job whose argument imitates a qrsh's lines.
		"script_file=QRSH\n": NoClient,
		"script_file=/spool/job_scripts/12\njob_arg1=x\nscript_file=QRSH\n" + port: NoClient,
	} {
		if got := batchJob(t, config).Client(); got != want {
			t.Errorf("%q: got %d, want %d", config, got, want)
		}
	}
}

func TestDetachedProcessIsFoundByItsGroup(t *testing.T) {
	job := batchJob(t, "add_grp_id=20001\njob_arg1=x\nadd_grp_id=20002\n")
	inJob := func(group string) bool {
		task, found := job.Spool.TaskOf(proc.Process{Groups: []string{"100", group}})
		return found && task == job
	}
	if inJob("20001") {
		t.Error("a process belongs to a job that has ended")
	}
	write(t, job.Spool.record(job.Job), "")
	if !inJob("20001") || inJob("20002") {
		t.Errorf("found by the real group: %t; by the forged one: %t", inJob("20001"), inJob("20002"))
	}
}

func TestReusedPIDDoesNotKeepAJobRunning(t *testing.T) {
	job := batchJob(t, "")
	write(t, job.Dir+"/pid", strconv.Itoa(os.Getpid())+"\n")
	if job.Shepherd() != os.Getpid() || job.Spool.Runs(job.Job) {
		t.Errorf("shepherd %d, runs %t", job.Shepherd(), job.Spool.Runs(job.Job))
	}
}

func TestExportAppends(t *testing.T) {
	job := batchJob(t, "")
	write(t, job.environmentFile(), "MY_GPU=SGE_GPU=7\n")
	if job.HasVariable("SGE_GPU") || job.HasVariable("GPU") {
		t.Error("a part of another variable counts as one")
	}
	if err := job.Export([]string{"A=", "SGE_GPU=1"}); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(job.environmentFile())
	if string(got) != "MY_GPU=SGE_GPU=7\nA=\nSGE_GPU=1\n" || !job.HasVariable("A") {
		t.Errorf("the environment is %q", got)
	}
}

func TestEnvironmentFits(t *testing.T) {
	kibibytes := func(n int) string { return strings.Repeat("V="+strings.Repeat("x", 1021)+"\n", n) }
	for name, c := range map[string]struct{ config, hostfile, environment, want string }{
		"no limit":             {config: "h_stack=INFINITY\n", environment: kibibytes(1000)},
		"over a quarter of it": {config: "h_stack=2M\n", environment: kibibytes(600), want: "-l h_stack=4M"},
		"the lower of two limits": {
			config: "h_stack=64M\ns_stack=2M\n", environment: kibibytes(600), want: "-l h_stack=4M",
		},
		"a limit for each slot":    {config: "h_stack=2M\n", hostfile: "node01 2\n", environment: kibibytes(600)},
		"a limit below the lowest": {config: "h_stack=1K\n", environment: kibibytes(200)},
		"too large in all":         {environment: kibibytes(6200), want: "larger than Linux allows"},
		"one variable too long": {
			environment: "V=" + strings.Repeat("x", 128<<10), want: "larger than Linux allows",
		},
	} {
		job := batchJob(t, c.config)
		write(t, job.environmentFile(), c.environment)
		write(t, job.hostfile(), c.hostfile)
		err := job.CheckEnvironmentFits([]string{"PATH=/bin"})
		if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
