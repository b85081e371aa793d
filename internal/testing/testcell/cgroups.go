package testcell

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// makeCgroups gives the cell a child of this process's cgroup in each hierarchy that can
// confine devices or that systemd needs, so that whatever is made there can be removed afterwards.
func (c *Cell) makeCgroups() {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	c.must(err)
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		mounts := map[string][]string{"devices": {"devices"}, "name=systemd": {"systemd"}, "": {"unified", "."}}
		for _, mount := range mounts[fields[1]] {
			parent := filepath.Join("/sys/fs/cgroup", mount, fields[2])
			if _, err := os.Stat(filepath.Join(parent, "cgroup.procs")); err != nil {
				continue
			}
			dir := filepath.Join(parent, filepath.Base(c.Dir))
			c.must(os.Mkdir(dir, 0o755))
			c.cgroups = append(c.cgroups, dir)
			c.t.Cleanup(func() {
				for _, child := range slices.Backward(directories(dir)) {
					Eventually(c.t, "removal of "+child, func() bool { return os.Remove(child) == nil })
				}
			})
		}
	}
}

// Cgroups lists the cgroups that have been made inside the cell, but for systemd's own.
func (c *Cell) Cgroups() []string {
	var all []string
	for _, dir := range c.cgroups {
		all = append(all, directories(dir)[1:]...)
	}
	return slices.DeleteFunc(all, func(dir string) bool {
		return c.systemd != nil && !strings.Contains(dir, "/gpusensor.") && !strings.Contains(dir, "-jobs.slice/")
	})
}

func directories(root string) []string {
	var dirs []string
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}
