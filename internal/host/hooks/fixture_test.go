package hooks

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
)

// hostName is one that no test cell uses, since cgroups are found by their host's name.
const hostName = "hooks-test"

// The recorded hosts. Of the faulty one's cards, 1 has a stray process and 3 has ECC errors.
const (
	eightH100  = "host-8xh100.yaml"
	oneT4      = "host-1xt4.yaml"
	faultyL40S = "host-4xl40s-faulty.yaml"
	a100MIG    = "host-2xa100-mig.yaml"
)

// testHost is an execution host in a temporary directory. Its cards are a recording, its Grid
// Engine programs are scripts, and its jobs are not confined.
type testHost struct {
	state.Host
	t   *testing.T
	dir string
	log []string
}

func newTestHost(t *testing.T, cards gpu.Snapshot) *testHost {
	h := &testHost{t: t, dir: t.TempDir()}
	env := []string{"SGE_ROOT=" + h.dir, "SGE_ARCH=test", "PATH=" + h.path("bin/test") + ":/usr/bin:/bin"}
	h.Host = state.New(h.path("run"), spool.Dir(h.path(hostName)), env)
	h.Logger = func(line string) { h.log = append(h.log, line) }
	h.check(os.MkdirAll(h.Spool.Path("active_jobs"), 0o755))
	h.check(h.Announce())
	h.program("qstat", `cat "$SGE_ROOT/qstat.$2"`)
	h.program("qdel", `echo "$@" >"$SGE_ROOT/deleted"`)
	h.program("qconf", `echo 'gpu gpu INT <= YES JOB 0 0'`)
	h.program("qhost", `echo "<qhost><host name='node01'></host></qhost>"`)
	h.configure("")
	h.setCards(cards)
	return h
}

func recorded(t *testing.T, name string) gpu.Snapshot {
	t.Helper()
	host, err := source.ReadRecording(filepath.Join("../../../examples", name))
	if err != nil {
		t.Fatal(err)
	}
	return host.Snapshot
}

func (h *testHost) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *testHost) path(name string) string { return filepath.Join(h.dir, name) }

func (h *testHost) write(path, content string) {
	h.t.Helper()
	h.check(os.MkdirAll(filepath.Dir(path), 0o755))
	h.check(os.WriteFile(path, []byte(content), 0o755))
}

func (h *testHost) program(name, script string) {
	h.write(h.path("bin/test/"+name), "#!/bin/sh\n"+script+"\n")
}

// configure adds settings, such as "give_up_after: 1m", to the section on jobs.
func (h *testHost) configure(jobSettings string) {
	h.write(h.path("config.yaml"),
		fmt.Sprintf("version: 1\nusage: {log: %q, summary: true}\njobs: {confine: false, wait: 1ns, %s}\n",
			h.path("usage.jsonl"), jobSettings))
}

func (h *testHost) setCards(cards gpu.Snapshot) {
	var recording strings.Builder
	h.check(source.Recording{Origin: "synthetic", Snapshot: cards}.Write(&recording))
	h.write(h.path("cards.yaml"), recording.String())
}

// testJob is a job that execd has been sent.
type testJob struct {
	spool.Task
	host *testHost
}

// submit starts a batch job of alice's with requests such as "gpu=2". The count is charged per job.
func (h *testHost) submit(number int, requests ...string) testJob {
	id := spool.JobID{Number: number, Task: 1}
	job := testJob{spool.Task{Spool: h.Spool, Job: id, Dir: h.Spool.JobDir(id)}, h}
	var xml, record string
	for _, request := range requests {
		name, value, _ := strings.Cut(request, "=")
		xml += fmt.Sprintf("<r><CE_name>%s</CE_name><CE_stringval>%s</CE_stringval><CE_consumable>2</CE_consumable></r>",
			name, value)
		record += "\x00" + name + "\x00\x00\x00\x00\x00\x01" + value + "\x00"
	}
	h.write(job.qstatFile(), fmt.Sprint("<djob_info><JB_job_number>", number)+
		"</JB_job_number><JB_owner>alice</JB_owner><JB_type>0</JB_type>"+
		"<JB_hard_resource_list>"+xml+"</JB_hard_resource_list></djob_info>")
	h.write(job.recordFile(), record)
	h.write(filepath.Join(job.Dir, "config"), "script_file=/spool/job_scripts/1\n")
	h.write(filepath.Join(job.Dir, "environment"), "")
	return job
}

func (j testJob) qstatFile() string { return j.host.path(fmt.Sprint("qstat.", j.Job.Number)) }

func (j testJob) recordFile() string {
	return j.Spool.Path(fmt.Sprintf("jobs/00/0000/%04d.1", j.Job.Number))
}

// asQrsh gives the job a client with "-now y". kind is QRSH or QLOGIN.
func (j testJob) asQrsh(kind string) testJob {
	details, err := os.ReadFile(j.qstatFile())
	j.host.check(err)
	j.host.write(j.qstatFile(), strings.Replace(string(details), "<JB_type>0", "<JB_type>1", 1))
	j.host.write(filepath.Join(j.Dir, "config"), "script_file="+kind+"\nqrsh_control_port=login:4000\n")
	j.host.write(filepath.Join(j.Dir, "environment"), "QRSH_COMMAND=train\n")
	return j
}

// parallelTask returns a task of the job on the same host.
func (j testJob) parallelTask() testJob {
	j.Dir = filepath.Join(j.Dir, "1."+hostName)
	j.host.write(filepath.Join(j.Dir, "config"), "host_slots=1\n")
	j.host.write(filepath.Join(j.Dir, "environment"), "")
	return j
}

func (j testJob) hook() *hook {
	options := Options{Config: j.host.path("config.yaml"), Replay: j.host.path("cards.yaml")}
	return newHook(j.Task, os.Getpid(), j.host.Host, options)
}

// prolog returns the exit status and what the job's output gets.
func (j testJob) prolog() (status int, output string) {
	h := j.hook()
	if h.jobs.Confine != config.ConfineNever {
		j.host.t.Fatalf("this prolog would move the test into a real cgroup; configuration error: %v", h.configError)
	}
	var out strings.Builder
	status, err := h.prolog(&out)
	if err != nil {
		out.WriteString(hint.Line(err))
	}
	return status, out.String()
}

func (j testJob) epilog() (output string) {
	var out strings.Builder
	_, err := j.hook().epilog(&out, &out)
	j.host.check(err)
	return out.String()
}

func (j testJob) environment() string {
	content, err := os.ReadFile(filepath.Join(j.Dir, "environment"))
	j.host.check(err)
	return string(content)
}

func (j testJob) hasGrant() bool {
	_, granted, err := grant.Of(j.Spool, j.Job)
	j.host.check(err)
	return granted
}

// wantCards runs the prolog, which must give the job these cards.
func (j testJob) wantCards(cards string) {
	j.host.t.Helper()
	if status, output := j.prolog(); status != 0 {
		j.host.t.Fatalf("job %s: status %d: %s", j.Job, status, output)
	}
	wantText(j.host.t, j.environment(), "SGE_GPU="+cards+"\n")
}

// wantRefusal runs the prolog, which must exit with the status, print the texts and grant nothing.
func (j testJob) wantRefusal(status int, texts ...string) {
	j.host.t.Helper()
	got, output := j.prolog()
	if got != status || j.hasGrant() {
		j.host.t.Errorf("job %s: status %d, want %d; has a grant: %t", j.Job, got, status, j.hasGrant())
	}
	wantText(j.host.t, output, texts...)
}

func wantText(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("missing %q in %q", want, got)
		}
	}
}
