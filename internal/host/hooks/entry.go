package hooks

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/syslog"
	"gpusensor/internal/text"
)

// The exit statuses that affect only the job. Any other failure of a hook puts the queue
// instance in error.
const (
	StatusRequeue  = 99
	StatusJobError = 100
)

// Prolog gives the job its GPUs. It returns the exit status, and why that is not 0.
func Prolog(options Options, warnings io.Writer) (status int, err error) {
	h, err := underShepherd(options)
	if errors.Is(err, ErrNotInAJob) {
		return 1, err
	} else if err != nil {
		syslog.Printf("a job goes into error: %s", hint.Line(err))
		return StatusJobError, err
	}
	if err := h.acquire(); err != nil {
		_ = h.release() // the epilog tries again
		return h.refuse(err)
	}
	h.host.ForgetRefusals(h.Job)
	if took := time.Since(h.arrived); took > QrshPatience-time.Second/2 && h.clientIsImpatient() {
		syslog.Printf("the prolog of job %s took %.1f s, so its qrsh may have given up without a word; qrsh -now n waits", h.Job, took.Seconds())
	}
	printLines(warnings, h.warnings)
	return 0, nil
}

func printLines(out io.Writer, lines []string) {
	for _, line := range lines {
		_, _ = fmt.Fprintln(out, "gpusensor:", text.Line(line))
	}
}

// Epilog takes the job's GPUs back, and tells it what went wrong with them. What it cannot
// clear up is left to a sweep, so it fails only outside a job.
func Epilog(options Options, out, warnings io.Writer) error {
	h, err := underShepherd(options)
	if errors.Is(err, ErrNotInAJob) {
		return err
	} else if err == nil {
		err = h.finish(out, warnings)
	}
	if err != nil {
		syslog.Printf("epilog: %s", hint.Line(err))
	}
	return nil
}

func (h *hook) finish(out, warnings io.Writer) error {
	g, granted, _ := grant.Of(h.Spool, h.Job)
	hadGPUs := granted && len(g.Units) > 0
	if hadGPUs {
		h.noteLastXIDs()
	}
	err := h.release()
	var snapshot gpu.Snapshot
	if hadGPUs { // only now, outside the job's cgroup, are the cards numbered as the host does
		snapshot = source.Once(h.config.Replay, h.driverOptions(3*time.Second))
		h.noteFailedCards(g, snapshot)
	}
	printLines(warnings, h.incidentLines())
	h.host.ForgetIncidents(h.Job) // a job may have two epilogs
	if summary := h.endUsage(snapshot.Devices); summary != "" {
		_, _ = fmt.Fprintln(out, summary)
	}
	return err
}

// release ends what the job left on its GPUs before it lets them go.
func (h *hook) release() error {
	if err := h.host.Unconfine(h.Job, h.shepherd, 5*time.Second); err != nil && !errors.Is(err, state.ErrLeftovers) {
		return err
	}
	return grant.Release(h.Spool, h.Job)
}

// WrapShepherd is Grid Engine's shepherd_cmd. It gives a parallel task its job's GPUs on
// this host and becomes the real shepherd; the job itself is left to the prolog. It returns
// only with the exit status of a failure.
func WrapShepherd(runDir string) (status int, err error) {
	dir, _ := syscall.Getwd()
	task, ok := spool.TaskAt(dir)
	if !ok {
		return 1, hint.Errorf("install it with gpusensor setup --parallel", "this is a shepherd_cmd for sge_execd to run in a job's spool directory")
	}
	// Grid Engine would blame the queue for a prolog that cannot be started.
	if err := task.CheckEnvironmentFits(os.Environ()); err != nil && !task.Parallel() {
		err = fmt.Errorf("job %s on %s goes into error: %w", task.Job, task.Spool.Host(), err)
		syslog.Print(err.Error())
		task.Fail("gpusensor: " + err.Error())
		return spool.StatusFailed, err
	}
	// A task cannot be requeued, and any other status would leave its qrsh hanging.
	defer func() {
		if crash := recover(); crash != nil {
			err = fmt.Errorf("internal error: %v", crash)
		}
		status, err = StatusJobError, fmt.Errorf("job %s is ended on %s: %w", task.Job, task.Spool.Host(), err)
		syslog.Printf("%s", hint.Line(err))
	}()
	task.MarkWrapped()
	shepherd, err := cell.Env(os.Environ()).Installed("sge_shepherd")
	if err == nil && task.Parallel() {
		err = acquireForTask(task, runDir)
	}
	if err == nil {
		err = syscall.Exec(shepherd, []string{fmt.Sprint("sge_shepherd-", task.Job.Number), "-bg"}, os.Environ())
	}
	return StatusJobError, err
}

// acquireForTask is root for as long as it needs: execd starts a shepherd with root as the
// real user and the admin user as the effective one.
func acquireForTask(task spool.Task, runDir string) error {
	runtime.LockOSThread() // CPU affinity belongs to the thread that will exec
	uid, gid := os.Geteuid(), os.Getegid()
	if err := errors.Join(syscall.Seteuid(0), syscall.Setegid(0)); err != nil {
		return fmt.Errorf("cannot become root: %w", err)
	}
	h := asRoot(task, os.Getpid(), os.Environ(), Options{RunDir: runDir})
	err := h.acquire()
	if err != nil {
		if refusal := fmt.Errorf("a task of job %s on %s is refused: %w", h.Job, h.Spool.Host(), err); h.tellClient(refusal) {
			syslog.Print(hint.Line(refusal))
			err = nil
		}
	}
	return errors.Join(err, syscall.Setegid(gid), syscall.Seteuid(uid))
}
