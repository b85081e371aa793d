package confine

import (
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
)

func TestCgroupsAreFoundThroughTheirMounts(t *testing.T) {
	const (
		v1    = "31 25 0:27 / /sys/fs/cgroup/cpu,devices rw shared:9 - cgroup cgroup rw,cpu,devices\n"
		v2    = "33 25 0:28 /docker/abc /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
		other = "30 25 0:26 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n" +
			"32 25 0:28 /other /mnt rw - cgroup2 cgroup2 rw\n"

		inV1 Group = "/sys/fs/cgroup/cpu,devices/system.slice/sge.service"
		inV2 Group = "/sys/fs/cgroup/sge"
	)
	odd := "40 25 0:40 / /a rw - tmpfs - rw\n" +
		"41 25 0:41 / /b rw - overlay overlay lowerdir=" + strings.Repeat("x", 70_000) + "\n"
	cgroups := []procfs.Cgroup{
		{Path: "/docker/abc/sge"},
		{Controllers: []string{"memory"}, Path: "/sge"},
		{Controllers: []string{"cpu", "devices"}, Path: "/system.slice/sge.service"},
	}
	for name, c := range map[string]struct {
		table string
		want  []Group
	}{
		"both":             {other + v2 + v1, []Group{inV1, inV2}},
		"only v1":          {other + v1, []Group{inV1}},
		"neither":          {other, nil},
		"after odd mounts": {odd + v2, []Group{inV2}},
	} {
		if got := parseMounts(c.table).locate(cgroups); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestUnitIsTheInnermostServiceOrScope(t *testing.T) {
	devices := procfs.Cgroup{Controllers: []string{"devices"}, Path: "/other.service"}
	for want, cgroup := range map[string]procfs.Cgroup{
		"sge.service":  {Controllers: []string{"name=systemd"}, Path: "/system.slice/sge.service/gpusensor.h.7.1"},
		"run-u3.scope": {Path: "/user.slice/user@1000.service/app.slice/run-u3.scope"},
		"":             {Path: "/system.slice"},
	} {
		if got := unitName([]procfs.Cgroup{devices, cgroup}); got != want {
			t.Errorf("%s: got %q, want %q", cgroup.Path, got, want)
		}
	}
}
