package job

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"time"

	"gpusensor/internal/cell"
	"gpusensor/internal/grant"
	"gpusensor/internal/hint"
	"gpusensor/internal/node"
	"gpusensor/internal/qstat"
	"gpusensor/internal/spool"
	"gpusensor/internal/syslog"
)

// The exit statuses that affect only the job. Any other failure of a hook puts the queue
// instance in error.
const (
	StatusRequeue  = 99
	StatusJobError = 100
)

// Prolog gives the job its GPUs. It returns the exit status, and why that is not 0.
func Prolog(options Options) (status int, err error) {
	h, err := underShepherd(options)
	if errors.Is(err, ErrNotInAJob) {
		return 1, err
	} else if err != nil {
		syslog.Printf("a job goes into error: %s", hint.Line(err))
		return StatusJobError, err
	}
	if err = h.acquire(); err == nil {
		h.node.ForgetRefusals(h.Job)
		return 0, nil
	}
	_ = h.release() // the epilog tries again
	status, fate := StatusRequeue, "is requeued"
	if errors.Is(err, qstat.ErrBadRequest) || errors.Is(err, node.ErrNotPrivileged) {
		status, fate = StatusJobError, "goes into error"
	} else if limit := h.jobs.GiveUpAfter.Duration; h.node.Refuse(h.Job, limit) {
		status, fate = StatusJobError, fmt.Sprintf("goes into error after %v of refusals", limit)
		err = hint.With(err, fmt.Sprintf("once that is mended, qmod -cj %d lets the job try again", h.Job.Number))
	}
	err = fmt.Errorf("job %s on %s %s: %w", h.Job, h.Spool.Host(), fate, err)
	syslog.Printf("%s", hint.Line(err))
	return status, err
}

// Epilog takes the job's GPUs back. What it cannot clear up is left to a sweep, so it fails
// only outside a job.
func Epilog(options Options, out io.Writer) error {
	h, err := underShepherd(options)
	if errors.Is(err, ErrNotInAJob) {
		return err
	} else if err == nil {
		err = h.release()
		if summary := h.endUsage(); summary != "" {
			_, _ = fmt.Fprintln(out, summary)
		}
	}
	if err != nil {
		syslog.Printf("epilog: %s", hint.Line(err))
	}
	return nil
}

// release ends what the job left on its GPUs before it lets them go.
func (h *hook) release() error {
	if err := h.node.Unconfine(h.Job, 5*time.Second); err != nil && !errors.Is(err, node.ErrLeftovers) {
		return err
	}
	return grant.Release(h.Spool, h.Job)
}

// WrapShepherd is Grid Engine's shepherd_cmd. It gives a parallel task its job's GPUs on
// this host and becomes the real shepherd; the job itself is left to the prolog. It returns
// only with the exit status of a failure.
func WrapShepherd() (status int, err error) {
	dir, _ := syscall.Getwd()
	task, ok := spool.TaskAt(dir)
	if !ok {
		return 1, hint.Errorf("install it with gpusensor setup --parallel", "this is a shepherd_cmd for sge_execd to run in a job's spool directory")
	}
	// A task cannot be requeued, and any other status would leave its qrsh hanging.
	defer func() {
		if crash := recover(); crash != nil {
			err = fmt.Errorf("internal error: %v", crash)
		}
		status, err = StatusJobError, fmt.Errorf("job %s is ended on %s: %w", task.Job, task.Spool.Host(), err)
		syslog.Printf("%s", hint.Line(err))
	}()
	shepherd, err := cell.Env(os.Environ()).Installed("sge_shepherd")
	if err == nil && task.Parallel() {
		err = acquireForTask(task)
	}
	if err == nil {
		err = syscall.Exec(shepherd, []string{fmt.Sprint("sge_shepherd-", task.Job.Number), "-bg"}, os.Environ())
	}
	return StatusJobError, err
}

// acquireForTask is root for as long as it needs: execd starts a shepherd with root as the
// real user and the admin user as the effective one.
func acquireForTask(task spool.Task) error {
	runtime.LockOSThread() // CPU affinity belongs to the thread that will exec
	uid, gid := os.Geteuid(), os.Getegid()
	if err := errors.Join(syscall.Seteuid(0), syscall.Setegid(0)); err != nil {
		return fmt.Errorf("cannot become root: %w", err)
	}
	err := asRoot(task, os.Getpid(), os.Environ(), Options{}).acquire()
	return errors.Join(err, syscall.Setegid(gid), syscall.Seteuid(uid))
}
