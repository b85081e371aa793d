package spool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"

	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/proc"
)

// FailedByItself reports whether the job has ended in failure without being stopped. It is false
// for one that reached a limit or was killed, that chose its own fate with the status 99 or 100,
// or of which that cannot be told.
func (t Task) FailedByItself() bool {
	const bySignal = 128 // as the shepherd and shells write it
	notFailures := []int{0, 99, 100}
	// The kernel enforces some limits itself, with these signals.
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGXCPU, syscall.SIGXFSZ} {
		notFailures = append(notFailures, bySignal+int(signal))
	}
	usage, _ := os.ReadFile(filepath.Join(t.Dir, "usage"))
	statuses := settingIn(usage, "exit_status")
	if statuses == nil {
		return false
	}
	if status, err := strconv.Atoi(statuses[0]); err != nil || slices.Contains(notFailures, status) {
		return false
	}
	// A job may catch the warning of a soft limit or of qdel, and exit with any status.
	trace, err := os.ReadFile(filepath.Join(t.Dir, "trace"))
	return err == nil && !regexp.MustCompile(`(?m): queued signal (KILL|TERM|USR1|USR2|XCPU)$`).Match(trace)
}

// ForgetSignal takes out of the job's usage that a signal has ended it, for which execd would
// overrule an epilog that requeues it. Its exit status still tells.
func (t Task) ForgetSignal() error {
	path := filepath.Join(t.Dir, "usage")
	usage, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	usage = regexp.MustCompile(`(?m)^signal=.*$`).ReplaceAll(usage, []byte("signal=0"))
	return file.AsOwnerOf(path, func() error { return os.WriteFile(path, usage, 0o644) })
}

// IsFirstRun reports whether the job has never been requeued, for any reason.
func (t Task) IsFirstRun() bool {
	lines, _ := t.Environment()
	return slices.Contains(lines, "RESTARTED=0") &&
		!slices.Contains(lines, "RESTARTED=1") && !slices.Contains(lines, "RESTARTED=2")
}

// AddUsage adds a figure to those of a job that has ended. Open Cluster Scheduler passes it on to qacct.
func (t Task) AddUsage(name string, figure float64) error {
	path := filepath.Join(t.Dir, "usage")
	return file.AsOwnerOf(path, func() error {
		usage, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(usage, "%s=%.1f\n", name, figure)
		return errors.Join(err, usage.Close())
	})
}

// Notify has the shepherd send the job the signal that comes before its end. A job with -notify gets the site's
// own, and the shepherd then ends it after its queue's notify time.
func (t Task) Notify() error {
	if seconds := t.Setting("notify"); len(seconds) > 0 && seconds[0] != "0" {
		return t.Kill()
	}
	err := file.AsOwnerOf(t.Dir, func() error {
		return os.WriteFile(filepath.Join(t.Dir, "signal"), []byte(strconv.Itoa(int(syscall.SIGUSR2))+"\n"), 0o644)
	})
	if err != nil {
		return err
	}
	return t.tellShepherd(syscall.SIGTTIN) // which has it pass on the one in that file
}

// Kill has the shepherd end the job, as execd does for qdel.
func (t Task) Kill() error { return t.tellShepherd(syscall.SIGTSTP) }

// LiveFirstProcess reads the FirstProcess, and reports whether that is still the shepherd's child.
func (t Task) LiveFirstProcess() (first proc.Process, isAlive bool) {
	first, isAlive = proc.Read(t.FirstProcess())
	return first, isAlive && first.Parent == t.Shepherd()
}

func (t Task) tellShepherd(signal syscall.Signal) error {
	first, isAlive := t.LiveFirstProcess()
	if !isAlive {
		return os.ErrProcessDone
	}
	return syscall.Kill(first.Parent, signal)
}
