package confine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// privateMount is where cgroup v2 is mounted on a host whose systemd uses only v1. It is
// outside /run/gpusensor, so that removing that directory cannot remove cgroups.
const privateMount = "/run/gpusensor-cgroup2"

// Parents returns the process's cgroups in the order in which to try making a job's cgroup
// inside them. Under systemd v2 comes first, and root mounts it if needed: whenever a unit
// with device rules starts or stops, systemd moves processes out of the cgroups that others
// have made in v1's devices controller.
func Parents(pid int) ([]Group, error) {
	groups := ReadMounts().Of(pid)
	if UnderSystemd() {
		if len(groups) == 1 && groups[0].IsV1() && mountV2() {
			groups = ReadMounts().Of(pid)
		}
		slices.Reverse(groups)
	}
	if groups == nil {
		return nil, errors.New("neither cgroup v2 nor the devices controller of cgroup v1 is mounted")
	}
	return groups, nil
}

func mountV2() bool {
	if os.Geteuid() != 0 || os.MkdirAll(privateMount, 0o755) != nil {
		return false
	}
	return unix.Mount("cgroup2", privateMount, "cgroup2", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "") == nil
}

// Root returns the top of g's hierarchy. g itself need not exist.
func (g Group) Root() Group {
	root := g
	for outer := g; outer != outer.parent(); outer = outer.parent() {
		if outer.has("cgroup.procs") {
			root = outer
		}
	}
	return root
}

const spoolAttribute = "trusted.gpusensor.spool"

// Claim marks the cgroup as one of the execd with that spool directory. Containers can share
// a cgroup tree and a host name, and must not end each other's jobs.
func (g Group) Claim(spool string) { _ = unix.Setxattr(string(g), spoolAttribute, []byte(spool), 0) }

// belongsTo reports whether the cgroup is one of the execd that has this spool directory and runs
// in home. One without a claim is an earlier release's, or is being made or removed just now,
// perhaps by another execd, and so counts only inside home.
func (g Group) belongsTo(spool string, home Group) bool {
	value := make([]byte, unix.PathMax)
	size, err := unix.Getxattr(string(g), spoolAttribute, value)
	if err != nil {
		return strings.HasPrefix(string(g), string(home)+"/")
	}
	return string(value[:size]) == spool
}

// Search returns the cgroups that have been made for the jobs in a host's spool directory, by
// job. It walks whole hierarchies, so use it only when the host's record of them is lost.
func Search(host, spool string) map[string][]Group {
	found := map[string][]Group{}
	for _, own := range ReadMounts().Of(os.Getpid()) {
		home := own
		for home.InJobCgroup() {
			home = home.parent()
		}
		_ = filepath.WalkDir(string(own.Root()), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return nil
			}
			job, ours := strings.CutPrefix(entry.Name(), Name(host, ""))
			if ours && Group(path).belongsTo(spool, home) {
				job = strings.TrimSuffix(job, markerSuffix)
				found[job] = append(found[job], Group(path))
			}
			return nil
		})
	}
	return found
}
