package hooks

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"gpusensor/internal/sys/proc"

	"golang.org/x/sys/unix"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/syslog"
	"gpusensor/internal/sys/wait"
)

// The early prolog serves a job without GPUs at a site that has its own prolog or shepherd_cmd.
// The task wrapper starts it, so it asks qmaster while the shepherd starts and those scripts run.
// Then the guard connects to it in place of starting the prolog, and it confines the job. If
// it does not answer, for whatever reason, the guard starts the prolog after all.

const (
	// EarlyCommand is the only argument of the early prolog.
	EarlyCommand = "early-prolog"
	// EarlyFlag gives the guard the name of the early prolog's socket.
	EarlyFlag = "early"
	// earlyListener is the descriptor under which the early prolog gets that socket.
	earlyListener = 3
	// earlyLifetime ends an early prolog that the guard never comes to, or that hangs.
	earlyLifetime = 10 * time.Second
)

// startEarlyProlog listens before it starts the process, so that the guard cannot come too soon.
// The socket is abstract, and so leaves nothing behind; each end checks that the other is root.
func (w wrapper) startEarlyProlog() error {
	name := fmt.Sprintf("gpusensor.%s.%x", w.Job, rand.Uint64())
	listener, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(listenAndStart(listener, name), unix.Close(listener))
	}
	if err != nil {
		syslog.Printf("job %s starts a little later, without its early prolog: %v", w.Job, err)
		return nil
	}
	withFlag := func(_, prolog string) string {
		hook, _, _ := cluster.Command(prolog).Unchain()
		return fmt.Sprintf("%s --%s %s%s", hook, EarlyFlag, name, prolog[len(hook):])
	}
	return file.AsOwnerOf(w.Dir, func() error { return w.EditSettings(withFlag, "prolog") })
}

// listenAndStart leaves the process to be reaped by the shepherd.
func listenAndStart(listener int, name string) error {
	address := &unix.SockaddrUnix{Name: "@" + name}
	if err := errors.Join(unix.Bind(listener, address), unix.Listen(listener, 8)); err != nil {
		return err
	}
	attributes := syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2, earlyListener: uintptr(listener)}}
	_, err := syscall.ForkExec("/proc/self/exe", []string{cluster.ProgramName, EarlyCommand}, &attributes)
	return err
}

// EarlyProlog is the process that the task wrapper starts, in the job's directory.
func EarlyProlog(runDir string) error {
	dir, _ := syscall.Getwd()
	task, ok := spool.TaskAt(dir)
	if !ok {
		return errors.New("this is for the task wrapper to run")
	}
	unix.CloseOnExec(earlyListener) // or a qstat that hangs would keep the guard waiting
	wait.Done(earlyLifetime, func() {
		_ = wrapper{Task: task, runDir: runDir}.serveGuard() // the prolog meets any failure again, and tells the job
	})
	return nil
}

func (w wrapper) serveGuard() error {
	h, owner, chargedNothing := w.checkChargedNothing()
	if !chargedNothing {
		return nil
	}
	connection, guard, err := acceptRoot(earlyListener)
	if err != nil {
		return err
	}
	var found bool
	if h.shepherd, found = guard.Shepherd(); !found {
		return ErrNotInAJob
	}
	h.stopPriming()
	h.prepareGrant() // the site's scripts may have outlasted the first priming
	if err := h.admitWithoutGPUs(owner); err != nil {
		return err
	}
	_, err = unix.Write(connection, []byte{1})
	return err
}

// acceptRoot waits for a process of root's to connect.
func acceptRoot(listener int) (connection int, peer proc.Process, err error) {
	for {
		if connection, _, err = unix.Accept4(listener, unix.SOCK_CLOEXEC); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return 0, peer, err
		}
		if ids, err := unix.GetsockoptUcred(connection, unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil && ids.Uid == 0 {
			peer, _ = proc.Read(int(ids.Pid))
			return connection, peer, nil
		}
		_ = unix.Close(connection)
	}
}
