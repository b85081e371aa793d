package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/hardware/driver/caps"
)

// Change is Restrict for a cgroup that exists, and whose earlier rules give way to the new ones.
// No rule closes what is open already, so it kills the members that hold a node which is now
// denied, and waits up to timeout for them. It returns their ids.
func (g Group) Change(allowed []DeviceNode, timeout time.Duration) (killed []int, err error) {
	return g.change(allowed, caps.ThisHost, timeout)
}

func (g Group) change(allowed []DeviceNode, host caps.Host, timeout time.Duration) (killed []int, err error) {
	r, err := newRules(allowed, host)
	if err != nil {
		return nil, err
	}
	if g.IsV1() {
		err = g.changeV1(r)
	} else {
		err = g.changeV2(r)
	}
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(timeout); ; time.Sleep(5 * time.Millisecond) {
		holders := g.holdersOfDenied(r)
		for _, pid := range holders {
			if unix.Kill(pid, unix.SIGKILL) == nil && !slices.Contains(killed, pid) {
				killed = append(killed, pid)
			}
		}
		if holders == nil {
			return killed, nil
		} else if time.Now().After(deadline) {
			return killed, errors.New("a process that has been killed still has a card open")
		}
	}
}

func (g Group) holdersOfDenied(r rules) (pids []int) {
	for _, inner := range g.tree() {
		members, _ := os.ReadFile(inner.file("cgroup.procs"))
		for member := range strings.FieldsSeq(string(members)) {
			if pid, _ := strconv.Atoi(member); pid > 0 && slices.ContainsFunc(openNodes(pid), r.denies) {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// openNodes looks only at files in /dev, since any other may be on a file server that hangs.
func openNodes(pid int) (nodes []DeviceNode) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		var info unix.Stat_t
		path, _ := os.Readlink(descriptor)
		if strings.Contains(path, "/dev/") && unix.Stat(descriptor, &info) == nil && info.Mode&unix.S_IFMT == unix.S_IFCHR {
			nodes = append(nodes, DeviceNode{int(unix.Major(info.Rdev)), int(unix.Minor(info.Rdev))})
		}
	}
	return nodes
}
