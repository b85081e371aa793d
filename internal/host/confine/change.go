package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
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
	own := mountsInMemory("self")
	for _, inner := range g.tree() {
		members, _ := os.ReadFile(inner.file("cgroup.procs"))
		for member := range strings.FieldsSeq(string(members)) {
			if pid, _ := strconv.Atoi(member); pid > 0 && slices.ContainsFunc(openNodes(pid, own), r.denies) {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// openNodes looks only at files in a dev directory that is kept in memory, since any other may be on a
// file server that hangs. own are the mountsInMemory of this process.
func openNodes(pid int, own map[string]bool) (nodes []DeviceNode) {
	its := sync.OnceValue(func() map[string]bool { return mountsInMemory(strconv.Itoa(pid)) })
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		if path, _ := os.Readlink(descriptor); !strings.Contains(path, "/dev/") {
			continue
		}
		details, _ := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/%s", pid, filepath.Base(descriptor)))
		_, rest, _ := strings.Cut(string(details), "\nmnt_id:\t")
		if mount, _, _ := strings.Cut(rest, "\n"); !own[mount] && !its()[mount] {
			continue
		}
		var info unix.Stat_t
		if unix.Stat(descriptor, &info) == nil && info.Mode&unix.S_IFMT == unix.S_IFCHR {
			nodes = append(nodes, DeviceNode{int(unix.Major(info.Rdev)), int(unix.Minor(info.Rdev))})
		}
	}
	return nodes
}

// mountsInMemory returns the ids of the tmpfs and devtmpfs mounts that a process sees.
func mountsInMemory(process string) map[string]bool {
	table, _ := os.ReadFile(filepath.Join("/proc", process, "mountinfo"))
	return parseMountsInMemory(string(table))
}

func parseMountsInMemory(table string) map[string]bool {
	ids := map[string]bool{}
	for line := range strings.Lines(table) {
		id, _, _ := strings.Cut(line, " ")
		_, after, _ := strings.Cut(line, " - ")
		if fsType, _, _ := strings.Cut(after, " "); fsType == "tmpfs" || fsType == "devtmpfs" {
			ids[id] = true
		}
	}
	return ids
}
