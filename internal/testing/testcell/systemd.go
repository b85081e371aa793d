package testcell

import (
	_ "embed"
	"fmt"
	"os"
	"strings"
	"testing"
)

//go:embed systemd.sh
var systemdScript string

// ExecdUnit is the service that runs execd on a host with systemd, named as Open Cluster
// Scheduler's installer names it. Like that one, it does not say Delegate=yes.
const ExecdUnit = "cell-execd.service"

// Systemd says how the nodes of a cell run systemd.
type Systemd struct {
	// CgroupV1 gives them the hierarchies of cgroup v1 alone, and otherwise they have v2 alone.
	CgroupV1 bool
}

// StartWithSystemd is Start for a cell whose nodes each boot a systemd, in namespaces and a
// cgroup of its own. It runs nothing but D-Bus and execd.
func StartWithSystemd(t testing.TB, program string, nodes int, systemd Systemd) *Cell {
	t.Helper()
	needed := []string{"/lib/systemd/systemd", "/usr/bin/dbus-daemon"}
	if systemd.CgroupV1 {
		needed = append(needed, "/sys/fs/cgroup/devices/devices.list", "/sys/fs/cgroup/systemd/cgroup.procs")
	}
	for _, path := range needed {
		_, err := os.Stat(path)
		Require(t, err == nil, "needs "+path)
	}
	return start(t, program, nodes, &systemd)
}

func (h *Host) bootSystemd() {
	c := h.cell
	h.holder = h.Run(fmt.Sprintf("v1=%t unit=%s cgroups=%q\n%s",
		c.systemd.CgroupV1, ExecdUnit, strings.Join(c.cgroups, " "), systemdScript))
	h.underSystemd = true
	h.Await("systemctl is-active dbus.service && busctl status org.freedesktop.systemd1")
}
