// Package spool reads and writes an execution host's spool directory, where sge_execd keeps
// a directory for each running job and a shepherd keeps its config and environment files.
package spool

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/procfs"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/file"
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

// JobsIn returns the entries of dir whose names are job ids. A missing dir has none.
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

// Host returns the host's own name, without its domain. Grid Engine may know it by another.
func (d Dir) Host() string { return filepath.Base(string(d)) }

// Beside returns the spool directory of another host, assuming that the hosts share execd_spool_dir.
func (d Dir) Beside(host string) Dir { return Dir(filepath.Join(filepath.Dir(string(d)), host)) }

// Path returns the path of a file beside active_jobs.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// JobDir returns the directory that the job has while it runs.
func (d Dir) JobDir(id JobID) string { return filepath.Join(string(d), activeJobs, id.String()) }

// Jobs lists the jobs that have a directory. With KEEP_ACTIVE that includes ended jobs.
func (d Dir) Jobs() ([]JobID, error) { return JobsIn(d.Path(activeJobs)) }

// record returns the path of execd's own record of the job.
func (d Dir) record(id JobID) string {
	digits := fmt.Sprintf("%010d", id.Number)
	return filepath.Join(string(d), "jobs", digits[:2], digits[2:6], fmt.Sprintf("%s.%d", digits[6:], id.Task))
}

// Requests reports whether execd's record of the job asks for more than 0 of any of the
// complexes. It works without qmaster, but text in a job's arguments can cause a false yes.
func (d Dir) Requests(id JobID, names ...string) (bool, error) {
	record, err := os.ReadFile(d.record(id))
	for _, at := range requestAfterName().FindAllSubmatchIndex(record, -1) {
		before, value := record[:at[0]], record[at[2]:at[3]]
		isRequested := func(name string) bool { return endsWithName(before, name) }
		if !slices.ContainsFunc(names, isRequested) || !bytes.HasPrefix(record[at[1]:], []byte{0}) {
			continue
		}
		if amount, err := site.Amount(string(value)); amount != 0 || err != nil {
			return true, nil
		}
	}
	return false, err
}

// A request in a job's record is the name, an empty shortcut, a type of four bytes and the value.
// The pattern starts with fixed bytes, which makes it quick on a large environment.
var requestAfterName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x00\x00\x00\x00\x00[\x01-\x1f]([ -~]*)`)
})

// endsWithName tells "gpu" from the end of "ngpu" or "my.gpu". The name itself may have any characters.
func endsWithName(text []byte, name string) bool {
	rest, found := bytes.CutSuffix(text, []byte(name))
	last, _ := utf8.DecodeLastRune(rest)
	return found && !isInName(last)
}

func isInName(r rune) bool {
	return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_.-", r))
}

// Runs reports whether execd knows the job, or its shepherd is alive. When that cannot be
// found out, the job counts as running.
func (d Dir) Runs(id JobID) bool {
	if _, err := os.Stat(d.record(id)); !errors.Is(err, fs.ErrNotExist) {
		return true
	}
	shepherd, alive := proc.Read(shepherdOf(d.JobDir(id)))
	if !alive || !shepherd.IsShepherd() {
		return false
	}
	// The pid in an old directory may have been reused by another job's shepherd.
	dir := workingDir(shepherd.PID)
	return dir == "" || filepath.Base(dir) == id.String()
}

// workingDir returns a process's working directory, or "" if it cannot be read.
func workingDir(pid int) string {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return ""
	}
	dir, _ := process.Cwd()
	return dir
}

func shepherdOf(dir string) int { return pidIn(filepath.Join(dir, "pid")) }

func pidIn(path string) int {
	content, _ := os.ReadFile(path)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(content)))
	return pid
}

// Execd returns the process id in execd's pid file, or 0.
func (d Dir) Execd() int { return pidIn(d.Path("execd.pid")) }

// Owner returns the ids of Grid Engine's admin user.
func (d Dir) Owner() (uid, gid int, err error) { return file.Owner(d.Path(activeJobs)) }

// AsOwner runs write with the file permissions of the spool's owner.
func (d Dir) AsOwner(write func() error) error { return file.AsOwnerOf(d.Path(activeJobs), write) }
