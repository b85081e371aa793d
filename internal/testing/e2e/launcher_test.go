package e2e

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gpusensor/internal/testing/testcell"
)

func TestLauncherIsStatic(t *testing.T) {
	t.Parallel()
	launcher, err := elf.Open(program + "-hook")
	must(t, err)
	defer func() { _ = launcher.Close() }()
	for _, segment := range launcher.Progs {
		if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
			t.Errorf("it has a segment %v", segment.Type)
		}
	}
}

// execd takes a job for dead if ps has not shown its shepherd; hookguard/constructor.c has more.
func TestTaskWrapperShowsAsAShepherd(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "active_jobs", "1.1")
	must(t, os.MkdirAll(dir, 0o755))
	must(t, syscall.Mkfifo(filepath.Join(dir, "config"), 0o644)) // which holds it up
	for _, calledAs := range []string{"sge_shepherd-1", "/usr/bin/gpusensor-shepherd"} {
		wrapper := exec.Cmd{Path: program, Args: []string{calledAs, "-bg"}, Dir: dir}
		must(t, wrapper.Start())
		t.Cleanup(func() { _, _ = wrapper.Process.Kill(), wrapper.Wait() })
		testcell.Eventually(t, calledAs+" has a shepherd's name", func() bool {
			return strings.TrimSpace(readFile(t, fmt.Sprintf("/proc/%d/comm", wrapper.Process.Pid))) == "sge_shepherd"
		})
	}
}

// largeEnvironment exports 500 KB.
const largeEnvironment = `for i in {1..100}; do export LARGE$i=$(printf %5000s | tr ' ' x); done; `

func TestNoLimitPutsAQueueInError(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2)
	alice := c.Master.As("alice")
	_, cannotLift := c.Master.Try("ulimit -v 1000000; ulimit -v unlimited")
	for limit, advice := range map[string]string{
		"h_vmem=4": "h_vmem=1G", "h_vmem=1M": "h_vmem=1G", "h_vmem=100M": "h_vmem=1G", "s_vmem=4": "", "h_data=4": "h_data=1G", "h_data=16M": "h_data=1G",
		"h_stack=4M": "", "h_fsize=1": "", "h_cpu=1": "",
	} {
		job := alice.Run(largeEnvironment + "qsub -terse -V -v GLIBC_TUNABLES=glibc.malloc.top_pad=0x7fffffff " +
			"-cwd -j y -o 'out.$JOB_ID' -l gpu=1," + limit + " probe")
		output := finish(alice, job)
		wantNoText(t, output, "goroutine", "runtime")
		switch {
		case cannotLift != 0 && advice != "":
			wantEqual(t, output, "gpusensor: this job's limits are too low for its prolog, and cannot be lifted on this host; submit it again with -l "+advice+" or more")
		case limit == "h_stack=4M" || limit == "h_cpu=1":
			wantText(t, output, "visible=0 ")
		case cannotLift != 0 && limit == "h_fsize=1":
			wantText(t, output, "submit it again with -l h_fsize=16M or more")
		default: // the limit may end the job before it prints, but not before it has its card
			alice.Await("gpusensor job " + job)
		}
		if inError, _ := c.Master.Try("qselect -qs E 2>/dev/null"); inError != "" {
			t.Fatalf("%s puts %s in error", limit, inError)
		}
	}
	wantNothingLeft(t, c)
}

// Linux starts no program then, so only the task wrapper, which has no limits, can step in.
func TestEnvironmentThatOutgrowsTheStack(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 1)
	alice := c.Master.As("alice")
	job := alice.Run(largeEnvironment + "qsub -terse -V -l gpu=1,h_stack=4k probe")
	alice.Await("qstat -j " + job + " | grep -q 'submit it again with -l h_stack=3M or more'")
	job = alice.Run(largeEnvironment + "qsub -terse -V -cwd -j y -o 'out.$JOB_ID' -l gpu=1,h_stack=3M probe")
	wantEqual(t, finish(alice, job), "visible=0 host=0 open=0ctl")

	// No stack is large enough for this.
	job = alice.Run(`(ulimit -s unlimited; for i in {1..52}; do export HUGE$i=$(printf %120000s | tr ' ' x); done
		printf -- '-v LAST%s=%0100000d\n' 1 0 2 0 >options; qsub -terse -V -@ options -l gpu=1 probe)`)
	alice.Await("qstat -j " + job + " | grep -q 'its environment is larger than Linux allows'")
	wantNothingLeft(t, c)
}
