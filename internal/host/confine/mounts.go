package confine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// Mounts are the mounted cgroup hierarchies that can restrict devices.
type Mounts struct{ v1, v2 []mount }

// mount makes the cgroup root, and those inside it, appear in the directory dir.
type mount struct{ root, dir string }

// ReadMounts returns the mounts that this process sees.
func ReadMounts() Mounts {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	return parseMounts(string(table))
}

// parseMounts reads mountinfo, as proc(5) describes it. procfs.GetMounts fails for the whole
// table if any mount has the source "-" or a line over 64 KiB, and then no job could be confined.
func parseMounts(table string) (m Mounts) {
	for line := range strings.Lines(table) {
		before, after, _ := strings.Cut(line, " - ")
		if !strings.HasPrefix(after, "cgroup") {
			continue
		}
		mountFields, fsFields := strings.Fields(before), strings.Fields(after)
		if len(mountFields) < 5 || len(fsFields) < 3 {
			continue
		}
		found := mount{root: mountFields[3], dir: mountFields[4]}
		fsType, options := fsFields[0], strings.Split(fsFields[2], ",")
		if fsType == "cgroup2" {
			m.v2 = append(m.v2, found)
		} else if fsType == "cgroup" && slices.Contains(options, "devices") {
			m.v1 = append(m.v1, found)
		}
	}
	return m
}

// Of returns the cgroups that decide which devices a process may open: that of v1's devices
// controller, then that of v2, each only if it is mounted.
func (m Mounts) Of(pid int) []Group { return m.locate(cgroupsOf(pid)) }

func (m Mounts) locate(cgroups []procfs.Cgroup) []Group {
	var v1, v2 []Group
	for _, cgroup := range cgroups {
		if isV2(cgroup) {
			v2 = directoryOf(cgroup, m.v2)
		} else if slices.Contains(cgroup.Controllers, "devices") {
			v1 = directoryOf(cgroup, m.v1)
		}
	}
	return append(v1, v2...)
}

// directoryOf returns the cgroup's directory in the first mount that shows it, or nothing.
func directoryOf(cgroup procfs.Cgroup, mounts []mount) []Group {
	for _, m := range mounts {
		if inside, err := filepath.Rel(m.root, cgroup.Path); err == nil && filepath.IsLocal(inside) {
			return []Group{Group(filepath.Join(m.dir, inside))}
		}
	}
	return nil
}

// cgroupsOf returns the process's cgroup in each hierarchy; none if it has ended.
func cgroupsOf(pid int) []procfs.Cgroup {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	cgroups, _ := process.Cgroups()
	return cgroups
}

func isV2(cgroup procfs.Cgroup) bool { return len(cgroup.Controllers) == 0 }
