// Package spool knows the layout of an execution host's spool directory.
package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/sys/proc"
)

const activeJobs = "active_jobs"

// JobID names a job, or one task of an array. The Task of any other job is 1.
type JobID struct {
	Number int `json:"job"`
	Task   int `json:"task"`
}

func (id JobID) String() string { return fmt.Sprintf("%d.%d", id.Number, id.Task) }

// ParseJobID is the inverse of String.
func ParseJobID(text string) (JobID, bool) {
	number, task, _ := strings.Cut(text, ".")
	var id JobID
	id.Number, _ = strconv.Atoi(number)
	id.Task, _ = strconv.Atoi(task)
	return id, id.Number > 0 && id.String() == text
}

// JobsIn returns the jobs after which entries of dir are named; none if there is no dir.
func JobsIn(dir string) ([]JobID, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []JobID
	for _, entry := range entries {
		if id, ok := ParseJobID(entry.Name()); ok {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Dir is a host's spool directory.
type Dir string

// Is reports whether path is a host's spool directory.
func Is(path string) bool {
	_, err := os.Stat(filepath.Join(path, activeJobs))
	return err == nil
}

// Host returns the host's name, without its domain.
func (d Dir) Host() string { return filepath.Base(string(d)) }

// Path returns the path of a file beside active_jobs.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// JobDir returns the directory that the job has while it runs.
func (d Dir) JobDir(id JobID) string { return filepath.Join(string(d), activeJobs, id.String()) }

// Jobs lists the jobs that have a directory, which with KEEP_ACTIVE outlasts them.
func (d Dir) Jobs() ([]JobID, error) { return JobsIn(d.Path(activeJobs)) }

// record returns the path of execd's own record of the job.
func (d Dir) record(id JobID) string {
	digits := fmt.Sprintf("%010d", id.Number)
	return filepath.Join(string(d), "jobs", digits[:2], digits[2:6], fmt.Sprintf("%s.%d", digits[6:], id.Task))
}

// Requests reports whether execd's record of the job asks for more than 0 of the complex. It
// needs no answer from qmaster, but a job's own text can make it say yes.
func (d Dir) Requests(id JobID, name string) (bool, error) {
	record, err := os.ReadFile(d.record(id))
	// A request is the name, an empty shortcut, a type of four bytes and the value.
	request := regexp.MustCompile(`(?s)[^\w.-]` + regexp.QuoteMeta(name) + `\x00{5}[\x01-\x1f]([ -~]*)\x00`)
	for _, found := range request.FindAllSubmatch(record, -1) {
		if amount, err := syntax.Number(string(found[1])); amount != 0 || err != nil {
			return true, nil
		}
	}
	return false, err
}

// Runs reports whether execd knows the job, or its shepherd lives. In doubt it does.
func (d Dir) Runs(id JobID) bool {
	if _, err := os.Stat(d.record(id)); !errors.Is(err, fs.ErrNotExist) {
		return true
	}
	// The id in an old directory may since have gone to another job's shepherd.
	shepherd, alive := proc.Read(shepherdOf(d.JobDir(id)))
	cwd, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", shepherd.PID))
	return alive && shepherd.IsShepherd() && (err != nil || filepath.Base(cwd) == id.String())
}

func shepherdOf(dir string) int { return pidIn(filepath.Join(dir, "pid")) }

func pidIn(path string) int {
	content, _ := os.ReadFile(path)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(content)))
	return pid
}

// Execd returns the process id that execd last wrote down, or 0.
func (d Dir) Execd() int { return pidIn(d.Path("execd.pid")) }

// Owner returns the ids of Grid Engine's admin user.
func (d Dir) Owner() (uid, gid int, err error) {
	var info syscall.Stat_t
	if err := syscall.Stat(d.Path(activeJobs), &info); err != nil {
		return 0, 0, &fs.PathError{Op: "stat", Path: d.Path(activeJobs), Err: err}
	}
	return int(info.Uid), int(info.Gid), nil
}

// AsOwner runs write with the file permissions of the spool's owner, since the spool may be
// on NFS that does not trust root.
func (d Dir) AsOwner(write func() error) error {
	if os.Geteuid() != 0 {
		return write()
	}
	uid, gid, err := d.Owner()
	if err != nil {
		return err
	}
	runtime.LockOSThread() // these ids belong to the thread
	defer runtime.UnlockOSThread()
	// Changing them also clears the signal that ends a hook along with its guard.
	var deathSignal int32
	parent := os.Getppid()
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_PDEATHSIG, uintptr(unsafe.Pointer(&deathSignal)), 0)
	defer func() {
		_, _ = unix.Setfsuid(0), unix.Setfsgid(os.Getegid())
		_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(deathSignal), 0, 0, 0)
		if deathSignal != 0 && os.Getppid() != parent {
			_ = unix.Kill(os.Getpid(), syscall.Signal(deathSignal))
		}
	}()
	if err := errors.Join(unix.Setfsgid(gid), unix.Setfsuid(uid)); err != nil {
		return err
	}
	return write()
}
