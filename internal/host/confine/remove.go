package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/sys/proc"
)

// Remove removes a job's cgroup. Shepherds and the caller's session, which is the epilog
// with any script around it, are moved out. With kill, other processes in it are killed, and
// Remove waits up to timeout for them; without, it fails if there are any.
func (g Group) Remove(kill bool, timeout time.Duration) error {
	if !strings.HasPrefix(filepath.Base(string(g)), proc.JobCgroupPrefix) {
		return fmt.Errorf("%s is not a job's cgroup", g)
	}
	if g.isMarker() {
		return g.emptyScope(kill, timeout)
	}
	deadline := time.Now().Add(timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		var err error
		for _, inner := range slices.Backward(g.tree()) {
			inner.evict(g.parent(), kill)
			err = os.Remove(string(inner))
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if !kill || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// emptyScope is Remove for a marker: it empties the scope that the marker is in.
func (g Group) emptyScope(kill bool, timeout time.Duration) error {
	scope := g.parent()
	for deadline := time.Now().Add(timeout); g.Exists() && scope.populated(); time.Sleep(5 * time.Millisecond) {
		if !kill || time.Now().After(deadline) {
			return fmt.Errorf("%s is not empty", scope)
		}
		for _, inner := range scope.tree() {
			inner.evict(scope.parent(), kill)
		}
	}
	if os.Remove(string(g)) == nil {
		scope.removeUnusedScope()
	}
	return nil
}

func (g Group) populated() bool {
	events, _ := os.ReadFile(g.file("cgroup.events"))
	return strings.Contains(string(events), "populated 1")
}

// tree lists g and the cgroups inside it, outer ones first.
func (g Group) tree() []Group {
	var groups []Group
	_ = filepath.WalkDir(string(g), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			groups = append(groups, Group(path))
		}
		return nil
	})
	return groups
}

// evict moves shepherds and the caller's session to destination and, with kill, kills the rest.
func (g Group) evict(destination Group, kill bool) {
	members, _ := os.ReadFile(g.file("cgroup.procs"))
	ownSession, _ := unix.Getsid(0)
	for _, member := range strings.Fields(string(members)) {
		pid, _ := strconv.Atoi(member)
		if pid <= 0 {
			continue // in another PID namespace
		}
		process, _ := proc.Read(pid)
		session, err := unix.Getsid(pid)
		inOwnSession := err == nil && session == ownSession
		if inOwnSession || process.IsShepherd() {
			_ = destination.Add(pid)
		} else if kill {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

// Spare marks the cgroup of a job without GPUs, whose processes need not be killed. The mark
// is the directory's sticky bit, so it lasts exactly as long as the cgroup.
func (g Group) Spare() { _ = os.Chmod(string(g), 0o755|fs.ModeSticky) }

// IsSpared reports whether Spare was called.
func (g Group) IsSpared() bool {
	info, err := os.Stat(string(g))
	return err == nil && info.Mode()&fs.ModeSticky != 0
}
