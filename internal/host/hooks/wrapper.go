package hooks

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/syslog"
)

// WrapShepherd is the task wrapper, Grid Engine's shepherd_cmd. It gives a parallel task its
// job's GPUs on this host and execs the real shepherd; the job itself is left to the prolog.
// It returns only if it fails.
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
		status = StatusJobError
		err = fmt.Errorf("job %s is ended on %s: %w", task.Job, task.Spool.Host(), err)
		syslog.Print(hint.Line(err))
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

// acquireForTask becomes root while it gives the task its GPUs. execd starts a shepherd
// with root as the real user and the admin user as the effective one.
func acquireForTask(task spool.Task, runDir string) error {
	runtime.LockOSThread() // CPU affinity belongs to the thread that will exec
	uid, gid := os.Geteuid(), os.Getegid()
	if err := errors.Join(syscall.Seteuid(0), syscall.Setegid(0)); err != nil {
		return fmt.Errorf("cannot become root: %w", err)
	}
	h := newRootHook(task, os.Getpid(), os.Environ(), Options{RunDir: runDir})
	err := h.acquire()
	if err != nil {
		refusal := fmt.Errorf("a task of job %s on %s is refused: %w", h.Job, h.Spool.Host(), err)
		if h.tellClient(refusal) {
			h.host.Log(hint.Line(refusal))
			err = nil
		}
	}
	return errors.Join(err, syscall.Setegid(gid), syscall.Seteuid(uid))
}
